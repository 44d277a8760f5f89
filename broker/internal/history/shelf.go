package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/objstore"
)

const (
	eventsPrefix = "history/events/"
	indexPrefix  = "history/index/"

	// fileSpan is the time from a file's first row within which all its rows lie.
	fileSpan = time.Minute

	requestTimeout = 2 * time.Minute
	readAttempts   = 4
)

func formatPosition(p state.Position) string {
	return fmt.Sprintf("%06d-%012d-%d", p.Epoch, p.Segment, p.Row)
}

func parsePosition(text string) (p state.Position, ok bool) {
	_, err := fmt.Sscanf(text, "%d-%d-%d", &p.Epoch, &p.Segment, &p.Row)
	return p, err == nil && formatPosition(p) == text
}

// file is a file of rows, as far as its key tells.
type file struct {
	key   string
	size  int64
	first state.Position
	start time.Time // of its first row, to the second
}

func newFile(first state.Position, start time.Time) file {
	start = start.UTC().Truncate(time.Second)
	key := eventsPrefix + "date=" + start.Format(time.DateOnly) + "/" + formatPosition(first) + start.Format("-150405") + ".parquet"
	return file{key: key, first: first, start: start}
}

func parseFile(o objstore.Object) (file, bool) {
	day, name, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(o.Key, eventsPrefix+"date="), ".parquet"), "/")
	cut := max(0, strings.LastIndexByte(name, '-'))
	first, _ := parsePosition(name[:cut])
	start, _ := time.Parse(time.DateOnly+"-150405", day+name[cut:])
	f := newFile(first, start)
	f.size = o.Size
	return f, f.key == o.Key
}

// end is a time after all of the file's rows.
func (f file) end() time.Time { return f.start.Add(fileSpan + time.Second) }

// shelf is the history's objects, each kind in the order of the log.
type shelf struct {
	files   []file
	indexes []index
	// redundant are the indexes that a merged one has taken in, or whose files are gone.
	redundant []index
	damaged   []string // the keys of files that no index can be made of
}

func listShelf(ctx context.Context, store objstore.Store) (*shelf, error) {
	s := new(shelf)
	lists, ctx := errgroup.WithContext(ctx)
	lists.Go(func() (err error) { s.files, err = list(ctx, store, eventsPrefix, parseFile); return err })
	lists.Go(func() (err error) { s.indexes, err = list(ctx, store, indexPrefix, parseIndex); return err })
	err := lists.Wait()
	s.sort()
	return s, err
}

func list[T any](ctx context.Context, store objstore.Store, prefix string, parse func(objstore.Object) (T, bool)) (all []T, err error) {
	err = insist(ctx, func(ctx context.Context) error {
		all = nil
		for o, err := range store.List(ctx, prefix) {
			if err != nil {
				return err
			}
			if parsed, ours := parse(o); ours {
				all = append(all, parsed)
			}
		}
		return nil
	})
	return all, err
}

func (s *shelf) sort() {
	slices.SortFunc(s.files, func(a, b file) int { return a.first.Compare(b.first) })
	s.files = slices.CompactFunc(s.files, func(a, b file) bool { return a.key == b.key })
	slices.SortFunc(s.indexes, func(a, b index) int {
		return cmp.Or(a.first.Compare(b.first), b.last.Compare(a.last), a.entries-b.entries)
	})
	var kept []index
	for _, ix := range slices.Compact(s.indexes) {
		if n := len(kept); n > 0 && ix.last.Compare(kept[n-1].last) <= 0 || len(s.covered(ix.first, ix.last)) == 0 {
			s.redundant = append(s.redundant, ix)
		} else {
			kept = append(kept, ix)
		}
	}
	s.indexes = kept
}

// covered returns the files that start from one position up to another.
func (s *shelf) covered(first, last state.Position) []file {
	from, _ := s.search(first)
	to, found := s.search(last)
	if found {
		to++
	}
	return s.files[from:max(from, to)]
}

func (s *shelf) search(first state.Position) (int, bool) {
	return slices.BinarySearchFunc(s.files, first, func(f file, p state.Position) int { return f.first.Compare(p) })
}

// unindexed returns the files that no index covers.
func (s *shelf) unindexed() (files []file) {
	indexes := s.indexes
	for _, f := range s.files {
		for len(indexes) > 0 && indexes[0].last.Compare(f.first) < 0 {
			indexes = indexes[1:]
		}
		if len(indexes) == 0 || f.first.Compare(indexes[0].first) < 0 {
			files = append(files, f)
		}
	}
	return files
}

func (s *shelf) bytes() (sum int64) {
	for _, f := range s.files {
		sum += f.size
	}
	for _, ix := range slices.Concat(s.indexes, s.redundant) {
		sum += ix.size
	}
	return sum
}

// insist makes a few attempts at a request, until the answer is about the object rather than the store.
func insist(ctx context.Context, request func(context.Context) error) error {
	for attempt := 1; ; attempt++ {
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		err := request(limited)
		cancel()
		definite := err == nil || errors.Is(err, objstore.ErrNotFound) || errors.Is(err, objstore.ErrShort) || errors.Is(err, objstore.ErrExists) ||
			errors.Is(err, objstore.ErrTooLarge)
		if definite || attempt == readAttempts || pause.For(ctx, 10*time.Millisecond<<attempt) != nil {
			return err
		}
	}
}

func getRange(ctx context.Context, store objstore.Store, key string, offset, length int64) (data []byte, err error) {
	if length > 0 {
		err = insist(ctx, func(ctx context.Context) (err error) {
			data, err = store.GetRange(ctx, key, offset, length)
			return err
		})
	}
	return data, err
}

func get(ctx context.Context, store objstore.Store, key string) (data []byte, err error) {
	err = insist(ctx, func(ctx context.Context) (err error) {
		data, _, err = store.Get(ctx, key)
		return err
	})
	return data, err
}

func create(ctx context.Context, store objstore.Store, key string, data []byte) error {
	return insist(ctx, func(ctx context.Context) error {
		_, err := store.Create(ctx, key, data)
		return err
	})
}

func remove(ctx context.Context, store objstore.Store, keys ...string) error {
	const atOnce = 1000
	for some := range slices.Chunk(keys, atOnce) {
		if err := insist(ctx, func(ctx context.Context) error { return store.Delete(ctx, some...) }); err != nil {
			return err
		}
	}
	return nil
}
