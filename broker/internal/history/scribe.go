package history

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/objstore"
)

const (
	maxFile  = 64 << 20
	maxGroup = 4 << 20 // of memory for its rows
	maxIndex = 16 << 20
	// leastRefused is the size below which smaller files are no remedy for a store that refuses them.
	leastRefused = 64 << 10

	retryPause = time.Second
)

// Options is what a scribe is told.
type Options struct {
	Store   objstore.Store
	Journal *journal.Journal
	// Keep is the age at which files are deleted. With 0 none is.
	Keep time.Duration
	// Memory bounds the file that is being made and the segments that wait for it.
	Memory int64
	Logger *slog.Logger
}

// Scribe writes the history for one epoch. A send never waits for it: if it falls behind, the log stays in the bucket until it has caught up.
type Scribe struct {
	Options
	curator *curator
	stop    context.CancelFunc
	closing chan struct{}
	ended   chan struct{}
	tasks   sync.WaitGroup
	refused atomic.Int64 // the least size that the store has found too large, or 0

	// These belong to the goroutine that writes.
	writer *parquet.GenericWriter[fullRow]
	due    *time.Timer
	owing  bool            // due is set for events that the log keeps
	logged <-chan struct{} // closed once the log has the end of the last file

	mu       sync.Mutex
	draft    *draft         // nil without rows
	read     state.Position // all before it is in a file or the draft
	advanced chan struct{}  // if set, closed when that changes
	busy     time.Time      // since when there has been log to read; zero at rest
	problem  error
}

// Start starts a scribe. The journal must have committed its segment 0.
func Start(options Options) *Scribe {
	ctx, stop := context.WithCancel(context.Background())
	s := &Scribe{Options: options, stop: stop, closing: make(chan struct{}), ended: make(chan struct{}),
		writer: newWriter(nil), due: time.NewTimer(fileSpan), busy: time.Now()}
	s.curator = newCurator(s)
	s.tasks.Go(func() { s.curator.run(ctx) })
	s.tasks.Go(func() {
		defer close(s.ended)
		s.run(ctx)
	})
	return s
}

// Close writes what is left, unless ctx ends first. The next owner makes up for anything that it does not.
func (s *Scribe) Close(ctx context.Context) {
	close(s.closing)
	select {
	case <-s.ended:
	case <-ctx.Done():
	}
	s.Abandon()
}

// Abandon stops the scribe at once.
func (s *Scribe) Abandon() {
	s.stop()
	s.tasks.Wait()
}

func (s *Scribe) fileLimit() int {
	limit := min(max(s.Memory/2, 256<<10), maxFile)
	if refused := s.refused.Load(); refused > 0 {
		limit = min(limit, refused/2)
	}
	return int(limit)
}

func (s *Scribe) groupLimit() int { return min(s.fileLimit()/4, maxGroup) }

// errStartOver gives the draft up: an earlier owner has written its file, or the store wants smaller ones.
var errStartOver = errors.New("the file must be begun afresh")

func (s *Scribe) run(ctx context.Context) {
	for {
		err := s.follow(ctx)
		if err == nil || ctx.Err() != nil || errors.Is(err, journal.ErrFenced) {
			return
		}
		s.change(func() { s.draft, s.read = nil, state.Position{} })
		if !errors.Is(err, errStartOver) && s.fail(ctx, err, fileSpan) != nil {
			return
		}
	}
}

// follow returns nil after Close.
func (s *Scribe) follow(ctx context.Context) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a bug in the broker; please report it: %v\n%s", cause, debug.Stack())
		}
	}()
	if err := s.awaitLogged(ctx); err != nil {
		return err
	}
	log, from, err := s.Journal.Follow(ctx, s.Memory/4)
	for closing := false; err == nil; {
		if err = s.catchUp(ctx, log, from); err != nil {
			break
		}
		if closing {
			return s.finish(ctx, log.Next())
		}
		select {
		case <-log.Commits():
		case <-s.due.C:
			err = s.finish(ctx, log.Next())
		case <-s.closing:
			closing = true
			_, err = s.Journal.Flush(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (s *Scribe) catchUp(ctx context.Context, log *journal.Follower, from state.Position) error {
	for {
		s.change(func() {
			if s.busy.IsZero() {
				s.busy = time.Now()
			}
		})
		passage, err := log.Take(ctx)
		if passage != nil {
			d := derivation{Passage: passage, log: log, from: from, emit: func(at state.Position, r *fullRow) error { return s.add(ctx, at, r) }}
			if s.draft == nil && len(passage.Events) > 0 && !s.owing {
				s.due.Reset(fileSpan) // events that make no row must let the log go too
				s.owing = true
			}
			err = d.run(ctx)
		}
		if err != nil {
			return err
		}
		s.change(func() {
			if s.read = log.Next(); passage == nil {
				s.busy = time.Time{}
			}
		})
		if passage == nil {
			return nil
		}
	}
}

func (s *Scribe) add(ctx context.Context, at state.Position, r *fullRow) error {
	if refused := s.refused.Load(); refused > 0 && int64(len(r.Body)+len(r.Wrapping)) > refused/2 {
		r.Body, r.Wrapping, r.BodyKept = nil, nil, false
	}
	if s.draft != nil && !s.draft.takes(r, s.fileLimit()) {
		if err := s.finish(ctx, at); err != nil {
			return err
		}
	}
	s.mu.Lock()
	if s.draft == nil {
		s.draft = &draft{file: newFile(at, r.at()), from: r.at()}
		s.due.Reset(fileSpan)
	}
	d := s.draft
	d.rows, d.weight = append(d.rows, *r), d.weight+r.weight()
	s.mu.Unlock()
	if d.weight < s.groupLimit() && len(d.rows) < maxGroupRows {
		return nil
	}
	return s.endGroup()
}

func (s *Scribe) endGroup() error {
	d := s.draft
	if len(d.rows) == 0 {
		return nil
	}
	group, err := encodeGroup(s.writer, d.rows)
	keys := d.openKeys()
	s.change(func() {
		d.groups, d.keys, d.bytes = append(d.groups, group), append(d.keys, keys), d.bytes+len(group)+8*len(keys)
		d.rows, d.weight = make([]fullRow, 0, len(d.rows)), 0 // an answer may still be reading the old ones
	})
	return err
}

// finish stores the draft as the file that ends before next, and logs that.
func (s *Scribe) finish(ctx context.Context, next state.Position) error {
	s.owing = false
	// With the last end in the log, a new owner finds at most one file that the log does not know.
	if err := s.awaitLogged(ctx); err != nil {
		return err
	}
	if s.draft != nil {
		if err := s.store(ctx, next); err != nil {
			return err
		}
	} else if s.Journal.Unchronicled().IsZero() {
		return nil
	}
	s.logged = s.Journal.Chronicled(next)
	return nil
}

func (s *Scribe) awaitLogged(ctx context.Context) error {
	if s.logged != nil {
		select {
		case <-s.logged:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (s *Scribe) store(ctx context.Context, next state.Position) error {
	d := s.draft
	if err := s.endGroup(); err != nil {
		return err
	}
	data, err := joinGroups(d.groups, next)
	if err != nil {
		return err
	}
	for err = s.create(ctx, d.file, data); err != nil; err = s.create(ctx, d.file, data) {
		if errors.Is(err, errStartOver) || s.fail(ctx, err, retryPause) != nil {
			return err
		}
	}
	stored := d.file
	stored.size = int64(len(data))
	added := &shelf{files: []file{stored}}
	if ix, err := writeIndex(ctx, s.Store, d.first, d.first, postingsOf(d.first, d.keys)); err == nil {
		added.indexes = []index{ix} // otherwise the curator makes it
	}
	s.curator.add(added)
	s.change(func() {
		if s.problem != nil {
			s.Logger.Info("the history is being written again")
		}
		s.draft, s.problem, s.busy = nil, nil, time.Now()
	})
	return nil
}

// create logs where to go on if the key has another's file.
func (s *Scribe) create(ctx context.Context, f file, data []byte) error {
	err := create(ctx, s.Store, f.key, data)
	if errors.Is(err, objstore.ErrTooLarge) && len(data) > leastRefused && (s.refused.Load() == 0 || int64(len(data)) < s.refused.Load()) {
		s.refused.Store(int64(len(data)))
		s.Logger.Warn("the store refuses a file of the history as too large, so they are made smaller, and keep no body above that size", "bytes", s.fileLimit())
		return errStartOver
	}
	if !errors.Is(err, objstore.ErrExists) {
		return err
	}
	theirs, err := get(ctx, s.Store, f.key)
	if err != nil || bytes.Equal(theirs, data) {
		return err
	}
	var next state.Position
	t, err := openBytes(f.key, theirs)
	if err == nil {
		next, err = t.next()
	}
	if err == nil && next.Compare(f.first) > 0 {
		s.logged = s.Journal.Chronicled(next)
		s.curator.add(nil)
		return errStartOver
	}
	// The log still has all its rows, so nothing is lost with it.
	return errors.Join(fmt.Errorf("%s is damaged, and is written again", f.key), discard(ctx, s.Store, f))
}

// discard deletes a file, and first the indexes that would speak for another at its key.
func discard(ctx context.Context, store objstore.Store, f file) error {
	indexes, err := list(ctx, store, indexPrefix, parseIndex)
	for _, ix := range indexes {
		if err == nil && ix.last == f.first {
			err = remove(ctx, store, ix.key())
		}
	}
	if err != nil {
		return err
	}
	return remove(ctx, store, f.key)
}

// fail tells the operator of the first in a row of failures, and pauses.
func (s *Scribe) fail(ctx context.Context, err error, wait time.Duration) error {
	s.change(func() {
		if s.problem == nil && ctx.Err() == nil {
			s.Logger.Error("the history cannot be written; messages still flow, and the log stays in the store until it can", "error", err)
		}
		s.problem = err
	})
	return pause.For(ctx, wait)
}

func (s *Scribe) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if change(); s.advanced != nil {
		close(s.advanced)
		s.advanced = nil
	}
}
