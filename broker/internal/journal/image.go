package journal

import (
	"fmt"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/klauspost/compress/s2"

	"github.com/weirmq/weirmq/broker/internal/state"
)

// image is the replay of a prefix of the log. A checkpoint is a stored image.
type image struct {
	at    objectID   // the last segment applied; zero before the first
	seals []objectID // where each epoch before that one ended, ascending
	state *state.State
	catalogue
	lastBatch uint64 // of that epoch, as in change
}

func newImage() *image {
	return &image{state: state.New(), catalogue: catalogue{objects: map[objectID]*object{}}}
}

// apply makes a segment take effect, in a live commit and in recovery alike.
func (im *image) apply(segment *object, c change) {
	im.at, im.lastBatch = segment.id, c.lastBatch
	for _, record := range c.records {
		if _, is := record.(state.Event); is {
			im.state.Unchronicled.Extend(im.at.position())
		}
		im.state.Apply(record)
	}
	if im.at.n == 0 {
		im.state.BeginEpoch() // after the records, which are the end of the epoch before
	}
	im.add(segment)
	for _, o := range c.added {
		im.add(o)
	}
	for _, id := range c.retired {
		im.remove(id)
	}
}

func (im *image) clone() *image {
	return &image{im.at, slices.Clone(im.seals), im.state.Clone(), catalogue{maps.Clone(im.objects), im.bytes}, im.lastBatch}
}

// needed returns the numbers that some holder has.
func (im *image) needed() *roaring64.Bitmap {
	all := roaring64.New()
	for _, h := range im.state.Holders {
		for _, numbers := range slices.Concat(h.Kept[:], h.Paged[:]) {
			if numbers != nil {
				all.Or(numbers)
			}
		}
	}
	return all
}

func (im *image) encode() []byte {
	b := appendIDs(appendID(nil, im.at), im.seals)
	b = appendObjects(state.AppendState(b, im.state), im.sorted())
	return wrap(checkpointMagic, firstFormat, s2.Encode(nil, appendLastBatch(b, im.lastBatch)))
}

func decodeCheckpoint(key string, data []byte) (*image, error) {
	payload, err := unwrap(checkpointMagic, data)
	if err == nil {
		payload, err = s2.Decode(nil, payload)
	}
	if err != nil {
		return nil, unreadable(key, err)
	}
	im, err := decodeImage(payload)
	if err != nil {
		return nil, unreadable(key, err)
	}
	if at, _ := parseCheckpointKey(key); at != im.at {
		return nil, unreadable(key, fmt.Errorf("it is a copy of %q", im.at.checkpointKey()))
	}
	return im, nil
}

func decodeImage(payload []byte) (*image, error) {
	d, im := state.NewDecoder(payload), newImage()
	im.at, im.seals, im.state = readID(d), readIDs(d), d.State()
	for _, o := range readObjects(d) {
		im.add(o)
	}
	im.lastBatch = readLastBatch(d)
	return im, d.Close()
}
