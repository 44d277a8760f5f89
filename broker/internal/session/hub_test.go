package session

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
)

func TestAStopWaitsUntilTheLastOutputIsWritten(t *testing.T) {
	const limit = time.Minute
	for _, tc := range []struct {
		name          string
		quiet         bool
		writing, want time.Duration
	}{
		{"a slow client", false, time.Second, time.Second},
		{"one that does not read", false, time.Hour, limit},
		{"the API", true, time.Hour, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			h := NewHub(Options{Memory: 1 << 20, Config: config.Default})
			var down link.Downlink
			down = h.Attach(1, func(batch link.Commands) {
				for _, command := range batch.List {
					go down(link.Events{Epoch: 1, Results: []link.Result{{Seq: command.Head().Seq}}})
				}
			})
			s := h.Open()
			if err := s.Connect(t.Context(), Login{Quiet: tc.quiet}); err != nil {
				t.Fatal(err)
			}
			if err := h.Drain(t.Context()); err != nil {
				t.Fatal(err)
			}
			if last := s.Next(nil); len(last) != 1 || !last[0].Fatal {
				t.Fatalf("%s: the outputs are %+v", tc.name, last)
			}
			defer time.AfterFunc(tc.writing, func() { s.Next(nil) }).Stop()
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			began := time.Now()
			if h.AwaitFarewells(ctx); time.Since(began) != tc.want {
				t.Errorf("%s: waited %v, want %v", tc.name, time.Since(began), tc.want)
			}
		})
	}
}
