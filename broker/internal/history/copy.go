package history

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
)

// Copied is how far Copy is.
type Copied struct {
	// Files and Bytes are what the target has, of Total bytes. Written is what it lacked.
	Files                 int
	Bytes, Total, Written int64
}

// Copy gives a backup the files that start before a position, and takes from it those that the source has since deleted.
// Files never change, so each is copied once. The indexes stay behind: whoever serves the backup makes them again.
func Copy(ctx context.Context, from, to objstore.Store, before state.Position, tell func(Copied)) (c Copied, err error) {
	held, err := list(ctx, to, eventsPrefix, parseFile)
	if err != nil {
		return c, err
	}
	files, err := list(ctx, from, eventsPrefix, parseFile)
	if err != nil {
		return c, err
	}
	surplus := map[file]bool{}
	for _, f := range held {
		if f.first.Compare(before) < 0 {
			surplus[f] = true
		}
	}
	var lacking []file
	for _, f := range files {
		switch {
		case f.first.Compare(before) >= 0:
			continue
		case surplus[f]:
			delete(surplus, f)
			c.Files, c.Bytes = c.Files+1, c.Bytes+f.size
		default:
			lacking = append(lacking, f)
		}
		c.Total += f.size
	}
	var keys []string
	for f := range surplus {
		keys = append(keys, f.key)
	}
	if err := remove(ctx, to, keys...); err != nil {
		return c, err
	}
	for _, f := range lacking {
		tell(c)
		if err := copyFile(ctx, from, to, f); errors.Is(err, objstore.ErrNotFound) { // it has reached its age
			c.Total -= f.size
			continue
		} else if err != nil {
			return c, fmt.Errorf("%s: %w", f.key, err)
		}
		c.Files, c.Bytes, c.Written = c.Files+1, c.Bytes+f.size, c.Written+f.size
	}
	return c, nil
}

func copyFile(ctx context.Context, from, to objstore.Store, f file) error {
	data := make([]byte, f.size)
	reads, reading := errgroup.WithContext(ctx)
	for at := int64(0); at < f.size; at += journal.BackupRange {
		reads.Go(func() error {
			some, err := getRange(reading, from, f.key, at, min(journal.BackupRange, f.size-at))
			copy(data[at:], some)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	if err := create(ctx, to, f.key, data); !errors.Is(err, objstore.ErrExists) {
		return err
	}
	return nil
}
