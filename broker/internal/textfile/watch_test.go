package textfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestWatchReportsAChangeOnceItHasSettled(t *testing.T) {
	folder := t.TempDir()
	path, then := filepath.Join(folder, "users"), time.Now().Add(-time.Hour)
	write := func(name, text string) error {
		return errors.Join(os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600), os.Chtimes(filepath.Join(folder, name), then, then))
	}
	link := func(name string) error {
		return errors.Join(os.Symlink(name, path+".new"), os.Rename(path+".new", path))
	}
	var w Watch
	w.Set(path, "")
	for _, step := range []struct {
		name   string
		change func() error
	}{
		{"made", func() error { return errors.Join(write("first", "a=1"), link("first")) }},
		{"edited", func() error { return write("first", "a=12") }},
		{"swapped for one of the same size and time", func() error { return errors.Join(write("second", "a=34"), link("second")) }},
		{"removed", func() error { return os.Remove(path) }},
	} {
		if changed := append(w.Poll(), w.Poll()...); len(changed) > 0 {
			t.Errorf("before it was %s: %v", step.name, changed)
		}
		if err := step.change(); err != nil {
			t.Fatal(err)
		}
		if early, settled := w.Poll(), w.Poll(); len(early) > 0 || len(settled) != 1 {
			t.Errorf("%s: first %v, then %v", step.name, early, settled)
		}
		w.Reading()
	}
}
