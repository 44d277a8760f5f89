package journal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

const (
	// A request has requestTimeout, and a second more for each MiB.
	requestTimeout = 10 * time.Second
	// bulkTimeout is for listings, and for objects whose size is not known.
	bulkTimeout = 2 * time.Minute

	firstBackoff = 5 * time.Millisecond
	maxBackoff   = 500 * time.Millisecond

	// A PUT is sent again once it has taken three times as long as usual, at
	// least minHedge, and hedgePerMiB more for each MiB.
	minHedge    = 150 * time.Millisecond
	hedgePerMiB = 20 * time.Millisecond
	maxCopies   = 3 // of one PUT in flight
	// Copies of a PUT above maxHedged bytes would only take its bandwidth.
	maxHedged = 2 * FullSegment

	impatientAttempts = 10
)

// bucket is a store whose calls are repeated until they have a definite answer.
type bucket struct {
	store    objstore.Store
	attempts int     // 0 to go on until the context ends
	health   *health // nil if nobody is told of trouble
	usualPut atomic.Int64
}

// impatientBucket is for start-up and for commands, where somebody waits for an error.
func impatientBucket(store objstore.Store) *bucket {
	return &bucket{store: inPieces(store), attempts: impatientAttempts}
}

func timeoutFor(size int64) time.Duration {
	return requestTimeout + time.Duration(size>>20)*time.Second
}

func backoff(failures int) time.Duration { return min(firstBackoff<<min(failures-1, 16), maxBackoff) }

func (b *bucket) givesUp(failures int, err error) bool {
	return b.attempts > 0 && (failures >= b.attempts || errors.Is(err, objstore.ErrDenied))
}

// retry repeats a call until it succeeds or its answer is about the object rather than the store.
func (b *bucket) retry(ctx context.Context, timeout time.Duration, call func(context.Context) error) error {
	streak := b.health.track(false)
	defer streak.end()
	for failures := 1; ; failures++ {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		err := call(attempt)
		cancel()
		if isDefinite(err) || b.givesUp(failures, err) {
			return err
		}
		if ctx.Err() == nil {
			streak.fail(err)
		}
		if stopped := pause.For(ctx, backoff(failures)); stopped != nil {
			return fmt.Errorf("%w; the store last said: %s", stopped, err.Error())
		}
	}
}

func isDefinite(err error) bool {
	return err == nil || errors.Is(err, objstore.ErrNotFound) || errors.Is(err, objstore.ErrShort) ||
		errors.Is(err, segment.ErrNewerFormat) || errors.Is(err, ErrFenced) || isDamage(err)
}

func (b *bucket) get(ctx context.Context, key string) (data []byte, err error) {
	// Most objects are small, so only a repeat gets the time that a huge one needs.
	timeout := requestTimeout
	err = b.retry(ctx, bulkTimeout, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		timeout = min(2*timeout, bulkTimeout)
		data, _, err = b.store.Get(ctx, key)
		return err
	})
	return data, err
}

func (b *bucket) getRange(ctx context.Context, key string, offset, size int64) (data []byte, err error) {
	err = b.retry(ctx, timeoutFor(size), func(ctx context.Context) error {
		data, err = b.store.GetRange(ctx, key, offset, size)
		return err
	})
	return data, err
}

func (b *bucket) list(ctx context.Context, prefix string) (objects []objstore.Object, err error) {
	err = b.retry(ctx, bulkTimeout, func(ctx context.Context) error {
		objects = nil
		for object, err := range b.store.List(ctx, prefix) {
			if err != nil {
				return err
			}
			objects = append(objects, object)
		}
		return nil
	})
	return objects, err
}

func (b *bucket) head(ctx context.Context) (head Head, err error) {
	err = b.retry(ctx, requestTimeout, func(ctx context.Context) error {
		head, err = ReadHead(ctx, b.store)
		return err
	})
	return head, err
}

// put writes an object of our own epoch. Other bytes at its key mean that we are fenced.
func (b *bucket) put(ctx context.Context, key string, data []byte) error {
	stored, err := b.create(ctx, key, data)
	if err == nil && !bytes.Equal(stored, data) {
		return fmt.Errorf("%w: it has written %q", ErrFenced, key)
	}
	return err
}

// create writes data if the key is free, and returns what the key holds. A PUT
// that failed may have landed, or may yet, so the same bytes go to the same key
// until there is an answer. That also makes it safe to hedge a slow one.
func (b *bucket) create(ctx context.Context, key string, data []byte) ([]byte, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	streak := b.health.track(true)
	defer streak.end()

	type outcome struct {
		stored []byte
		err    error
	}
	outcomes := make(chan outcome, maxCopies)
	var flying, failures int
	var lastErr error
	hedge := max(minHedge, 3*time.Duration(b.usualPut.Load())) + time.Duration(len(data)>>20)*hedgePerMiB
	next := time.NewTimer(hedge)
	defer next.Stop()
	launch := func() {
		flying++
		next.Reset(hedge << (flying - 1))
		go func() {
			stored, err := b.createOnce(ctx, key, data)
			outcomes <- outcome{stored, err}
		}()
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	for launch(); ; {
		select {
		case o := <-outcomes:
			flying, failures = flying-1, failures+1
			if o.err == nil || b.givesUp(failures, o.err) {
				return o.stored, o.err
			}
			if ctx.Err() == nil {
				lastErr = o.err
				streak.fail(lastErr)
			}
			next.Reset(backoff(failures))
		case <-next.C:
			if flying == 0 || flying < maxCopies && len(data) <= maxHedged {
				launch()
				continue
			}
			streak.hang(cmp.Or(lastErr, fmt.Errorf("create %q: the store does not answer", key)), len(data))
			next.Reset(maxBackoff)
		case <-ctx.Done():
			if lastErr != nil {
				return nil, fmt.Errorf("%w; the store last said: %s", context.Cause(ctx), lastErr.Error())
			}
			return nil, context.Cause(ctx)
		}
	}
}

func (b *bucket) createOnce(ctx context.Context, key string, data []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeoutFor(int64(len(data))))
	defer cancel()
	start := time.Now()
	_, err := b.store.Create(ctx, key, data)
	if errors.Is(err, objstore.ErrExists) {
		stored, _, err := b.store.Get(ctx, key)
		return stored, err
	}
	if err == nil {
		usual := cmp.Or(b.usualPut.Load(), int64(time.Since(start)))
		b.usualPut.Store(usual + (int64(time.Since(start))-usual)/8)
	}
	return data, err
}
