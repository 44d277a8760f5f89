package journal

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

func sampleChange() change {
	data, index := segment.Encode(nil, []segment.Entry{message(1, 1, 16), message(1, 3, 16)})
	return change{
		records: []state.Record{declare(1), state.Gain{Holder: 1, Numbers: []uint64{1, 3}}, state.Produced{Producer: "p", Sequence: 1}},
		added:   []*object{newObject(objectID{true, 2, 0}, int64(len(data)), index)},
		retired: []objectID{{epoch: 1, n: 4}},
	}
}

func sampleImage() *image {
	im := newImage()
	im.seals = []objectID{{epoch: 1, n: 5}}
	im.apply(newObject(objectID{epoch: 2, n: 1}, 40, nil), sampleChange())
	return im
}

func TestNoChangedByteOfACheckpointGoesUnnoticed(t *testing.T) {
	im := sampleImage()
	key, data := im.at.checkpointKey(), im.encode()
	if again := must(decodeCheckpoint(key, data)); !bytes.Equal(again.encode(), data) || again.bytes != im.bytes {
		t.Errorf("it came back as %+v", again)
	}
	for at := range data {
		data[at] ^= 2
		_, err := decodeCheckpoint(key, data)
		wantDamage(t, err, key)
		data[at] ^= 2
	}
}

func TestAnObjectAtAnotherKeyIsDamage(t *testing.T) {
	_, err := decodeCheckpoint("shards/0/checkpoints/2-9", sampleImage().encode())
	wantDamage(t, err, "shards/0/checkpoints/2-9")

	data, _ := segment.Encode(note{id: objectID{epoch: 1, n: 1}}.encode(), nil)
	_, err = decodeSegment(objectID{epoch: 1, n: 2}, int64(len(data)), data)
	wantDamage(t, err, "shards/0/log/1/2")
}

func TestANewerCheckpointIsRefusedByName(t *testing.T) {
	_, err := decodeCheckpoint("shards/0/checkpoints/1-1", firstLine(checkpointMagic, 7, nil))
	if !errors.Is(err, segment.ErrNewerFormat) || isDamage(err) || !strings.Contains(err.Error(), "format 7") {
		t.Errorf("got %v", err)
	}
}

func TestEveryObjectStartsWithAMagicAndAVersion(t *testing.T) {
	inWorld(t, func(w *world) {
		must(0, Prepare(w.Context(), w.store))
		must(PeerKey(w.Context(), w.store))
		w.first().Abandon()
		o := w.takeover()
		o.commit(paged(1, o.batch(1, 1, 16).Messages))
		must(0, o.Release(w.Context()))
		var starts []string
		for _, key := range w.keys("") {
			starts = append(starts, string(w.get(key)[:6]))
		}
		want := []string{"WMQF 1", "WMQK-1", "WMQC 1", "WMQC 1", "WMQH 1", "WMQS\x01", "WMQS\x01"}
		if !slices.EqualFunc(starts, want, strings.HasPrefix) {
			w.Errorf("%q start with %q", w.keys(""), starts)
		}
	})
}

// FuzzCheckpoint starts behind the checksum, which would turn every input away.
func FuzzCheckpoint(f *testing.F) {
	f.Add(must(s2.Decode(nil, must(unwrap(checkpointMagic, sampleImage().encode())))))
	f.Fuzz(func(t *testing.T, payload []byte) {
		_, _ = unwrap(checkpointMagic, payload)
		im, err := decodeImage(payload)
		if err != nil || im.at.packed {
			return
		}
		again, err := decodeCheckpoint(im.at.checkpointKey(), im.encode())
		if err != nil || again.bytes != im.bytes || !again.needed().Equals(im.needed()) {
			t.Errorf("%+v came back as %+v, error %v", im, again, err)
		}
	})
}

func FuzzChange(f *testing.F) {
	c := sampleChange()
	f.Add(c.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := decodeChange(data)
		if err != nil {
			return
		}
		if again, err := decodeChange(c.encode()); err != nil || !bytes.Equal(again.encode(), c.encode()) {
			t.Errorf("%+v came back as %+v, error %v", c, again, err)
		}
	})
}
