package journal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

const (
	unknownRecords = "no later segment repeats its records, so the messages sent in it are lost and cannot be listed, " +
		"and those acknowledged in it come back"
	unknownState = "with both copies gone, the destinations and subscriptions are lost; every message that is still " +
		"in the store goes to the queue " + state.LostAndFound + ", and some of them may have been consumed already"
)

// salvage carries a replay past damage, and keeps account of it.
type salvage struct {
	bucket *bucket
	format int
	damage []*Damage
	// numbers is the messages that each damaged object had.
	numbers map[*Damage]*roaring64.Bitmap
	// blind is set once records have been lost for good.
	blind bool
	// consumed is set if the checkpoint is lost, and gathers what the log after it says is gone.
	consumed *roaring64.Bitmap
}

func newSalvage(b *bucket, format int) *salvage {
	return &salvage{bucket: b, format: format, numbers: map[*Damage]*roaring64.Bitmap{}}
}

// note returns the account of a damaged object.
func (s *salvage) note(err *DamageError) *Damage {
	if i := slices.IndexFunc(s.damage, func(d *Damage) bool { return d.Key == err.Key }); i >= 0 {
		return s.damage[i]
	}
	d := &Damage{Key: err.Key, Problem: err.Err.Error(), Exact: true, Losses: []Loss{}}
	s.damage, s.numbers[d] = append(s.damage, d), roaring64.New()
	return d
}

// checkpoint returns whichever copy of a checkpoint can be read, or an empty image in its place.
func (s *salvage) checkpoint(ctx context.Context, key string) (found *image, err error) {
	var first *Damage
	for _, key := range []string{key + copySuffix, key} {
		im, err := loadCheckpoint(ctx, s.bucket, key)
		if damage, is := errors.AsType[*DamageError](err); is {
			first = s.note(damage)
		} else if found = im; err != nil {
			return nil, err
		}
	}
	if found == nil {
		first.Exact, first.Unknown, s.blind, s.consumed = false, unknownState, true, roaring64.New()
		found = newImage()
		found.at, _ = parseCheckpointKey(key)
	}
	return found, nil
}

// segment stands in for a lost segment, with the change that the next one echoes.
func (s *salvage) segment(ctx context.Context, log *epochLog, id objectID, damage *DamageError) (*logSegment, change, error) {
	d, standIn := s.note(damage), &logSegment{object: newObject(id, 0, nil)}
	next, err := log.read(ctx, id.n+1)
	if err != nil && !isDamage(err) {
		return nil, change{}, err
	}
	if next != nil && !next.seal {
		if c, err := decodeChange(next.echo); err == nil {
			for _, record := range c.records {
				if gain, is := record.(state.Gain); is && !gain.Paged {
					s.numbers[d].AddMany(gain.Numbers)
				}
			}
			return standIn, c, nil
		}
	}
	if id.n > 0 || s.format >= StandbyFormat { // only a standby gives segment 0 records to lose
		d.Exact, d.Unknown, s.blind = false, unknownRecords, true
	}
	return standIn, change{}, nil
}

// observe sees each change before it is applied. Once declarations may have
// been lost, an unknown holder becomes a queue, or its gains would be lost too.
func (s *salvage) observe(im *image, c change) {
	if !s.blind {
		return
	}
	for _, record := range c.records {
		switch r := record.(type) {
		case state.Gain:
			if im.state.Holders[r.Holder] == nil && !r.Paged {
				im.state.Apply(declareQueue(r.Holder, fmt.Sprintf("%s.%d", state.LostAndFound, r.Holder)))
			}
		case state.Lose:
			if s.consumed != nil {
				s.consumed.AddMany(r.Numbers)
			}
		}
	}
}

func declareQueue(id state.HolderID, name string) state.Declare {
	return state.Declare{Holder: id, Kind: state.Destination, Destination: segment.Destination{Kind: segment.Queue, Name: name}}
}

// gather follows a replay that had no checkpoint. It finds the seals and the
// messages that the checkpoint knew of by reading the end of every object.
func (s *salvage) gather(ctx context.Context, im *image, checkpoint objectID) error {
	listing, err := s.bucket.list(ctx, shardPrefix)
	if err != nil {
		return err
	}
	for _, listed := range listing {
		id, ours := parseObjectKey(listed.Key)
		if !ours || im.objects[id] != nil || !id.packed && id.compare(checkpoint) > 0 {
			continue
		}
		data, err := s.bucket.get(ctx, listed.Key)
		if !isDefinite(err) {
			return err
		}
		_, index, err := segment.DecodeTail(data)
		if err != nil {
			d := s.note(&DamageError{listed.Key, err})
			d.Exact, d.Unknown = false, "without a checkpoint, its messages cannot be listed"
		} else if logged, err := decodeSegment(id, listed.Size, data); err == nil && logged.seal {
			im.seals = append(im.seals, id)
		} else {
			im.add(newObject(id, listed.Size, index))
		}
	}
	slices.SortFunc(im.seals, objectID.compare)

	found := roaring64.New()
	for _, o := range im.objects {
		for i := range o.index {
			o.block(i).addTo(found)
		}
	}
	found.AndNot(roaring64.Or(s.consumed, im.needed()))
	// The shard counts its holders from far below this, and each repair has a later checkpoint.
	holder := state.HolderID(1<<63 | checkpoint.epoch)
	im.state.Apply(declareQueue(holder, state.LostAndFound))
	im.state.Apply(state.Gain{Holder: holder, Numbers: found.ToArray()})
	im.state.Apply(state.Dispatched{Holder: holder, Through: math.MaxInt64})
	return nil
}
