package history

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
)

const (
	parallelReads = 48
	maxGaps       = 5
)

// HowToEnable is for whoever asks for a history that is not kept.
const HowToEnable = "start every instance with --history 7d to keep every persistent message and its fate for a week"

// View is the history as it stood at one moment, for one request. It is for one goroutine.
type View struct {
	Status Status
	Time   time.Time
	Behind bool

	store objstore.Store
	ask   func(context.Context, Question) (Answer, error)
	shelf *shelf
	draft file // zero if there is none
	// draftGroups is how many row groups the draft had.
	draftGroups int
	table       *table // the last one opened

	mu    sync.Mutex // guards what the lookups that run at once share
	gaps  []string
	whole struct { // the last index that was read whole
		index
		*postings
	}
}

// Open looks at the history. Ask puts a question to the owner's scribe.
func Open(ctx context.Context, store objstore.Store, ask func(context.Context, Question) (Answer, error)) (*View, error) {
	// The scribe comes first: a draft that is stored after this is known either way.
	a, err := ask(ctx, Question{Settle: true})
	v := &View{Status: a.Status, Time: a.Time, Behind: a.Behind || err != nil, store: store, ask: ask, draftGroups: a.Groups}
	switch {
	case err != nil:
		v.noteGap("the latest events are missing, because the owner cannot be asked: %v", err)
	case a.Status.Waiting != "":
		v.noteGap("the history is not kept yet: %s", a.Status.Waiting)
	case a.Status.KeepSeconds == 0:
		v.noteGap("the history is off; %s", HowToEnable)
	case a.Behind:
		v.noteGap("the latest events are missing, because the history is behind")
	}
	if v.shelf, err = listShelf(ctx, store); err != nil {
		return nil, fmt.Errorf("listing the history: %w", err)
	}
	if draft, ok := parseFile(objstore.Object{Key: a.Draft}); ok {
		at, _ := v.shelf.search(draft.first)
		v.draft, v.shelf.files = draft, append(v.shelf.files[:at], draft)
	}
	return v, nil
}

// IsOff reports whether no history is kept, and there is none from earlier.
func (v *View) IsOff() bool { return v.Status.KeepSeconds == 0 && !v.Behind && len(v.shelf.files) == 0 }

// Gaps says why what has been read may be incomplete.
func (v *View) Gaps() []string { return slices.Clone(v.gaps) }

func (v *View) noteGap(format string, args ...any) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if gap := fmt.Sprintf(format, args...); len(v.gaps) < maxGaps && !slices.Contains(v.gaps, gap) {
		v.gaps = append(v.gaps, gap)
	}
}

// tolerate lets a file that is damaged, or has been deleted meanwhile, cost only itself.
func (v *View) tolerate(f file, err error) error {
	switch {
	case isDamage(err):
		v.noteGap("the events from about %s are missing: %v", f.start.Format(time.RFC3339), err)
	case errors.Is(err, objstore.ErrNotFound) && f.key != v.draft.key:
	case errors.Is(err, objstore.ErrNotFound):
		return errors.New("the owner has changed while the history was read; try again")
	default:
		return err
	}
	return nil
}

// open returns a stored file's table.
func (v *View) open(ctx context.Context, f file) (*table, error) {
	if f.key != v.draft.key {
		return openStored(ctx, v.store, f)
	}
	data, err := get(ctx, v.store, f.key) // it has been stored since, with a size that is not known
	if err != nil {
		return nil, err
	}
	return openBytes(f.key, data)
}

// read returns the rows of a group, or none if it is damaged.
func (v *View) read(ctx context.Context, at place, withBodies bool) ([]row, error) {
	i, found := v.shelf.search(at.File)
	if !found {
		return nil, nil
	}
	f := v.shelf.files[i]
	rows, err := v.readFrom(ctx, f, at.Group, withBodies)
	return rows, v.tolerate(f, err)
}

func (v *View) readFrom(ctx context.Context, f file, group int, withBodies bool) ([]row, error) {
	if v.table != nil && v.table.key == f.key {
		return v.table.read(group, withBodies)
	}
	if f.key == v.draft.key {
		if a, err := v.ask(ctx, Question{Draft: f.key, Group: group}); err != nil {
			return nil, err
		} else if a.Group != nil {
			t, err := openBytes(f.key, a.Group)
			if err != nil {
				return nil, err
			}
			return t.read(0, withBodies)
		}
	}
	t, err := v.open(ctx, f)
	if err != nil {
		return nil, err
	}
	v.table = t
	return t.read(group, withBodies)
}

// source finds keys in the files from one position up to another.
type source struct {
	first, last state.Position
	find        func(ctx context.Context, keys []uint64) ([]hit, error)
}

// sources covers every file once, in order.
func (v *View) sources() (sources []source) {
	for _, ix := range v.shelf.indexes {
		sources = append(sources, source{ix.first, ix.last, func(ctx context.Context, keys []uint64) ([]hit, error) { return v.findByIndex(ctx, ix, keys) }})
	}
	for _, f := range v.shelf.unindexed() {
		if f.key != v.draft.key {
			sources = append(sources, source{f.first, f.first, func(ctx context.Context, keys []uint64) ([]hit, error) { return v.findByScan(ctx, f, keys) }})
		}
	}
	if v.draft.key != "" {
		sources = append(sources, source{v.draft.first, v.draft.first, v.findInDraft})
	}
	slices.SortStableFunc(sources, func(a, b source) int { return a.first.Compare(b.first) })
	return sources
}

func (v *View) findInDraft(ctx context.Context, keys []uint64) ([]hit, error) {
	a, err := v.ask(ctx, Question{Draft: v.draft.key, Keys: keys})
	if err != nil || a.Draft == v.draft.key {
		return a.Hits, err
	}
	return v.findAfresh(ctx, v.draft.first, v.draft.first, keys)
}

func (v *View) findByScan(ctx context.Context, f file, keys []uint64) ([]hit, error) {
	p, err := scanKeys(ctx, v.store, f)
	return p.find(keys), v.tolerate(f, err)
}

func (v *View) findByIndex(ctx context.Context, ix index, keys []uint64) ([]hit, error) {
	hits, err := v.lookUp(ctx, ix, keys)
	if isDamage(err) || errors.Is(err, objstore.ErrNotFound) {
		hits, err = v.findAfresh(ctx, ix.first, ix.last, keys)
	}
	// An earlier owner's file may lie where the draft starts, with other groups.
	return slices.DeleteFunc(hits, func(h hit) bool { return v.draft.key != "" && h.File.Compare(v.draft.first) >= 0 }), err
}

// findAfresh is for files whose index has been merged into another meanwhile, or is damaged.
func (v *View) findAfresh(ctx context.Context, first, last state.Position, keys []uint64) ([]hit, error) {
	now, err := listShelf(ctx, v.store)
	if err != nil {
		return nil, err
	}
	for _, ix := range now.indexes {
		if ix.first.Compare(first) <= 0 && ix.last.Compare(last) >= 0 {
			if hits, err := v.lookUp(ctx, ix, keys); err == nil {
				return hits, nil
			}
		}
	}
	files := now.covered(first, last)
	if len(files) == 0 && first == v.draft.first {
		return nil, v.tolerate(v.draft, objstore.ErrNotFound)
	}
	return gather(ctx, files, 4, func(ctx context.Context, f file) ([]hit, error) { return v.findByScan(ctx, f, keys) })
}

func (v *View) lookUp(ctx context.Context, ix index, keys []uint64) ([]hit, error) {
	if windows := ix.windows(keys); windows != nil {
		p, err := ix.probe(ctx, v.store, windows)
		if !errors.Is(err, errOutside) {
			return p.find(keys), err
		}
	}
	if ix.size > wholeIndex { // one at a time, to bound the memory
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.whole.index == ix {
			return v.whole.find(keys), nil
		}
	}
	p, err := ix.read(ctx, v.store)
	if err != nil {
		return nil, err
	}
	if ix.size > wholeIndex {
		v.whole.index, v.whole.postings = ix, p
	}
	return p.find(keys), nil
}

func gather[T any](ctx context.Context, from []T, atOnce int, find func(context.Context, T) ([]hit, error)) ([]hit, error) {
	finds, ctx := errgroup.WithContext(ctx)
	finds.SetLimit(atOnce)
	hits := make([][]hit, len(from))
	for i := range from {
		finds.Go(func() (err error) {
			hits[i], err = find(ctx, from[i])
			return err
		})
	}
	err := finds.Wait()
	return slices.Concat(hits...), err
}

// placesOf returns, in order, the groups from a file on that may have a row with one of some ids.
func (v *View) placesOf(ctx context.Context, from state.Position, ids ...string) ([]place, error) {
	var keys []uint64
	for _, id := range ids {
		keys = append(keys, arrivalKey(id), mentionKey(id))
	}
	slices.Sort(keys)
	sources := slices.DeleteFunc(v.sources(), func(s source) bool { return s.last.Compare(from) < 0 })
	hits, err := gather(ctx, sources, parallelReads, func(ctx context.Context, s source) ([]hit, error) { return s.find(ctx, keys) })
	return distinctPlaces(hits), err
}

func distinctPlaces(hits []hit) []place {
	places := make([]place, len(hits))
	for i, h := range hits {
		places[i] = h.place
	}
	slices.SortFunc(places, place.compare)
	return slices.Compact(places)
}

// arrivals visits, in the order of the log, the rows that brought in the messages with some ids, none after a file.
// It searches backwards from there, and stops when it has a hit for each, which is mostly at once.
func (v *View) arrivals(ctx context.Context, ids []string, before state.Position, withBodies bool, visit func(*row) error) error {
	wanted := make(map[string]bool, len(ids))
	for _, id := range ids {
		wanted[id] = true
	}
	// A hit may be for another id with the same key. The few that this misleads get a search of everything.
	for _, thorough := range []bool{false, true} {
		missing := make(map[uint64]bool, len(wanted))
		for id := range wanted {
			missing[arrivalKey(id)] = true
		}
		places, err := v.placesBefore(ctx, missing, before, thorough)
		for n := 0; n < len(places) && err == nil; n++ {
			var rows []row
			rows, err = v.read(ctx, places[n], withBodies)
			for i := 0; i < len(rows) && err == nil; i++ {
				if r := &rows[i]; r.isArrival() && wanted[r.MessageID] {
					delete(wanted, r.MessageID)
					err = visit(r)
				}
			}
		}
		if err != nil {
			return err
		}
		maps.DeleteFunc(wanted, func(id string, _ bool) bool { return missing[arrivalKey(id)] })
	}
	return nil
}

// placesBefore returns the groups that have the missing keys. Unless it is thorough, a key that is found is no longer missing.
func (v *View) placesBefore(ctx context.Context, missing map[uint64]bool, before state.Position, thorough bool) ([]place, error) {
	var hits []hit
	for _, s := range slices.Backward(v.sources()) {
		if len(missing) == 0 || s.first.Compare(before) > 0 {
			continue
		}
		found, err := s.find(ctx, slices.Sorted(maps.Keys(missing)))
		if err != nil {
			return nil, err
		}
		for _, h := range found {
			if h.File.Compare(before) > 0 {
				continue
			}
			if hits = append(hits, h); !thorough {
				delete(missing, h.Key)
			}
		}
	}
	return distinctPlaces(hits), nil
}
