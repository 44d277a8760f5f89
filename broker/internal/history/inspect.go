package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/objstore"
)

// Report is what the history has in a store.
type Report struct {
	Files          int
	Rows, Bytes    int64
	Oldest, Newest time.Time // the starts of the first and last file
	Damage         []Damage
}

// Damage is an object of the history that cannot be read whole.
type Damage struct {
	*DamageError
	// Cost is what is lost with it, or empty if it can be made again.
	Cost string
	file file
}

// Inspect reads and verifies every file and index, and writes nothing.
func Inspect(ctx context.Context, store objstore.Store) (*Report, error) {
	s, err := listShelf(ctx, store)
	if err != nil {
		return nil, err
	}
	rows, damage := make([]int64, len(s.files)), make([]Damage, len(s.files)+len(s.indexes))
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(4)
	note := func(d *Damage, err error) error {
		if found, is := errors.AsType[*DamageError](err); is || errors.Is(err, objstore.ErrNotFound) { // a live owner has deleted it
			d.DamageError = found
			return nil
		}
		return err
	}
	for i, f := range s.files {
		checks.Go(func() (err error) {
			rows[i], err = verify(ctx, store, f)
			damage[i] = Damage{file: f, Cost: fmt.Sprintf("the history of up to a minute from %s; no message in a queue is affected", f.start.Format(time.RFC3339))}
			return note(&damage[i], err)
		})
	}
	for i, ix := range s.indexes {
		checks.Go(func() error {
			_, err := ix.read(ctx, store)
			return note(&damage[len(s.files)+i], err)
		})
	}
	if err := checks.Wait(); err != nil {
		return nil, err
	}
	r := &Report{Files: len(s.files), Bytes: s.bytes()}
	if len(s.files) > 0 {
		r.Oldest, r.Newest = s.files[0].start, s.files[len(s.files)-1].start
	}
	for _, count := range rows {
		r.Rows += count
	}
	for _, d := range damage {
		if d.DamageError != nil {
			r.Damage = append(r.Damage, d)
		}
	}
	return r, nil
}

// verify returns how many rows of a file can be read.
func verify(ctx context.Context, store objstore.Store, f file) (count int64, damage error) {
	t, err := openStored(ctx, store, f)
	if err != nil {
		return 0, err
	}
	_, damage = t.next()
	for group := range t.groups() {
		err := t.guard(func() error {
			rows, err := readGroup[fullRow](t, group, "properties", "key_value", "value")
			count += int64(len(rows))
			return err
		})
		if err != nil && !isDamage(err) {
			return 0, err
		} else if err != nil {
			damage = err
		}
	}
	return count, damage
}

// Repair deletes what a report found damaged, since one such file fails every query of an engine that reads them all.
// The next owner makes a deleted index again.
func Repair(ctx context.Context, store objstore.Store, r *Report) error {
	for _, d := range r.Damage {
		var err error
		if d.file.key == "" {
			err = remove(ctx, store, d.Key)
		} else {
			err = discard(ctx, store, d.file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
