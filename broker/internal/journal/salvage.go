package journal

import (
	"context"
	"errors"

	"github.com/weirmq/weirmq/broker/internal/state"
)

// salvage carries a replay past damage, and keeps account of it.
type salvage struct {
	bucket *bucket
	damage []*Damage
	// bodiless is the lost segments whose gains are known from an echo.
	bodiless map[*Damage][]uint64
	// undeclared is the gains of holders whose declarations may have been lost.
	undeclared map[state.HolderID]bool
	// blind is set once records have been lost for good.
	blind *Damage
	// lostState is set if neither copy of the checkpoint can be read.
	lostState bool
}

func (s *salvage) note(err *DamageError) *Damage {
	d := &Damage{Key: err.Key, Problem: err.Err.Error(), Exact: true}
	s.damage = append(s.damage, d)
	return d
}

// checkpoint takes the result of loading a checkpoint, checks its copy, and returns the best there is.
func (s *salvage) checkpoint(ctx context.Context, key string, im *image, loadErr error) (*image, error) {
	spare, spareErr := loadCheckpoint(ctx, s.bucket, key+copySuffix)
	var last *Damage
	for _, err := range []error{spareErr, loadErr} {
		if damage, is := errors.AsType[*DamageError](err); is {
			last = s.note(damage)
		} else if err != nil {
			return nil, err
		}
	}
	if im != nil {
		return im, nil
	}
	if spare != nil {
		return spare, nil
	}
	last.Exact, s.blind, s.lostState = false, last, true
	im = newImage()
	im.at, _ = parseCheckpointKey(key)
	return im, nil
}

// segment stands in for a lost segment, with the change that the next one echoes.
func (s *salvage) segment(ctx context.Context, log *epochLog, id objectID, damage *DamageError) (*logSegment, change, error) {
	d := s.note(damage)
	standIn := &logSegment{object: newObject(id, 0, nil)}
	next, err := log.read(ctx, id.n+1)
	if err != nil && !isDamage(err) {
		return nil, change{}, err
	}
	if next != nil && !next.seal {
		if c, err := decodeChange(next.echo); err == nil {
			for _, record := range c.records {
				if gain, is := record.(state.Gain); is && !gain.Paged {
					s.bodiless[d] = append(s.bodiless[d], gain.Numbers...)
				}
			}
			return standIn, c, nil
		}
	}
	if id.n > 0 { // segment 0 has no records to lose
		d.Exact, s.blind = false, d
	}
	return standIn, change{}, nil
}

// observe declares, as far as it can, the holders that gain messages in a
// change although they do not exist, so that those messages are not lost too.
func (s *salvage) observe(im *image, c change) {
	if s.blind == nil {
		return
	}
	for _, record := range c.records {
		switch r := record.(type) {
		case state.Declare:
			delete(s.undeclared, r.Holder)
		case state.Gain:
			if im.state.Holders[r.Holder] == nil && !r.Paged {
				im.state.Apply(state.Declare{Holder: r.Holder, Kind: state.Destination})
				s.undeclared[r.Holder] = true
			}
		}
	}
}
