package broker

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestInspectAndRepairMakeNoStore(t *testing.T) {
	folder := t.TempDir()
	missing := Options{StoreURL: "file://" + filepath.Join(folder, "mistyped")}
	_, emptyErr := Inspect(t.Context(), Options{StoreURL: "file://" + folder})
	_, missingErr := Inspect(t.Context(), missing)
	repairErr := Repair(t.Context(), missing, func(*Inspection) bool { return true })
	if emptyErr == nil || missingErr == nil || repairErr == nil {
		t.Errorf("got %v, %v and %v, want three refusals", emptyErr, missingErr, repairErr)
	}
	if made, err := os.ReadDir(folder); err != nil || len(made) > 0 {
		t.Errorf("the folder has %v: %v", made, err)
	}
}

func TestADamagedBlockStopsOnlyItsDestination(t *testing.T) {
	folder, body := t.TempDir(), make([]byte, 4096)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // so that compression leaves it as it is
	options := Options{StoreURL: "file://" + folder}
	first, _ := mustStart(t, options)
	c := connect(t, first)
	contains(t, c.ask("SEND\ndestination:hurt\npersistent:true\nreceipt:1\ncontent-length:4096\n\n"+string(body)), "RECEIPT")
	contains(t, c.ask("SEND\ndestination:whole\npersistent:true\nreceipt:2\n\nintact"), "RECEIPT")
	c.Close()
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	key := flipInside(t, folder, body[2000:2032])

	b, log := mustStart(t, options)
	c = connect(t, b)
	contains(t, c.ask("SUBSCRIBE\ndestination:hurt\nid:1\nreceipt:1\n\n"), "RECEIPT")
	eventually(t, "the damaged object's name in the log", func() bool { return strings.Contains(log.String(), key) })
	contains(t, c.ask("SUBSCRIBE\ndestination:whole\nid:2\n\n"), "MESSAGE", "intact")
	contains(t, c.ask("SEND\ndestination:whole\npersistent:true\n\nlater"), "MESSAGE", "later")
}

// flipInside changes one bit of the stored object that has these bytes, and returns its key.
func flipInside(t *testing.T, folder string, part []byte) (key string) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(folder, "shards", "0", "log", "*", "*"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if at := bytes.Index(data, part); err == nil && at >= 0 {
			data[at] ^= 1
			writeFile(t, path, string(data))
			return filepath.ToSlash(path[len(folder)+1:])
		}
	}
	t.Fatalf("none of %v has the message", paths)
	return ""
}
