package history

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

func TestALargeIndexIsProbedAndNotRead(t *testing.T) {
	groups := make([][]uint64, 20)
	for n := range 200_000 {
		groups[n%20] = append(groups[n%20], arrivalKey(fmt.Sprint(n)))
	}
	first, whole := state.Position{Epoch: 1}, 0
	v := &View{store: objstore.WithFaults(objstore.NewMemory(), func(op objstore.Op) objstore.Fault {
		if op.Kind == objstore.OpGet {
			whole++
		}
		return objstore.Fault{}
	})}
	ix, err := writeIndex(t.Context(), v.store, first, first, postingsOf(first, groups))
	must(t, err)
	for n := 0; n < 220_000; n += 997 {
		key := arrivalKey(fmt.Sprint(n))
		var want []hit
		if n < 200_000 {
			want = []hit{{key, place{first, n % 20}}}
		}
		if got, err := v.lookUp(t.Context(), ix, []uint64{key}); err != nil || !slices.Equal(got, want) || whole > 0 {
			t.Fatalf("%d: %v, %v after %d whole reads, want %v", n, got, err, whole, want)
		}
	}
}

func TestABodyIsKeptReadableAndComesBackExactly(t *testing.T) {
	for _, tc := range []struct {
		encoding         segment.Encoding
		stored, readable string
	}{
		{segment.Text, "plain", "plain"},
		{segment.JMSText, "\x00\x00\x00\x05hello", "hello"},
		{segment.JMSText, "\x00\x00\x00\x04a\xc0\x80b", "a\x00b"},
		{segment.AMQP, "\x00\x53\x77\xa1\x02hi", "hi"},
	} {
		var r fullRow
		r.setMessage(&segment.Message{Encoding: tc.encoding, Body: []byte(tc.stored)}, true)
		if string(r.Body) != tc.readable || string(r.storedBody()) != tc.stored {
			t.Errorf("%q is kept as %q, and comes back as %q", tc.stored, r.Body, r.storedBody())
		}
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(postingsOf(state.Position{Epoch: 1}, [][]uint64{{1, 2}, {3}}).encode(), uint16(3))
	f.Fuzz(func(t *testing.T, data []byte, entries uint16) {
		p, err := index{entries: int(entries)}.decode(data)
		if err != nil && !isDamage(err) || err == nil && len(p.entries) != int(entries) {
			t.Errorf("%v, %v", p, err)
		}
	})
}

// A file either gives its body back unchanged, or is reported as damaged.
func FuzzFile(f *testing.F) {
	r, body := fullRow{}, []byte("the body")
	r.setMessage(&segment.Message{Body: body}, true)
	group, err := encodeGroup(newWriter(nil), []fullRow{r})
	must(f, err)
	sound, err := joinGroups([][]byte{group}, state.Position{Epoch: 1})
	must(f, err)
	for at := 0; at < len(sound); at += 37 {
		f.Add(uint16(at), []byte{0xff})
	}
	f.Fuzz(func(t *testing.T, at uint16, patch []byte) {
		data := bytes.Clone(sound)
		copy(data[int(at)%len(data):], patch)
		table, err := openBytes("key", data)
		var rows []row
		if err == nil {
			rows, err = table.read(0, true)
		}
		if err != nil && !isDamage(err) || err == nil && len(rows) == 1 && len(rows[0].Body) > 0 && !bytes.Equal(rows[0].Body, body) {
			t.Errorf("%+v, %v", rows, err)
		}
	})
}

// Only what the history has written itself may pass for a key or a cursor.
func FuzzNames(f *testing.F) {
	at := state.Position{Epoch: 3, Segment: 4, Row: 5}
	for _, name := range []string{newFile(at, time.Unix(1e9, 0)).key, index{first: at, last: at, entries: 7}.key(), cursor{place{at, 1}, -1}.String()} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if parsed, ok := parseFile(objstore.Object{Key: name}); ok && newFile(parsed.first, parsed.start).key != name {
			t.Errorf("%q is the file %v", name, parsed)
		}
		if parsed, ok := parseIndex(objstore.Object{Key: name}); ok && (parsed.key() != name || parsed.entries < 0) {
			t.Errorf("%q is the index %v", name, parsed)
		}
		if parsed, err := parseCursor(name); err == nil && parsed.String() != name {
			t.Errorf("%q is the cursor %v", name, parsed)
		}
	})
}
