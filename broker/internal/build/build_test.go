package build

import (
	"runtime/debug"
	"testing"
)

func TestWhereTheCommitComesFrom(t *testing.T) {
	const pseudo = "v0.0.0-20261226091830-0123456789ab"
	vcs := []debug.BuildSetting{{Key: "vcs.revision", Value: "c0ffee"}, {Key: "vcs.modified", Value: "true"}}
	for name, tc := range map[string]struct {
		build                    debug.BuildInfo
		stamped, version, commit string
		modified                 bool
	}{
		"a clone":       {debug.BuildInfo{Main: debug.Module{Path: module, Version: pseudo + "+dirty"}, Settings: vcs}, "", pseudo + "+dirty", "c0ffee", true},
		"a download":    {debug.BuildInfo{Main: debug.Module{Path: module, Version: pseudo}}, "", pseudo, "0123456789ab", false},
		"an image":      {debug.BuildInfo{Main: debug.Module{Path: module, Version: "(devel)"}}, "beef", "devel", "beef", false},
		"no repository": {debug.BuildInfo{Main: debug.Module{Path: module, Version: "(devel)"}}, "", "devel", "", false},
		"another program": {
			debug.BuildInfo{Main: debug.Module{Path: "example.com/app"}, Deps: []*debug.Module{{Path: module, Version: "v1.2.0"}}, Settings: vcs}, "", "v1.2.0", "", false,
		},
	} {
		if got := describe(&tc.build, tc.stamped); got.Version != tc.version || got.Commit != tc.commit || got.Modified != tc.modified {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
