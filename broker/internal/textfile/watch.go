package textfile

import (
	"maps"
	"os"
	"slices"
)

// Watch tells which files have changed since they were read. It looks at what a path leads to,
// so it sees a file edited in place, one renamed over it, and the swapped link of a mounted secret.
// The zero value watches nothing.
type Watch struct{ read, polled versions }

// versions has nil for a path that leads to no regular file.
type versions map[string]os.FileInfo

func versionOf(path string) os.FileInfo {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		return info
	}
	return nil
}

func sameVersion(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}

func (w *Watch) look() versions {
	now := versions{}
	for path := range w.read {
		now[path] = versionOf(path)
	}
	return now
}

// Reading comes before the files are read, so that a change made meanwhile is noticed.
func (w *Watch) Reading() { w.read = w.look() }

// Set replaces the paths. It passes over empty ones.
func (w *Watch) Set(paths ...string) {
	read := versions{}
	for _, path := range paths {
		if version, known := w.read[path]; known {
			read[path] = version
		} else if path != "" {
			read[path] = versionOf(path)
		}
	}
	w.read = read
}

// Paths returns what is watched, in order.
func (w *Watch) Paths() []string { return slices.Sorted(maps.Keys(w.read)) }

// Poll returns the changed files once all are as at the poll before, since one that is being written may read as a shorter whole.
func (w *Watch) Poll() (changed []string) {
	before := w.polled
	if w.polled = w.look(); !maps.EqualFunc(before, w.polled, sameVersion) {
		return nil
	}
	return slices.DeleteFunc(w.Paths(), func(path string) bool { return sameVersion(w.read[path], w.polled[path]) })
}
