package journal

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	watchInterval = 500 * time.Millisecond
	// leaseTerm leaves a margin for clocks that run at different rates.
	leaseTerm = ChallengePatience - 200*time.Millisecond
	// headPace is the least time between checkpoints, as some stores take one write a second to a key.
	headPace = time.Second
)

// publication asks for head to name a checkpoint.
type publication struct {
	checkpoint string
	release    bool
	done       chan struct{}
}

// watcher is the owner's one reader and writer of head. It renews the lease,
// answers challenges, publishes checkpoints, and notices when we are replaced.
type watcher struct {
	journal   *Journal
	requests  chan *publication
	pending   *publication
	lastWrite time.Time
}

func newWatcher(j *Journal) *watcher { return &watcher{journal: j, requests: make(chan *publication)} }

// publish returns once head has been seen to name the checkpoint.
func (w *watcher) publish(ctx context.Context, checkpoint string, release bool) error {
	p := &publication{checkpoint, release, make(chan struct{})}
	for requests := w.requests; ; requests = nil {
		select {
		case requests <- p:
		case <-p.done:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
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
		case w.pending = <-w.requests:
		case <-ctx.Done():
			return
		}
		timer.Reset(watchInterval)
		released, err := w.look(ctx)
		switch {
		case released || ctx.Err() != nil:
			return
		case errors.Is(err, ErrFenced):
			w.journal.stop(err)
			return
		case err != nil:
			// A few failures in a row must not cost the lease, so try again soon.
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

// look reads head, and writes it if that is called for. What became of a
// write that failed is left for the next look to see.
func (w *watcher) look(ctx context.Context) (released bool, err error) {
	// An answer that takes longer than this renews no lease, so it is better to ask again.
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

	releasing := w.pending != nil && w.pending.release
	publishing := releasing || w.pending != nil && time.Since(w.lastWrite) >= headPace
	challenged := head.Challenge != ""
	if !challenged && !publishing || challenged && !releasing && j.bucket.health.writesFail() {
		return false, nil
	}
	head.Challenge = ""
	if w.pending != nil {
		head.Checkpoint, head.Released = w.pending.checkpoint, releasing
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
	if p := w.pending; p != nil && head.Checkpoint == p.checkpoint && (ours || p.release) {
		close(p.done)
		if w.pending = nil; p.release {
			return true, nil
		}
	}
	if !ours {
		return false, fencedBy(head)
	}
	if head.Challenge == "" {
		w.journal.outbox.send(Leased{start.Add(leaseTerm)})
	}
	return false, nil
}

func fencedBy(head Head) error {
	return fmt.Errorf("%w: head names %q in epoch %d", ErrFenced, head.Owner, head.Epoch)
}
