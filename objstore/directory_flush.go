package objstore

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"sync"
)

const (
	// Windows has no documented way to flush a folder.
	canFlushFolders = runtime.GOOS != "windows"

	maxAnchored = 32
)

// folderFlusher makes the names in a folder survive a power cut. That takes a
// flush of every folder above it as well, but only the first time.
type folderFlusher struct {
	root *os.Root

	mu       sync.Mutex
	anchored map[string]anchoredFolder
}

// anchoredFolder is a folder whose own name is known to be flushed. Another
// process may remove it and make a new one; holding it open keeps the new one
// from reusing its inode and so passing for it.
type anchoredFolder struct {
	file *os.File
	info fs.FileInfo
}

func (f *folderFlusher) flush(folder string) error {
	if !canFlushFolders {
		return nil
	}
	file, err := f.root.Open(folder)
	if isMissing(err) {
		return nil // its objects have been deleted since
	} else if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil {
		err = file.Sync()
	}
	if err != nil || folder == "." || f.isAnchored(folder, info) {
		return errors.Join(err, file.Close())
	}
	if err := f.flush(path.Dir(folder)); err != nil {
		return errors.Join(err, file.Close())
	}
	f.anchor(folder, anchoredFolder{file, info})
	return nil
}

func (f *folderFlusher) isAnchored(folder string, info fs.FileInfo) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	known, ok := f.anchored[folder]
	return ok && os.SameFile(known.info, info)
}

func (f *folderFlusher) anchor(folder string, opened anchoredFolder) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, replaced := f.anchored[folder]; replaced || f.anchored == nil || len(f.anchored) == maxAnchored {
		for _, old := range f.anchored {
			closeReader(old.file)
		}
		f.anchored = map[string]anchoredFolder{}
	}
	f.anchored[folder] = opened
}

// makeFlushed is os.MkdirAll with the new names flushed.
func makeFlushed(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeFlushed(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, folderMode); err != nil || !canFlushFolders {
		return err
	}
	file, err := os.Open(parent)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
