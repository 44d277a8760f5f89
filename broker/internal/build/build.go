// Package build says which WeirMQ is running, and what it speaks.
package build

import (
	"cmp"
	"regexp"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/weirmq/weirmq/broker/internal/link"
)

const module = "github.com/weirmq/weirmq"

// stamped is the commit of a build without the repository, which gives it with -ldflags -X.
var stamped string

// Info describes a build.
type Info struct {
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

// Current describes the running program.
var Current = sync.OnceValue(func() Info {
	given, _ := debug.ReadBuildInfo()
	return describe(cmp.Or(given, &debug.BuildInfo{}), stamped)
})

var pseudoVersion = regexp.MustCompile(`\d{14}-([0-9a-f]{12})\b`)

func describe(given *debug.BuildInfo, commit string) Info {
	info := Info{Version: "devel", Commit: commit, Link: link.Version, Features: link.AllFeatures.Names()}
	for format := range link.AllFeatures.Format() {
		info.Formats = append(info.Formats, format+1)
	}
	for _, m := range append([]*debug.Module{&given.Main}, given.Deps...) {
		if m.Path == module && strings.HasPrefix(m.Version, "v") {
			info.Version = m.Version
		}
	}
	if given.Main.Path == module { // else the repository is that of an embedding program
		for _, setting := range given.Settings {
			switch setting.Key {
			case "vcs.revision":
				info.Commit = setting.Value
			case "vcs.modified":
				info.Modified = setting.Value == "true"
			}
		}
	}
	if match := pseudoVersion.FindStringSubmatch(info.Version); match != nil && info.Commit == "" {
		info.Commit = match[1]
	}
	return info
}
