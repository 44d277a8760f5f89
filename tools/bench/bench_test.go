package main

import (
	"errors"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/weirmq/weirmq/tools/bench/internal/load"
	"github.com/weirmq/weirmq/tools/internal/rig"
	"github.com/weirmq/weirmq/tools/internal/storeproxy"
)

func TestComparisonShowsMediansAndRatios(t *testing.T) {
	runs := func(rates ...float64) (runs [][]figure) {
		for _, rate := range rates {
			runs = append(runs, []figure{{"rate", rate}})
		}
		return runs
	}
	got := comparison([]column{
		{label: "new", runs: runs(9000, 1000, 5000)},
		{label: "broken", runs: runs(1e6), err: errors.New("audit failed")},
		{label: "old", runs: runs(300, 500)},
	}, "rate", true)
	want := "| Median | new | broken | old |\n|---|---|---|---|\n" +
		"| rate | 5,000 (12.5×) | – | 400 |\n" +
		"| rate, range | 1,000 to 9,000 | – | 300 to 500 |\n"
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestMonthlyCost(t *testing.T) {
	for _, tc := range []struct {
		name      string
		prices    prices
		perSecond storeproxy.Counts
		want      float64
	}{
		{"a PUT on Standard", s3Standard, storeproxy.Counts{"PUT": {Requests: 1, Up: 1 << 20}}, 12.96},
		{"a GET and a DELETE on Standard", s3Standard, storeproxy.Counts{"GET": {Requests: 1}, "DELETE": {Requests: 1}}, 1.04},
		{"a PUT of 1 MiB on Express", s3Express, storeproxy.Counts{"PUT": {Requests: 1, Up: 1 << 20}}, 2.93 + 8.10},
	} {
		if got := tc.prices.monthly(tc.perSecond, 1); math.Abs(got-tc.want) > 0.01 {
			t.Errorf("%s each second costs %.2f, want %.2f", tc.name, got, tc.want)
		}
	}
	if got := monthlyBetweenZones(2<<20, 2); math.Abs(got-50.63) > 0.01 {
		t.Errorf("1 MiB between zones each second costs %.2f, want 50.63", got)
	}
}

func TestChoose(t *testing.T) {
	c := compareCommand{Only: []string{"Selectors-*", "s3-persistent"}, Brokers: []string{"activemq"}}
	if chosen, err := c.choose(); err != nil || len(chosen) != 3 || len(chosen[0].sides) != 1 {
		t.Errorf("chose %v (%v), want the three selector loads on one broker", chosen, err)
	}
	c.Only = append(c.Only, "no-such-load")
	if _, err := c.choose(); err == nil {
		t.Error("an unknown load was accepted")
	}
}

// The loads must pass their own audit on the reference broker.
func TestLoadsOnActiveMQ(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("measuring a process needs /proc")
	}
	small := func(shape load.Shape, queues int) load.Spec {
		return persistent(func(s *load.Spec) {
			s.Shape, s.Name, s.Queues, s.Producers, s.Consumers, s.Count = shape, string(shape), queues, 2, 3, 25
			s.Persistent = shape != load.Topic
		})
	}
	l := &lab{dir: t.TempDir()}
	broker, err := l.start(t.Context(), activeMQ{policy: small(load.FanOut, 1).Policy()})
	rig.Require(t, err)
	defer broker.close()

	for _, tc := range []struct {
		spec       load.Spec
		deliveries int64
	}{
		{small(load.Queue, 1), 25},
		{small(load.Queue, 5), 25},
		{small(load.Wildcard, 5), 25},
		{small(load.Selectors, 1), 25},
		{small(load.Topic, 1), 75},
		{small(load.FanOut, 1), 75},
	} {
		result, err := runLoad(t.Context(), broker.front().STOMP, tc.spec)
		if err != nil || result.Sent != 25 || result.Delivered != tc.deliveries {
			t.Errorf("%s: sent %d and delivered %d, want 25 and %d: %v", tc.spec.Shape, result.Sent, result.Delivered, tc.deliveries, err)
		}
	}
	t.Run("JMS", func(t *testing.T) {
		for _, mode := range []string{"TRANSACTED", "FORWARD"} {
			figures, err := jms(mode, 1, 1)(t.Context(), broker, 2*time.Millisecond)
			rig.Require(t, err)
			if figures[0].value <= 0 {
				t.Errorf("%s measured %v", mode, figures)
			}
		}
	})
}
