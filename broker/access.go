package broker

import (
	"cmp"
	"log/slog"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/auth"
)

func (o *Options) adminGroups() []string {
	return auth.SplitNames(strings.Join(o.AdminGroups, ","), ",")
}

func (o *Options) auditLogger() *slog.Logger { return cmp.Or(o.AuditLogger, o.Logger, slog.Default()) }
