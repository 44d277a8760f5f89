package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	watchInterval = 500 * time.Millisecond
	// permitTerm leaves a margin for clocks that run at different rates.
	permitTerm = ChallengePatience - 200*time.Millisecond
	// headPace is the least time between checkpoints, as some stores take one write a second to a key.
	headPace = time.Second
)

// amendment is a change of head that is made again and again until it is seen there.
type amendment struct {
	apply   func(*Head)
	paced   bool // it waits for headPace
	release bool
	done    chan struct{}
}

func (a *amendment) isIn(head Head) bool {
	amended := head
	a.apply(&amended)
	return amended == head
}

// watcher is the owner's one reader and writer of head. It renews the permit,
// answers challenges, makes amendments, and notices when we are replaced.
type watcher struct {
	journal   *Journal
	requests  chan *amendment
	pending   []*amendment
	lastWrite time.Time
}

func newWatcher(j *Journal) *watcher { return &watcher{journal: j, requests: make(chan *amendment)} }

// publish returns once head has been seen to name the checkpoint.
func (w *watcher) publish(ctx context.Context, checkpoint string, release bool) error {
	return w.amend(ctx, &amendment{paced: !release, release: release, apply: func(h *Head) { h.Checkpoint, h.Released = checkpoint, release }})
}

// amend returns once head has been seen with an amendment. One that is given up may still be made.
func (w *watcher) amend(ctx context.Context, a *amendment) error {
	a.done = make(chan struct{})
	for requests := w.requests; ; requests = nil {
		select {
		case requests <- a:
		case <-a.done:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-w.journal.ctx.Done():
			return context.Cause(w.journal.ctx)
		}
	}
}

func (w *watcher) run(ctx context.Context) {
	streak := w.journal.bucket.health.track(false)
	timer := time.NewTimer(watchInterval)
	defer timer.Stop()
	for failures := 0; ; {
		select {
		case <-timer.C:
		case a := <-w.requests:
			w.pending = append(w.pending, a)
		case <-ctx.Done():
			return
		}
		w.takeRequests()
		timer.Reset(watchInterval)
		released, err := w.look(ctx)
		switch {
		case released || ctx.Err() != nil:
			return
		case errors.Is(err, ErrFenced):
			w.journal.stop(err)
			return
		case err != nil:
			// A few failures in a row must not cost the permit, so try again soon.
			failures++
			streak.fail(err)
			timer.Reset(backoff(failures + 2))
		default:
			failures = 0
			streak.end()
		}
		w.journal.mu.Lock()
		w.journal.reportUsage(1)
		w.journal.mu.Unlock()
	}
}

// takeRequests lets one look serve all that have come during the last.
func (w *watcher) takeRequests() {
	for {
		select {
		case a := <-w.requests:
			w.pending = append(w.pending, a)
		default:
			return
		}
	}
}

// look reads head, and writes it if that is called for. What became of a
// write that failed is left for the next look to see.
func (w *watcher) look(ctx context.Context) (released bool, err error) {
	// An answer that takes longer than this renews no permit, so it is better to ask again.
	reading, cancel := context.WithTimeout(ctx, ChallengePatience)
	defer cancel()
	j, start := w.journal, time.Now()
	head, err := ReadHead(reading, j.bucket.store)
	if err != nil {
		return false, err
	}
	if head.Epoch == 0 {
		return false, &DamageError{headKey, errMissing}
	}
	if released, err := w.observe(head, start); released || err != nil {
		return released, err
	}

	releasing := slices.ContainsFunc(w.pending, func(a *amendment) bool { return a.release })
	amending := slices.ContainsFunc(w.pending, func(a *amendment) bool { return !a.paced || time.Since(w.lastWrite) >= headPace })
	challenged := head.Challenge != ""
	if !challenged && !amending || challenged && !releasing && j.bucket.health.writesFail() {
		return false, nil
	}
	head.Challenge = ""
	for _, a := range w.pending {
		a.apply(&head)
	}
	if releasing {
		head.Standby = Standby{} // everything is stored
	}
	writing, cancel := context.WithTimeout(ctx, ChallengePatience)
	defer cancel()
	w.lastWrite = time.Now()
	if head, err = writeHead(writing, j.bucket.store, head); err != nil {
		return false, err
	}
	return w.observe(head, w.lastWrite)
}

// observe draws the conclusions from what head was at some moment after start.
func (w *watcher) observe(head Head, start time.Time) (released bool, err error) {
	ours := head.sameOwner(w.journal.claim)
	// Only our release can have put its checkpoint there, even if a peer has taken over since.
	asReleased := head
	asReleased.Released = true
	w.pending = slices.DeleteFunc(w.pending, func(a *amendment) bool {
		made := ours && a.isIn(head) || a.release && a.isIn(asReleased)
		if made {
			close(a.done)
			released = released || a.release
		}
		return made
	})
	if released {
		return true, nil
	}
	if !ours {
		return false, fencedBy(head)
	}
	if head.Challenge == "" {
		w.journal.outbox.send(Permitted{start.Add(permitTerm)})
	}
	return false, nil
}

func fencedBy(head Head) error {
	return fmt.Errorf("%w: head names %q in epoch %d", ErrFenced, head.Owner, head.Epoch)
}
