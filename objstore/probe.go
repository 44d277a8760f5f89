package objstore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weirmq/internal/pause"
)

const (
	probePrefix = "probe/"
	probeRacers = 2 // each one more waits its turn at MinIO's lock, up to tens of milliseconds

	// probeAbandoned is the age at which another probe's key is removed. It is
	// long, so that a wrong clock does not remove one that is in use.
	probeAbandoned = 24 * time.Hour

	// A step of start-up is tried startAttempts times, within startTimeout.
	startAttempts = 8
	startTimeout  = 30 * time.Second
)

var errUnusable = errors.New("instances could overwrite each other's messages; use a store that supports conditional writes")

// Probe proves that a store honours conditional writes, and that we may read,
// write, list and delete. It takes five round trips in sequence, rides out
// failed requests, and uses two keys of its own under "probe/", which it removes.
func Probe(ctx context.Context, store Store) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	name := fmt.Sprintf("%s%d-%s", probePrefix, time.Now().Unix(), rand.Text())
	creates, swaps := probe{store, name + "-create"}, probe{store, name + "-swap"}

	var abandoned []string
	var createErr, swapErr, listErr error
	var checks sync.WaitGroup
	checks.Go(func() { createErr = creates.checkCreate(ctx) })
	checks.Go(func() { swapErr = swaps.checkSwap(ctx) })
	checks.Go(func() { abandoned, listErr = findAbandoned(ctx, store) })
	checks.Wait()

	// Clean up even after a cancellation, but do not hold up a shutdown for long.
	cleanup, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })()
	deleteErr := persist(cleanup, func() error { return store.Delete(cleanup, append(abandoned, creates.key, swaps.key)...) })

	if err := cmp.Or(createErr, swapErr, listErr, deleteErr); err != nil {
		return fmt.Errorf("probing the store: %w", err)
	}
	return nil
}

type probe struct {
	store Store
	key   string
}

func (p probe) checkCreate(ctx context.Context) error {
	winner, err := p.raceCreates(ctx, probeRacers)
	if err != nil {
		return err
	}
	if err := p.createAgain(ctx); err != nil {
		return err
	}
	data, _, err := p.read(ctx)
	if err == nil && winner != nil && !bytes.Equal(data, winner) {
		return fmt.Errorf("it returned other bytes than the one create that it accepted, so %w", errUnusable)
	}
	return err
}

func (p probe) checkSwap(ctx context.Context) error {
	if _, err := p.raceCreates(ctx, 1); err != nil {
		return err
	}
	_, version, err := p.read(ctx)
	if err != nil {
		return err
	}
	if err := p.swapCurrent(ctx, version); err != nil {
		return err
	}
	return p.swapStale(ctx, version)
}

// raceCreates returns the bytes that won, or nil if the winner's reply was lost.
func (p probe) raceCreates(ctx context.Context, racers int) (winner []byte, err error) {
	err = persist(ctx, func() error {
		bodies, results := make([][]byte, racers), make([]error, racers)
		var racing sync.WaitGroup
		for i := range racers {
			bodies[i] = []byte(rand.Text())
			racing.Go(func() { _, results[i] = p.store.Create(ctx, p.key, bodies[i]) })
		}
		racing.Wait()
		outcome := results[0]
		for i, err := range results {
			if err == nil && winner != nil {
				return fmt.Errorf("it let two racing creates win despite If-None-Match, so %w", errUnusable)
			}
			if err == nil {
				winner = bodies[i]
			}
			if err == nil || errors.Is(err, ErrExists) {
				outcome = nil
			}
		}
		return outcome
	})
	return winner, err
}

func (p probe) createAgain(ctx context.Context) error {
	return expectRefusal(ctx, ErrExists, "If-None-Match", func() (string, error) {
		return p.store.Create(ctx, p.key, []byte("second create"))
	})
}

func (p probe) swapStale(ctx context.Context, version string) error {
	return expectRefusal(ctx, ErrChanged, "a stale If-Match", func() (string, error) {
		return p.store.Swap(ctx, p.key, []byte("stale swap"), version)
	})
}

func expectRefusal(ctx context.Context, refusal error, condition string, write func() (string, error)) error {
	return persist(ctx, func() error {
		_, err := write()
		if err == nil {
			return fmt.Errorf("it ignored %s, so %w", condition, errUnusable)
		}
		if errors.Is(err, refusal) {
			return nil
		}
		return err
	})
}

func (p probe) swapCurrent(ctx context.Context, version string) error {
	body := []byte("current swap")
	err := persist(ctx, func() error {
		_, err := p.store.Swap(ctx, p.key, body, version)
		return err
	})
	if !errors.Is(err, ErrChanged) {
		return err
	}
	// An attempt that seemed to fail may have landed.
	data, _, err := p.read(ctx)
	if err == nil && !bytes.Equal(data, body) {
		return errors.New("it refused an If-Match with the current ETag, so no instance could take ownership; " +
			"use a store that supports conditional writes")
	}
	return err
}

func (p probe) read(ctx context.Context) (data []byte, version string, err error) {
	err = persist(ctx, func() error {
		data, version, err = p.store.Get(ctx, p.key)
		return err
	})
	if errors.Is(err, ErrNotFound) {
		err = errors.New("it did not return an object that was just written; use a store with strong consistency")
	}
	return data, version, err
}

// findAbandoned returns the keys left by probes that were killed, or whose
// writes landed after they had cleaned up.
func findAbandoned(ctx context.Context, store Store) (keys []string, err error) {
	var objects []Object
	err = persist(ctx, func() error {
		objects, err = collect(store.List(ctx, probePrefix))
		return err
	})
	for _, object := range objects {
		stamp, _, _ := strings.Cut(strings.TrimPrefix(object.Key, probePrefix), "-")
		if seconds, err := strconv.ParseInt(stamp, 10, 64); err == nil && time.Since(time.Unix(seconds, 0)) > probeAbandoned {
			keys = append(keys, object.Key)
		}
	}
	return keys, err
}

// persist repeats a step of start-up until it has a definite answer. The
// first pauses are short, for a quick start; the last outlast the limit of one
// write a second that some stores put on a key.
func persist(ctx context.Context, step func() error) error {
	wait := 2 * time.Millisecond
	for attempt := 1; ; attempt++ {
		err := step()
		if isDefinite(err) || attempt == startAttempts || pause.For(ctx, wait) != nil {
			return err
		}
		wait = min(4*wait, 1100*time.Millisecond)
	}
}

func isDefinite(err error) bool {
	for _, answer := range []error{nil, ErrNotFound, ErrExists, ErrChanged, ErrDenied, ErrTooLarge, ErrFull, errNoBucket, errUnusable} {
		if errors.Is(err, answer) {
			return true
		}
	}
	return false
}
