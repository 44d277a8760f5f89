// Package audit writes the log's record of who changed what, and of who failed to get in.
package audit

import (
	"context"
	"fmt"
	"log/slog"
)

// maxText bounds what a client can make a line hold.
const maxText = 2000

// Entry is one deed. A field that does not apply stays empty.
type Entry struct {
	Action                 string
	User, Remote, Protocol string
	Target                 string
	Count                  *int
	Err                    error // why it failed, or stopped part of the way
}

// Write logs the entry with the message "audit", by which a collector can tell it from the rest.
func (e Entry) Write(log *slog.Logger) {
	var attrs []slog.Attr
	add := func(key, text string) {
		if text != "" {
			attrs = append(attrs, slog.String(key, fmt.Sprintf("%.*s", maxText, text)))
		}
	}
	add("action", e.Action)
	add("user", e.User)
	add("remote", e.Remote)
	add("protocol", e.Protocol)
	add("target", e.Target)
	if e.Count != nil {
		attrs = append(attrs, slog.Int("count", *e.Count))
	}
	level := slog.LevelInfo
	if e.Err != nil {
		level = slog.LevelWarn
		add("error", e.Err.Error())
	}
	log.LogAttrs(context.Background(), level, "audit", attrs...)
}
