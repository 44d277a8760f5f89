package objstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/cespare/xxhash/v2"
)

// directory keeps each object in a file of the same name.
//
// Invariant: a file is complete and flushed before it gets an object's name,
// and never changes afterwards. So no crash and no full disk leaves a torn
// object, and readers need no lock.
//
// A name is visible a moment before it is flushed, and its writer may die in
// between. Get, List and a refused Create therefore flush the folder too:
// nobody learns of an object that a power cut could still take back.
type directory struct {
	root    *os.Root
	folders folderFlusher
	swapMu  sync.Mutex // spares swaps of one process from revoking each other
}

func openDirectory(dir string, create bool) (*directory, error) {
	if !create {
		root, err := os.OpenRoot(dir)
		if err != nil {
			return nil, fmt.Errorf("no store can be read in directory %q: %w", dir, fileError(err))
		}
		return &directory{root: root, folders: folderFlusher{root: root}}, nil
	}
	root, err := makeRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot keep a store in directory %q: %w", dir, fileError(err))
	}
	d := &directory{root: root, folders: folderFlusher{root: root}}
	d.sweepStaging()
	return d, nil
}

func makeRoot(dir string) (*os.Root, error) {
	if err := makeFlushed(filepath.Clean(dir)); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	if err := root.MkdirAll(stagingFolder, folderMode); err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return root, nil
}

func (d *directory) Get(_ context.Context, key string) ([]byte, string, error) {
	data, err := d.readAll(key)
	if err == nil {
		err = d.folders.flush(path.Dir(key))
	}
	if err != nil {
		return nil, "", fileError(err)
	}
	return data, contentVersion(data), nil
}

func (d *directory) readAll(key string) ([]byte, error) {
	file, size, err := d.open(key)
	if err != nil {
		return nil, err
	}
	defer closeReader(file)
	data := make([]byte, size)
	_, err = io.ReadFull(file, data)
	return data, err
}

func (d *directory) GetRange(_ context.Context, key string, offset, length int64) ([]byte, error) {
	file, size, err := d.open(key)
	if err != nil {
		return nil, fileError(err)
	}
	defer closeReader(file)
	if offset+length > size {
		return nil, ErrShort
	}
	data := make([]byte, length)
	if _, err := file.ReadAt(data, offset); err != nil {
		return nil, err
	}
	return data, nil
}

func (d *directory) open(key string) (file *os.File, size int64, err error) {
	file, err = d.root.Open(key)
	if isMissing(err) {
		return nil, 0, ErrNotFound
	} else if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = ErrNotFound
	}
	if err != nil {
		closeReader(file)
		return nil, 0, err
	}
	return file, info.Size(), nil
}

// Delete also removes the folders that it empties and abandoned staging files.
func (d *directory) Delete(ctx context.Context, keys ...string) error {
	d.sweepStaging()
	touched := map[string]bool{}
	for _, key := range keys {
		if err := ctx.Err(); err != nil {
			return err
		}
		info, err := d.root.Lstat(key)
		if err == nil && !info.IsDir() {
			err = d.root.Remove(key)
		}
		if err != nil && !isMissing(err) {
			return fileError(err)
		}
		touched[path.Dir(key)] = true
	}
	for folder := range touched {
		for folder != "." && d.removeIfEmpty(folder) {
			folder = path.Dir(folder)
		}
		if err := d.folders.flush(folder); err != nil {
			return fileError(err)
		}
	}
	return nil
}

func (d *directory) removeIfEmpty(folder string) bool {
	info, err := d.root.Lstat(folder)
	return isMissing(err) || err == nil && info.IsDir() && d.root.Remove(folder) == nil
}

func (d *directory) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		if _, err := d.walk(ctx, path.Clean(prefix), yield); err != nil {
			yield(Object{}, fileError(err))
		}
	}
}

func (d *directory) walk(ctx context.Context, folder string, yield func(Object, error) bool) (more bool, err error) {
	entries, err := fs.ReadDir(d.root.FS(), folder)
	if isMissing(err) {
		return true, nil
	}
	if err := errors.Join(err, d.folders.flush(folder)); err != nil {
		return false, err
	}
	for _, entry := range entries {
		key := path.Join(folder, entry.Name())
		if strings.HasPrefix(entry.Name(), ".") || key == "lost+found" {
			continue
		}
		info, err := d.root.Stat(key)
		switch {
		case ctx.Err() != nil:
			return false, ctx.Err()
		case isMissing(err): // deleted meanwhile
		case err != nil:
			return false, err
		case info.IsDir():
			if more, err := d.walk(ctx, key, yield); !more {
				return false, err
			}
		case !yield(Object{key, info.Size()}, nil):
			return false, nil
		}
	}
	return true, nil
}

// contentVersion stands in for an ETag. Inode numbers and times repeat too
// easily, and a copy of the directory would change them.
func contentVersion(data []byte) string {
	return strconv.FormatUint(xxhash.Sum64(data), 16)
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func fileError(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w: %w; this user must be able to read, write and make hard links in the store's directory", ErrDenied, err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("%w: %w; free some space on the disk that holds the store", ErrFull, err)
	case errors.Is(err, syscall.EFBIG):
		return fmt.Errorf("%w: %w; raise the limit on file sizes", ErrTooLarge, err)
	}
	return err
}

// closeReader closes something that was only read, where an error tells nothing.
func closeReader(reader io.Closer) { _ = reader.Close() }
