package main

import (
	"runtime/debug"
	"testing"
)

func TestMemoryPlan(t *testing.T) {
	for _, tc := range []struct {
		name                   string
		asked, container, live int64 // in MiB
		messages, limit        int64
		percent                int
		tight                  bool
	}{
		{"idle", 0, 0, 2, 256, 528, 1200, false},
		{"busy", 0, 0, 200, 256, 528, 100, false},
		{"a large container", 0, 4096, 24, 256, 528, 200, false},
		{"a small container", 0, 320, 24, 128, 256, 200, false},
		{"a huge message passes", 64, 0, 200, 64, 266, 100, false},
		{"but never beyond the container", 64, 200, 200, 64, 142, 100, false},
		{"more than the container has room for", 256, 320, 2, 256, 256, 1200, true},
	} {
		plan := planMemory(tc.asked*mebibyte, tc.container*mebibyte)
		percent, limit := plan.collector(tc.live*mebibyte, 0)
		if plan.messages != tc.messages*mebibyte || limit != tc.limit*mebibyte || percent != tc.percent || plan.tight() != tc.tight {
			t.Errorf("%s: %d MiB for messages, limit %d MiB, GC percent %d, tight %v", tc.name, plan.messages>>20, limit>>20, percent, plan.tight())
		}
	}
}

func TestConnectionsEarnNoGarbage(t *testing.T) {
	if percent, _ := planMemory(0, 0).collector(400*mebibyte, 80*mebibyte); percent != 40 {
		t.Errorf("the GC percent is %d, want 40", percent)
	}
}

func TestTheUsersMemoryLimitWins(t *testing.T) {
	before := debug.SetMemoryLimit(-1)
	for variable, want := range map[string]int64{"": 528 * mebibyte, "1GiB": before} {
		t.Setenv("GOMEMLIMIT", variable)
		stop := planMemory(0, 0).governCollector()
		if got := debug.SetMemoryLimit(-1); got != want {
			t.Errorf("with GOMEMLIMIT=%s the limit is %d, want %d", variable, got, want)
		}
		stop()
		debug.SetMemoryLimit(before)
	}
}
