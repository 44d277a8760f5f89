package objstore

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestFrozenOrKilledProcessBlocksNobody(t *testing.T) {
	const dirVariable = "OBJSTORE_TEST_CHILD_DIR"
	if dir := os.Getenv(dirVariable); dir != "" {
		for store := open(t, "file://"+dir); ; fmt.Println("confirmed") {
			must(t, increment(t.Context(), store))
		}
	}
	dir := t.TempDir()
	store := open(t, "file://"+dir)
	create(t, store, "counter", "0")
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), dirVariable+"="+dir)
	output, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())

	confirmed := 0
	lines := bufio.NewScanner(output)
	for range 40 {
		if !lines.Scan() || lines.Text() != "confirmed" {
			t.Fatalf("the child said %q", lines.Text())
		}
		must(t, increment(t.Context(), store))
		must(t, child.Process.Signal(syscall.SIGSTOP))
		must(t, increment(t.Context(), store))
		must(t, child.Process.Signal(syscall.SIGCONT))
		confirmed += 3
	}
	must(t, child.Process.Kill())
	for lines.Scan() {
		confirmed++
	}
	wantMessage(t, child.Wait(), "killed")

	must(t, increment(t.Context(), store))
	confirmed++
	data, _, err := store.Get(t.Context(), "counter")
	must(t, err)
	// The child may have died between a swap and saying so.
	if n, _ := strconv.Atoi(string(data)); n != confirmed && n != confirmed+1 {
		t.Errorf("the counter is %s after %d confirmed swaps", data, confirmed)
	}
}

func TestFullDisk(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=256k"); err != nil {
		t.Skip("cannot mount a small tmpfs:", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	wantFailedWritesHarmless(t, dir, syscall.ENOSPC)
}

// A limit on file size cuts a write short as a full disk does, and needs no privilege.
func TestFileSizeLimit(t *testing.T) {
	const dirVariable = "OBJSTORE_TEST_LIMITED_DIR"
	if dir := os.Getenv(dirVariable); dir != "" {
		must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 256 << 10, Max: 256 << 10}))
		wantFailedWritesHarmless(t, dir, syscall.EFBIG)
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), dirVariable+"="+t.TempDir())
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func wantFailedWritesHarmless(t *testing.T, dir string, cause error) {
	t.Helper()
	store := open(t, "file://"+dir)
	kept, tooLarge := strings.Repeat("x", 100<<10), make([]byte, 300<<10)
	version := create(t, store, "head", kept)
	_, err := store.Create(t.Context(), "log/0", tooLarge)
	wantError(t, err, cause)
	_, err = store.Swap(t.Context(), "head", tooLarge, version)
	wantError(t, err, cause)
	wantObject(t, store, "head", kept)
	wantFiles(t, dir, "head")
	create(t, store, "log/0", kept)
}

func TestLinkOutOfTheDirectoryIsNotFollowed(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	must(t, os.Symlink(outside, filepath.Join(dir, "log")))
	_, err := open(t, "file://"+dir).Create(t.Context(), "log/0", nil)
	wantMessage(t, err, "escapes")
	wantFiles(t, outside)
}
