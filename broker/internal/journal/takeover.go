package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
)

// Takeover makes this instance the owner in place of the one that head names,
// and returns the recovered state once our own first segment is committed. It
// returns [ErrFenced] if head has moved since it was read, and a [*DamageError]
// if the store is damaged. A store that fails is retried until ctx ends, and
// ctx has no hold on the journal that is returned.
func Takeover(ctx context.Context, store objstore.Store, head Head, options Options) (*Journal, *state.State, error) {
	j := newJournal(store, options)
	err := j.begin(ctx, head, options, func(ctx context.Context) (*image, error) {
		r := replay{bucket: j.bucket, sealing: true}
		return r.run(ctx, head)
	})
	if err != nil {
		return nil, nil, err
	}
	j.mu.Lock()
	recovered := j.image.state.Clone()
	j.mu.Unlock()
	j.keeper.start(j.ctx)
	j.workers.Go(func() { j.space.run(j.ctx) })
	return j, recovered, nil
}

// begin claims head, recovers an image in the given way, and commits segment 0.
func (j *Journal) begin(ctx context.Context, head Head, options Options, recovery func(context.Context) (*image, error)) (err error) {
	ctx, span := j.tracer.Start(ctx, "journal.takeover")
	span.SetAttributes(attribute.Int64("weirmq.epoch", int64(head.Epoch+1)))
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(j.ctx, func() { cancel(context.Cause(j.ctx)) })()
	defer func() {
		if endSpan(span, err); err != nil {
			j.Abandon()
		}
	}()

	if err := j.claimHead(ctx, head, options); err != nil {
		return err
	}
	j.workers.Go(j.forwardEvents)
	j.workers.Go(func() { j.watcher.run(j.ctx) })

	recoveryCtx, recoverySpan := j.tracer.Start(ctx, "journal.recover")
	im, err := recovery(recoveryCtx)
	if isDamage(err) {
		err = j.confirmDamage(recoveryCtx, err)
	}
	if endSpan(recoverySpan, err); err != nil {
		return err
	}
	first := j.inherit(im, options)
	j.mu.Lock()
	j.image = im
	j.mu.Unlock()

	j.workers.Go(func() { j.committer.run(j.ctx) })
	j.workers.Go(func() { j.runPager(j.ctx) })
	defer j.space.adopting.Store(false)
	return j.committer.submit(ctx, first)
}

// claimHead swaps head to the next epoch, in our name.
func (j *Journal) claimHead(ctx context.Context, seen Head, options Options) error {
	if err := checkFormat(seen.Format); err != nil {
		return unreadable(headKey, err)
	}
	if seen.Epoch == 0 && seen.version == "" {
		if err := checkUnused(ctx, j.bucket); err != nil {
			return err
		}
	}
	j.claim = Head{
		Epoch: seen.Epoch + 1, Owner: options.Instance, Address: options.Address, Claim: rand.Text(),
		Standby: seen.Standby, Checkpoint: seen.Checkpoint, Format: max(firstFormat, seen.Format), Counter: seen.Counter,
		version: seen.version, unknown: seen.unknown,
	}
	start := time.Now()
	err := j.bucket.retry(ctx, requestTimeout, func(ctx context.Context) error {
		_, writeErr := writeHead(ctx, j.bucket.store, j.claim)
		if writeErr == nil {
			return nil
		}
		// Even a refusal may be of a repeat, after an attempt that landed.
		switch head, err := ReadHead(ctx, j.bucket.store); {
		case err == nil && head.sameOwner(j.claim):
			return nil
		case err == nil && head.version != seen.version:
			return fencedBy(head)
		}
		return errors.New(writeErr.Error()) // no definite answer, whatever it says
	})
	if err == nil {
		j.watcher.lastWrite = time.Now()
		j.outbox.send(Permitted{start.Add(permitTerm)})
	}
	return err
}

// checkUnused keeps a shard whose head was deleted from starting afresh over its messages.
func checkUnused(ctx context.Context, b *bucket) error {
	objects, err := b.list(ctx, shardPrefix)
	if err != nil || !slices.ContainsFunc(objects, func(o objstore.Object) bool { _, ours := parseObjectKey(o.Key); return ours }) {
		return err
	}
	head, err := b.head(ctx)
	if err != nil {
		return err
	}
	if head.Epoch != 0 {
		return fencedBy(head)
	}
	return &DamageError{headKey, errMissing}
}
