package journal

import (
	"sync"
	"time"
)

// troubleAfter is how long one call must keep failing before the store counts as failing.
const troubleAfter = 3 * time.Second

// health knows whether any call has been failing for long.
type health struct {
	report func(error) // with nil when the last such call ends

	mu            sync.Mutex
	calls, writes int // that are in trouble
}

// streak follows one call through its attempts.
type streak struct {
	health   *health
	write    bool
	since    time.Time
	troubled bool
}

func (h *health) track(write bool) *streak {
	return &streak{health: h, write: write, since: time.Now()}
}

func (h *health) writesFail() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.writes > 0
}

func (h *health) count(write bool, change int, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if write {
		h.writes += change
	}
	before := h.calls
	if h.calls += change; before == 0 || h.calls == 0 {
		h.report(err)
	}
}

func (s *streak) fail(err error) {
	if s.health != nil && !s.troubled && time.Since(s.since) >= troubleAfter {
		s.troubled = true
		s.health.count(s.write, +1, err)
	}
}

// hang is a failure, once the upload has had time to move a MiB a second.
func (s *streak) hang(err error, size int) {
	if time.Since(s.since) > time.Duration(size>>20)*time.Second {
		s.fail(err)
	}
}

// end notes a success, or that the call was given up.
func (s *streak) end() {
	if s.troubled {
		s.health.count(s.write, -1, nil)
	}
	s.troubled, s.since = false, time.Now()
}
