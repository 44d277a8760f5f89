package journal

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/objstore"
)

// Repair's refusals.
var (
	ErrOwnerAlive = errors.New("the store is in use; stop all instances before a repair")
	ErrDeclined   = errors.New("the loss was not accepted, so nothing was repaired")
)

// Repair shows accept what damage the store has and, if that agrees, takes the
// shard over, gives up what is lost, and releases it. It does not call accept
// for a store without damage, and changes nothing there.
func Repair(ctx context.Context, store objstore.Store, options Options, accept func(*Report) bool) error {
	b := impatientBucket(store)
	head, headDamage, err := salvageHead(ctx, b)
	if err != nil {
		return err
	}
	if headDamage == nil && head.Epoch > 0 && !head.Released {
		if head, err = awaitSilence(ctx, b, head, options.Instance); err != nil {
			return err
		}
	}
	_, shown, err := examine(ctx, b, head, headDamage, false)
	if err != nil || len(shown.Damage) == 0 {
		return err
	}
	if !accept(shown) {
		return ErrDeclined
	}

	j, handedOver := newJournal(store, options), false
	j.bucket.attempts = impatientAttempts
	err = j.begin(ctx, head, options, func(ctx context.Context) (*image, error) {
		im, found, err := examine(ctx, j.bucket, head, headDamage, true)
		if err != nil {
			return nil, err
		}
		if !reflect.DeepEqual(found.Damage, shown.Damage) {
			return nil, errors.New("the damage is no longer what was shown, so nothing was given up; run the repair again")
		}
		handedOver = im.state.HandedOver
		return im, nil
	})
	if errors.Is(err, ErrFenced) {
		return fmt.Errorf("%w (%s)", ErrOwnerAlive, err.Error())
	}
	if err != nil {
		return err
	}
	if handedOver {
		j.Append(&state.Batch{Ticket: 1, Records: []state.Record{state.HandOver{}}})
	}
	return j.Release(ctx)
}

// awaitSilence challenges the owner, and returns head if the challenge is not answered.
func awaitSilence(ctx context.Context, b *bucket, seen Head, challenger string) (Head, error) {
	var challenged Head
	err := b.retry(ctx, requestTimeout, func(ctx context.Context) (err error) {
		if challenged, err = ReadHead(ctx, b.store); err == nil {
			challenged, err = Challenge(ctx, b.store, challenged, challenger)
		}
		return err
	})
	if err != nil {
		return Head{}, err
	}
	if err := pause.For(ctx, ChallengePatience); err != nil {
		return Head{}, err
	}
	head, err := b.head(ctx)
	if err == nil && (head.version != challenged.version || !head.sameOwner(seen)) {
		return Head{}, fmt.Errorf("instance %q at %s is running: %w", head.Owner, head.Address, ErrOwnerAlive)
	}
	return head, err
}
