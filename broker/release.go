package broker

import (
	"cmp"
	"log/slog"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/build"
)

// Release describes this module in the running program.
type Release struct {
	// Version is that of the module, or "devel".
	Version string `json:"version"`
	// Commit is empty if the build was not told. Modified says that files differed from it.
	Commit   string `json:"commit,omitempty"`
	Modified bool   `json:"modified,omitempty"`
	// Formats are the storage formats that it reads and writes.
	Formats []int `json:"formats"`
	// Link and Features are what it speaks to other instances.
	Link     int      `json:"link"`
	Features []string `json:"features"`
}

// ThisRelease returns the release of the running program.
func ThisRelease() Release {
	r := Release(build.Current())
	r.Formats, r.Features = slices.Clone(r.Formats), slices.Clone(r.Features)
	return r
}

// Version returns the version of this module in the running program.
func Version() string { return build.Current().Version }

func logRelease(log *slog.Logger) {
	r := build.Current()
	log.Info("release", "version", r.Version, "commit", cmp.Or(r.Commit, "unknown"), "modified", r.Modified,
		"formats", r.Formats, "link", r.Link, "features", r.Features)
}
