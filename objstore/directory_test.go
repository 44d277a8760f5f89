package objstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

// increment adds one to the number in "counter", however often it loses.
func increment(ctx context.Context, store Store) error {
	for {
		data, version, err := store.Get(ctx, "counter")
		if err != nil {
			return err
		}
		n, err := strconv.Atoi(string(data))
		if err != nil {
			return err
		}
		if _, err = store.Swap(ctx, "counter", []byte(strconv.Itoa(n+1)), version); !errors.Is(err, ErrChanged) {
			return err
		}
	}
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	var got []string
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if name != "." && name != stagingFolder && name != ".swap-lock" {
			got = append(got, name)
		}
		return err
	}))
	if !slices.Equal(got, want) {
		t.Errorf("the directory holds %q, want %q", got, want)
	}
}

// Stores that are opened apart share nothing but the directory, like processes.
func TestDirectoryIsShared(t *testing.T) {
	const writers, rounds = 4, 40
	dir := t.TempDir()
	create(t, open(t, "file://"+dir), "counter", "0")
	var writing sync.WaitGroup
	for writer := range writers {
		store, key := open(t, "file://"+dir), fmt.Sprint("log/epoch/", writer)
		writing.Go(func() {
			for range rounds {
				_, createErr := store.Create(t.Context(), key, nil)
				_, listErr := collect(store.List(t.Context(), ""))
				if err := errors.Join(createErr, listErr, store.Delete(t.Context(), key), increment(t.Context(), store)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writing.Wait()
	wantObject(t, open(t, "file://"+dir), "counter", strconv.Itoa(writers*rounds))
	wantFiles(t, dir, "counter")
}

func TestSwapRevokesAStalledRival(t *testing.T) {
	dir := t.TempDir()
	store := open(t, "file://"+dir)
	version := create(t, store, "head", "1")
	must(t, os.WriteFile(filepath.Join(dir, bidPrefix("head")+"stalled"), []byte("stale"), fileMode))
	_, err := store.Swap(t.Context(), "head", []byte("2"), version)
	must(t, err)
	_, err = store.Swap(t.Context(), "absent", nil, version)
	wantError(t, err, ErrChanged)
	wantFiles(t, dir, "head")
}

func TestAbandonedStagingFilesAreSwept(t *testing.T) {
	dir := t.TempDir()
	store := open(t, "file://"+dir)
	for name, age := range map[string]time.Duration{"dead": time.Hour, "live": 0} {
		file := filepath.Join(dir, stagingFolder, name)
		must(t, os.WriteFile(file, nil, fileMode))
		must(t, os.Chtimes(file, time.Time{}, time.Now().Add(-age)))
	}
	wantKeys(t, store, "")
	must(t, store.Delete(t.Context(), "a"))
	wantFiles(t, dir, stagingFolder+"/live")
}
