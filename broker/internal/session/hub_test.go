package session_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/session/sessiontest"
	"github.com/weirmq/weirmq/segment"
)

type slowLog struct{ strings.Builder }

func (l *slowLog) Write(line []byte) (int, error) {
	time.Sleep(time.Second)
	return l.Builder.Write(line)
}

func TestAStopWaitsForTheAuditLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log slowLog
		h := sessiontest.NewHub(t, session.Options{Audit: slog.New(slog.NewTextHandler(&log, nil))}, nil)
		s := h.Open()
		connectErr := s.Connect(t.Context(), session.Login{})
		_, deleteErr := s.Await(t.Context(), func(reply session.Reply) { s.Delete(segment.Destination{Kind: segment.Queue, Name: "q"}, reply) })
		if err := errors.Join(connectErr, deleteErr, h.Drain(t.Context())); err != nil {
			t.Fatal(err)
		}
		if h.AwaitAudit(); !strings.Contains(log.String(), "action=delete") {
			t.Errorf("the log has %q", log.String())
		}
	})
}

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
			h := sessiontest.NewHub(t, session.Options{}, nil)
			s := h.Open()
			if err := s.Connect(t.Context(), session.Login{Quiet: tc.quiet}); err != nil {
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
