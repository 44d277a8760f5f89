package history

import (
	"context"
	"time"
)

// settleTime is how long an answer waits for the scribe to catch up.
const settleTime = 2 * time.Second

// Status is how the history stands.
type Status struct {
	KeepSeconds float64 `json:"keepSeconds"` // 0 while it is off
	// Waiting is why the owner does not keep it yet, although it is asked to.
	Waiting     string    `json:"waiting,omitempty"`
	Files       int       `json:"files"`
	StoredBytes int64     `json:"storedBytes"`
	Oldest      time.Time `json:"oldest,omitzero"`
	// LagSeconds is the age of the oldest event that is in no file.
	LagSeconds float64 `json:"lagSeconds"`
	Problem    string  `json:"problem,omitempty"`
}

// Status returns how the history stands.
func (s *Scribe) Status() Status {
	status := s.curator.status()
	status.KeepSeconds = s.Keep.Seconds()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draft != nil {
		status.LagSeconds = max(0, time.Since(s.draft.from).Seconds())
	} else if !s.busy.IsZero() {
		status.LagSeconds = time.Since(s.busy).Seconds()
	}
	if s.problem != nil {
		status.Problem = s.problem.Error()
	}
	return status
}

// Answer answers a view's question. It is safe for concurrent use.
func (s *Scribe) Answer(ctx context.Context, q Question) (a Answer, err error) {
	a.Time = time.Now().UTC()
	a.Behind = q.Settle && !s.settle(ctx)
	a.Status = s.Status()
	s.mu.Lock()
	if s.draft == nil {
		s.mu.Unlock()
		return a, nil
	}
	d := *s.draft // its slices are only ever appended to
	s.mu.Unlock()
	err = d.answer(q, &a)
	return a, err
}

func (s *Scribe) settle(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	end, err := s.Journal.Flush(ctx)
	for err == nil {
		s.mu.Lock()
		if s.advanced == nil {
			s.advanced = make(chan struct{})
		}
		read, advanced := s.read, s.advanced
		s.mu.Unlock()
		if read.Compare(end) >= 0 {
			return true
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return false
		}
	}
	return false
}
