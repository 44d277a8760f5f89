package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

func fullMessage() *Message {
	return &Message{
		ID:          MessageID{"ID:host-1:1:2", 77},
		Destination: Destination{Queue, "orders"}, Original: Destination{Topic, "news"}, ReplyTo: Destination{TempQueue, "r"},
		CorrelationID: "c", Type: "t", GroupID: "g", UserID: "u",
		Properties: Properties("").With("region", StringValue("eu")), Body: []byte("hello"),
		Timestamp: 1_700_000_000_000, Expiration: 1_800_000_000_000, GroupSequence: -1, Priority: 9,
		Persistent: true, Encoding: JMSMap, Compressed: true, Trace: Trace{[16]byte{1, 15: 2}, [8]byte{3, 7: 4}},
	}
}

func everything(uint64) bool { return true }

func partOf(object []byte, e Extent) []byte {
	if e.Offset+int64(e.Size) > int64(len(object)) {
		return []byte{}
	}
	return object[e.Offset:][:e.Size]
}

// decodeAll reads an object as a reader of ranges would.
func decodeAll(object []byte) (note []byte, entries []Entry, err error) {
	note, index, err := DecodeTail(object)
	for _, b := range index {
		some, err := b.Decode(partOf(object, b.Headers), partOf(object, b.Bodies), everything)
		if err != nil {
			return nil, nil, err
		}
		entries = append(entries, some...)
	}
	slices.SortFunc(entries, byNumber)
	return note, entries, err
}

func TestEveryFieldOfAMessageIsStored(t *testing.T) {
	want := fullMessage()
	for field, value := range reflect.ValueOf(*want).Fields() {
		if value.IsZero() {
			t.Errorf("the test leaves %s unset", field.Name)
		}
	}
	data := append(AppendMessage(nil, want), "rest"...)
	got, rest, err := ReadMessage(data)
	if err != nil || string(rest) != "rest" {
		t.Fatalf("left %q, error %v", rest, err)
	}
	for n := range len(data) - len(rest) {
		if _, _, err := ReadMessage(data[:n]); err == nil {
			t.Errorf("the first %d bytes passed for a message", n)
		}
	}
	if clear(data); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestObjectsRoundTrip(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		destinations, number := 1+random.IntN(40), random.Uint64()>>random.IntN(64)>>1
		var want []Entry
		for range random.IntN(1000) {
			m := fullMessage()
			m.Destination.Name, m.Body = string(rune('a'+random.IntN(destinations))), nil
			if size := random.IntN(1 << random.IntN(14)); size > 0 {
				m.Body = bytes.Repeat([]byte{byte(size)}, size)
			}
			number += 1 + random.Uint64N(2)*random.Uint64N(1<<random.IntN(41))
			want = append(want, Entry{number, m})
		}
		shuffled := slices.Clone(want)
		random.Shuffle(len(shuffled), reflect.Swapper(shuffled))
		object, index := Encode([]byte("note"), shuffled)

		note, got, err := decodeAll(object)
		if err != nil || string(note) != "note" || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: %d of %d messages, note %q, error %v", seed, len(got), len(want), note, err)
		}
		size, _ := TailSize(object)
		if _, stored, err := DecodeTail(object[int64(len(object))-size:]); err != nil || !slices.Equal(stored, index) {
			t.Fatalf("seed %d: the tail alone gives another index, error %v", seed, err)
		}
	}
}

func TestBlocksGoByDestinationAndSize(t *testing.T) {
	var entries []Entry
	add := func(name string, size int, expiration int64) {
		m := &Message{Destination: Destination{Queue, name}, Body: make([]byte, size), Expiration: expiration}
		entries = append(entries, Entry{uint64(len(entries) + 1), m})
	}
	for _, expiration := range []int64{0, 30, 20} {
		add("a", 10<<10, expiration)
		add("b", 10<<10, 0)
	}
	add("b", blockSize, 0)
	add("quiet", 10, 0)
	add("silent", 10, 5)

	_, index := Encode(nil, entries)
	var numbers [][]uint64
	var expiries []int64
	for _, b := range index {
		numbers, expiries = append(numbers, slices.Collect(b.Numbers())), append(expiries, b.Expiry)
		if b.Headers.Offset >= index[0].Bodies.Offset {
			t.Errorf("the headers of %v lie among the bodies", numbers[len(numbers)-1])
		}
	}
	if want := [][]uint64{{1, 3, 5}, {2, 4, 6}, {7}, {8, 9}}; !reflect.DeepEqual(numbers, want) || !slices.Equal(expiries, []int64{20, 0, 0, 5}) {
		t.Errorf("blocks %v that expire at %v", numbers, expiries)
	}
}

func TestIncompressibleBodiesAreStoredAsTheyAre(t *testing.T) {
	body := make([]byte, 100<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	object, index := Encode(nil, []Entry{{1, &Message{Body: body}}})
	if part := partOf(object, index[0].Bodies); part[0] != codecNone || !bytes.Equal(part[1:], body) {
		t.Errorf("%d bytes became %d with codec %d", len(body), len(part), part[0])
	}
	if object, _ := Encode(nil, orders(100)); len(object) > 60<<10 {
		t.Errorf("100 KiB of JSON became %d bytes", len(object))
	}
}

func TestNoChangedOrMissingByteGoesUnnoticed(t *testing.T) {
	object, _ := Encode([]byte("note"), []Entry{{1, fullMessage()}, {3, fullMessage()}})
	if !bytes.HasPrefix(object, []byte("WMQS\x01")) {
		t.Errorf("the object starts with %q", object[:5])
	}
	for at := range object {
		if _, _, err := decodeAll(object[:at]); err == nil {
			t.Errorf("the first %d bytes passed for the object", at)
		}
		object[at] ^= 0x10
		if _, _, err := decodeAll(object); at >= len(magic)+1 && (err == nil || errors.Is(err, ErrNewerFormat)) {
			t.Errorf("a flipped bit in byte %d: %v", at, err)
		}
		object[at] ^= 0x10
	}
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	tail := appendTail(nil, []byte{0, 0})
	sum := len(tail) - len(magic) - 4
	tail[sum-1]++
	binary.BigEndian.PutUint32(tail[sum:], crc32.Checksum(tail[:sum], castagnoli))
	if _, _, err := DecodeTail(tail); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func FuzzMessage(f *testing.F) {
	f.Add(AppendMessage(nil, fullMessage()))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, _, err := ReadMessage(data)
		if err != nil {
			return
		}
		if again, rest, err := ReadMessage(AppendMessage(nil, m)); err != nil || len(rest) > 0 || !reflect.DeepEqual(again, m) {
			t.Errorf("%+v came back as %+v, error %v", m, again, err)
		}
	})
}

// FuzzSegment makes the checksums match, or they would turn every input away.
func FuzzSegment(f *testing.F) {
	_, index := Encode(nil, []Entry{{1, fullMessage()}, {2, fullMessage()}, {math.MaxUint32, fullMessage()}})
	f.Add(AppendIndex([]byte{1, 'n'}, index), bytes.Repeat(appendHeader(nil, fullMessage()), 3), []byte("hellohellohello"))
	f.Fuzz(func(t *testing.T, tail, headers, bodies []byte) {
		_, _, _ = DecodeTail(tail)
		_, index, err := DecodeTail(appendTail(nil, tail))
		if err != nil {
			return
		}
		if again, _, err := ReadIndex(AppendIndex(nil, index)); err != nil || !slices.Equal(again, index) {
			t.Fatalf("%+v came back as %+v, error %v", index, again, err)
		}
		for _, b := range index {
			var object []byte
			object, b.Headers = appendPart(object, headers)
			object, b.Bodies = appendPart(object, bodies)
			entries, err := b.Decode(partOf(object, b.Headers), partOf(object, b.Bodies), everything)
			if err == nil && (len(entries) != b.Count || entries[0].Number != b.First || !slices.IsSortedFunc(entries, byNumber)) {
				t.Fatalf("%+v yields %d entries", b, len(entries))
			}
		}
	})
}
