package objstore

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	mathrand "math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/weirmq/weirmq/internal/pause"
)

const (
	// stagingFolder holds files that have no object's name yet.
	stagingFolder = ".staging"

	// abandonedAfter is the age at which a staged file counts as left by a
	// dead process. If its writer was only stalled, that one write fails.
	abandonedAfter = 10 * time.Minute

	// linkAttempts bounds the race with deletes that remove an empty folder.
	linkAttempts = 100

	folderMode = 0o700
	fileMode   = 0o600
)

var errRevoked = errors.New("another process is swapping the same key")

// Create costs two flushes, the file's and its folder's. One would not do: a
// power cut could then keep the name and lose the bytes.
func (d *directory) Create(_ context.Context, key string, data []byte) (string, error) {
	staged, err := d.stage(data)
	if err != nil {
		return "", fileError(err)
	}
	err = d.link(staged, key)
	d.discard(staged)
	if err != nil && !errors.Is(err, ErrExists) {
		return "", fileError(err)
	}
	if err := d.folders.flush(path.Dir(key)); err != nil {
		return "", err // the name may stand, so this is no definite answer
	}
	if err != nil {
		return "", err
	}
	return contentVersion(data), nil
}

// link names a staged file. Unlike a rename, it fails if the name is taken.
func (d *directory) link(staged, key string) (err error) {
	for range linkAttempts {
		err = d.root.Link(staged, key)
		if errors.Is(err, fs.ErrExist) {
			return ErrExists
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		// MkdirAll gives the last two errors when it races with a delete.
		err := d.root.MkdirAll(path.Dir(key), folderMode)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return err
}

func (d *directory) Swap(ctx context.Context, key string, data []byte, version string) (string, error) {
	staged, err := d.stage(data)
	if err != nil {
		return "", fileError(err)
	}
	defer d.discard(staged)

	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for {
		if err = d.trySwap(ctx, staged, key, version); !errors.Is(err, errRevoked) {
			break
		}
		if err = pause.For(ctx, mathrand.N(2*time.Millisecond)+1); err != nil {
			break
		}
	}
	if err != nil {
		return "", fileError(err)
	}
	if err := d.folders.flush(path.Dir(key)); err != nil {
		return "", err
	}
	return contentVersion(data), nil
}

// trySwap takes no lock that a frozen process could keep. Instead it
//
//  1. links the staged file as a bid on the key,
//  2. removes every other bid on that key,
//  3. compares the version, and
//  4. renames its bid to the key, which fails if a rival removed it.
//
// Of two swaps that overlap, the later to bid sees the other's bid. Either
// it removes that bid in time, or it is too late and reads the new version.
func (d *directory) trySwap(ctx context.Context, staged, key, version string) error {
	d.swapMu.Lock()
	defer d.swapMu.Unlock()
	if runtime.GOOS == "windows" {
		// Windows removes by handle, so a removal that races with step 4
		// could follow the bid to its new name. There swaps take turns.
		lock := flock.New(filepath.Join(d.root.Name(), ".swap-lock"))
		if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
			return err
		}
		defer func() { _ = lock.Unlock() }()
	}

	bid := bidPrefix(key) + rand.Text()
	if err := d.root.Link(staged, bid); err != nil {
		return err
	}
	defer d.discard(bid)
	if err := d.revokeRivals(key, bid); err != nil {
		return err
	}
	current, err := d.readAll(key)
	if errors.Is(err, ErrNotFound) || err == nil && contentVersion(current) != version {
		return ErrChanged
	} else if err != nil {
		return err
	}
	if err = d.root.Rename(bid, key); errors.Is(err, fs.ErrNotExist) {
		return errRevoked
	}
	return err
}

// bidPrefix must stay the same in every release, since they may share a directory.
func bidPrefix(key string) string {
	return stagingFolder + "/claim-" + contentVersion([]byte(key)) + "-"
}

func (d *directory) revokeRivals(key, ownBid string) error {
	names, err := d.stagedNames()
	if err != nil {
		return err
	}
	for _, name := range names {
		if name != ownBid && strings.HasPrefix(name, bidPrefix(key)) {
			if err := d.root.Remove(name); err != nil && !isMissing(err) {
				return err
			}
		}
	}
	return nil
}

// stage writes data to a new flushed file and returns its name.
func (d *directory) stage(data []byte) (string, error) {
	name := stagingFolder + "/" + rand.Text()
	file, err := d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return "", err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		d.discard(name)
		return "", err
	}
	return name, nil
}

// discard removes a staged file, or leaves it to sweepStaging.
func (d *directory) discard(name string) { _ = d.root.Remove(name) }

func (d *directory) stagedNames() ([]string, error) {
	folder, err := d.root.Open(stagingFolder)
	if err != nil {
		return nil, err
	}
	defer closeReader(folder)
	names, err := folder.Readdirnames(0)
	for i, name := range names {
		names[i] = stagingFolder + "/" + name
	}
	return names, err
}

// sweepStaging removes what killed processes left. What it misses, the next sweep gets.
func (d *directory) sweepStaging() {
	names, _ := d.stagedNames()
	for _, name := range names {
		if info, err := d.root.Lstat(name); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			d.discard(name)
		}
	}
}
