package journal

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
)

const inspectAttempts = 3

// Inspect reads and verifies everything that the shard needs, and writes nothing.
func Inspect(ctx context.Context, store objstore.Store) (*Report, error) {
	b := impatientBucket(store)
	for range inspectAttempts {
		head, headDamage, err := salvageHead(ctx, b)
		if err != nil {
			return nil, err
		}
		_, report, err := examine(ctx, b, head, headDamage, false)
		if err != nil || len(report.Damage) == 0 {
			return report, err
		}
		// A live owner's collection looks like damage.
		if now, _, err := salvageHead(ctx, b); err != nil || now.Checkpoint == head.Checkpoint {
			return report, err
		}
	}
	return nil, errors.New("the store keeps changing while it is read; stop all instances and try again")
}

// salvageHead reads head or, if that is damaged, works out from the keys what it must have said.
func salvageHead(ctx context.Context, b *bucket) (Head, *DamageError, error) {
	format, err := b.get(ctx, formatKey)
	if err == nil {
		_, err = readStoreFormat(format)
	}
	if err != nil && !errors.Is(err, objstore.ErrNotFound) {
		return Head{}, nil, err
	}
	head, err := b.head(ctx)
	if err == nil && head.Epoch == 0 {
		err = checkUnused(ctx, b)
	}
	if formatErr := checkFormat(head.Format); formatErr != nil {
		err = unreadable(headKey, formatErr)
	}
	damage, is := errors.AsType[*DamageError](err)
	if !is {
		return head, nil, err
	}

	// Any checkpoint is the replay of a prefix of the log, and nothing after the newest has been collected.
	listing, err := b.list(ctx, shardPrefix)
	head.Format = newestFormat // only head knew, and too old a format would let a release misread the store
	var newest objectID
	for _, o := range listing {
		id, _ := parseObjectKey(o.Key)
		if at, ok := parseCheckpointKey(o.Key); ok && at.compare(newest) > 0 {
			id, newest, head.Checkpoint = at, at, at.checkpointKey()
		}
		head.Epoch = max(head.Epoch, id.epoch)
	}
	return head, damage, err
}

// examine returns the image that is left once all damage is accepted, and the report on it.
func examine(ctx context.Context, b *bucket, head Head, headDamage *DamageError, sealing bool) (*image, *Report, error) {
	s := newSalvage(b, head.Format)
	if headDamage != nil {
		s.note(headDamage)
	}
	im, err := (&replay{bucket: b, sealing: sealing, salvage: s}).run(ctx, head)
	if err != nil {
		return nil, nil, err
	}
	if !im.state.HandedOver {
		im.state.BeginEpoch() // what a crash has cost is no damage
	}
	if s.consumed != nil {
		at, _ := parseCheckpointKey(head.Checkpoint)
		if err := s.gather(ctx, im, at); err != nil {
			return nil, nil, err
		}
	}
	v := verification{
		salvage: s, fetcher: newFetcher(b, defaultMemory), needed: im.needed(),
		readable: roaring64.New(), sound: map[block]bool{}, ids: map[uint64]string{},
	}
	if err := v.run(ctx, im); err != nil {
		return nil, nil, err
	}
	v.accept(im)

	report := &Report{
		Epoch: head.Epoch, Owner: head.Owner, Released: head.Released, Checkpoint: head.Checkpoint,
		Objects: len(im.objects), StoredBytes: im.bytes, Holders: []HolderReport{}, Damage: append([]*Damage{}, s.damage...),
	}
	shares, _ := new(scale).weigh(im.stock())
	for _, h := range holdersOf(im) {
		report.Holders = append(report.Holders, HolderReport{nameOf(h), h.Numbers().GetCardinality(), shares[h.Holder]})
	}
	return im, report, nil
}

func holdersOf(im *image) (holders []*state.Holder) {
	for _, id := range slices.Sorted(maps.Keys(im.state.Holders)) {
		holders = append(holders, im.state.Holders[id])
	}
	return holders
}

// verification decodes every block that has a needed message.
type verification struct {
	*salvage
	fetcher          *fetcher
	needed, readable *roaring64.Bitmap
	sound            map[block]bool
	ids              map[uint64]string // of messages whose headers have outlived their bodies
}

func (v *verification) run(ctx context.Context, im *image) error {
	for wave := range waves(im.sorted(), v.needed) {
		parts := fetched{}
		if err := v.fetcher.fetch(ctx, parts, wave, messagesOnce); err != nil {
			return err
		}
		for _, b := range wave {
			_, err := parts.decode(b, true, func(uint64) bool { return false })
			damage, is := errors.AsType[*DamageError](err)
			if !is {
				v.sound[b] = true
				b.addTo(v.readable)
				continue
			}
			b.addTo(v.numbers[v.note(damage)])
			headers, _ := parts.decode(b, false, v.needed.Contains)
			for _, e := range headers {
				v.ids[e.Number] = e.Message.ID.String()
			}
		}
	}
	return nil
}

// accept charges each message that cannot be read to a damaged object, and
// takes it out of the image along with every block that is not known to be sound.
func (v *verification) accept(im *image) {
	lost := roaring64.AndNot(v.needed, v.readable)
	unexplained := lost.Clone()
	for _, numbers := range v.numbers {
		unexplained.AndNot(numbers)
	}
	if !unexplained.IsEmpty() {
		d := v.note(&DamageError{logPrefix, errors.New("no object in it has some of the messages that are held")})
		v.numbers[d] = unexplained
	}
	for _, h := range holdersOf(im) {
		own := roaring64.And(h.Numbers(), lost)
		for _, d := range v.damage {
			if numbers := roaring64.And(own, v.numbers[d]); !numbers.IsEmpty() {
				d.Losses = append(d.Losses, newLoss(h, numbers, v.ids))
				im.state.Apply(state.Lose{Holder: h.Holder, Numbers: numbers.ToArray()})
				own.AndNot(numbers)
			}
		}
	}
	for _, o := range im.sorted() {
		kept := o.index[:0:0]
		for i := range o.index {
			if v.sound[o.block(i)] {
				kept = append(kept, o.index[i])
			}
		}
		if im.remove(o.id); len(kept) > 0 {
			im.add(newObject(o.id, o.size, kept))
		}
	}
}
