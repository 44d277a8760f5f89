//go:build unix

package main

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weirmq/objstore/storetest"
	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
	"github.com/weirmq/weirmq/tools/internal/rig"
	"github.com/weirmq/weirmq/tools/internal/storeproxy"
)

const testRate = 25

// newLab returns a lab that still lacks a folder.
func newLab(t *testing.T) lab {
	server := storetest.MinIO(t)
	binary, err := rig.BuildWeirMQ(t.Context(), t.TempDir())
	must(t, err)
	return lab{binary: binary, minio: server}
}

func TestOnMinIO(t *testing.T) {
	t.Parallel()
	shared := newLab(t)
	for name, test := range map[string]func(*testing.T, lab){
		"a short chaos run is clean":           shortRun,
		"and so is one with a standby":         func(t *testing.T, l lab) { l.standby = true; shortRun(t, l) },
		"owner and standby take a whole tail":  ownerAndStandbyKilled,
		"the audit catches a store that lies":  lyingStore,
		"kill -9 loses nothing":                killUnderLoad(storeproxy.Faults{}),
		"nor with one request in ten failing":  killUnderLoad(storeproxy.Faults{FailBefore: 0.05, FailAfter: 0.05}),
		"the others' clients outlive an owner": ownerKilled,
		"a rolling restart keeps everything":   rollingRestart,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, lab{binary: shared.binary, minio: shared.minio, dir: t.TempDir()})
		})
	}
}

func shortRun(t *testing.T, l lab) {
	run := runCommand{Seed: 1, Faults: len(faultKinds), Longest: 4 * time.Second, Memory: "64MiB", History: true, Clients: slices.Sorted(maps.Keys(casts))}
	rig.Require(t, run.run(t.Context(), l, testRate, t.Output()))
}

func lyingStore(t *testing.T, l lab) {
	c := startInstances(t, l, 1)
	traffic := startClients(t, c)
	c[0].store.SetFaults(storeproxy.Faults{Lie: true})
	must(t, traffic.awaitProgress(t.Context(), window+1)) // so some were sent since
	c[0].kill()
	must(t, c.heal(t.Context()))
	traffic.noteCrash()
	report, err := traffic.finish(t.Context(), 0)
	must(t, err)
	if len(report.Findings[audit.Lost]) == 0 {
		t.Fatalf("the store dropped what it confirmed, and the audit found no loss: %+v", report)
	}
	if report.Deliveries == 0 {
		t.Error("nothing was delivered, so the finding proves nothing")
	}
}

func killUnderLoad(faults storeproxy.Faults) func(*testing.T, lab) {
	return func(t *testing.T, l lab) {
		c := startInstances(t, l, 1)
		in := c[0]
		in.store.SetFaults(faults)
		traffic := startClients(t, c)
		must(t, traffic.awaitProgress(t.Context(), 50))
		wantUndisturbed(t, traffic, traffic.audit())

		in.kill()
		in.MoveTo(t.TempDir())
		must(t, c.heal(t.Context()))
		traffic.noteCrash()
		must(t, traffic.awaitProgress(t.Context(), 10))
		finishClean(t, traffic)
	}
}

func ownerKilled(t *testing.T, l lab) {
	ranked, _, err := startInstances(t, l, 3).byRole()
	must(t, err)
	traffic := startClients(t, ranked[1:])
	ranked[0].kill()
	must(t, traffic.awaitProgress(t.Context(), window+1))
	traffic.noteCrash()
	wantUndisturbed(t, traffic, finishClean(t, traffic))
}

// rollingRestart notes no crash, so the audit demands every non-persistent message too.
func rollingRestart(t *testing.T, l lab) {
	c := startInstances(t, l, 3)
	traffic := startClients(t, c)
	for _, in := range c {
		must(t, in.replace(t.Context()))
		must(t, traffic.awaitProgress(t.Context(), 3))
	}
	finishClean(t, traffic)
}

func TestScheduleFollowsItsSeed(t *testing.T) {
	plan := schedule(7, 3*len(faultKinds), time.Second)
	if again := schedule(7, 3*len(faultKinds), time.Second); fmt.Sprint(plan) != fmt.Sprint(again) {
		t.Errorf("one seed gave two schedules:\n%v\n%v", plan, again)
	}
	if other := schedule(8, 3*len(faultKinds), time.Second); fmt.Sprint(plan) == fmt.Sprint(other) {
		t.Errorf("two seeds gave one schedule: %v", plan)
	}
	counts := map[string]int{}
	for _, r := range plan {
		for _, f := range r {
			counts[f.name]++
		}
	}
	for _, kind := range faultKinds {
		if counts[kind.name] != 3 {
			t.Errorf("%s comes %d times, want 3", kind.name, counts[kind.name])
		}
	}
}

func TestPauseIsTheLongestWaitThatOverlapsThePeriod(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	l := load{clients: []*client{{progress: []time.Time{at(0), at(9), at(12), at(13), at(15), at(30)}}, {}}}
	for _, tc := range []struct{ from, to, want int64 }{{10, 14, 3}, {8, 14, 9}, {14, 16, 15}, {31, 40, 0}} {
		if got := l.pause(at(tc.from), at(tc.to)); got != time.Duration(tc.want)*time.Second {
			t.Errorf("pause from %d to %d = %v, want %d s", tc.from, tc.to, got, tc.want)
		}
	}
}

func startInstances(t *testing.T, l lab, size int, flags ...string) cluster {
	t.Helper()
	c, err := l.startCluster(t.Context(), size, 1, flags...)
	t.Cleanup(c.close)
	must(t, err)
	return c
}

func startClients(t *testing.T, on cluster) *load { return startCast(t, on, castSTOMP) }

func startCast(t *testing.T, on cluster, clients cast) *load {
	t.Helper()
	traffic, err := startLoad(t.Context(), loadOptions{name: "test", casts: []cast{clients}, instances: on, rate: testRate})
	t.Cleanup(traffic.stop)
	must(t, err)
	return traffic
}

func finishClean(t *testing.T, traffic *load) audit.Report {
	t.Helper()
	report, err := traffic.finish(t.Context(), stuckAfter)
	must(t, err)
	must(t, report.Err())
	return report
}

func wantUndisturbed(t *testing.T, traffic *load, report audit.Report) {
	t.Helper()
	if n := traffic.disconnects(); n != 0 || report.Repeats != 0 || report.Refused != 0 {
		t.Errorf("%d disconnects, %d repeats and %d refusals, want none", n, report.Repeats, report.Refused)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
