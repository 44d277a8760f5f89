package journal

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weirmq/weirmq/segment"
)

// compactionTime is how long a round compacts before it lets the next checkpoint have its turn.
const compactionTime = 4 * time.Second

// compact moves the needed messages of wasteful, small and scattered objects into
// packed ones, and logs that. The next checkpoint supersedes the sources.
func (k *keeper) compact(ctx context.Context, l *layout) (did bool, err error) {
	sources := k.census.prospects(time.Now().Add(-settleTime))
	if len(sources) == 0 {
		return false, nil
	}
	j := k.journal
	if stored, capacity := j.room(); capacity > 0 && capacity-stored < reserveSize {
		return false, nil // copies take room before they free any
	}
	ctx, span := j.tracer.Start(ctx, "journal.compact")
	defer func() { endSpan(span, err) }()

	var done change
	damage := map[*object]error{}
	whileRoom, cancel := j.space.whileRoom(ctx)
	defer cancel()
	if done.added, sources, err = k.repack(whileRoom, sources, l, damage); err != nil && whileRoom.Err() != nil && ctx.Err() == nil {
		k.discard(done.added)
		return true, nil
	} else if err != nil {
		return false, err
	}
	for _, o := range sources {
		if damage[o] == nil {
			done.retired = append(done.retired, o.id)
			continue
		}
		if err := j.confirmDamage(ctx, damage[o]); !isDamage(err) {
			return false, err
		}
		k.census.uses[o.id].damaged = true
		j.log.Error("stored messages cannot be compacted", "error", damage[o])
	}
	span.SetAttributes(attribute.Int("weirmq.objects", len(done.retired)))
	return !done.isEmpty(), j.committer.submit(ctx, &submission{change: done})
}

// discard gives up packed objects that will never be logged, and has the next round delete them.
func (k *keeper) discard(packed []*object) {
	j := k.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, o := range packed {
		delete(j.unlogged, o.id.n)
	}
	k.mustSweep = true
}

// repack streams the needed messages into packed objects. It returns those, and
// the sources that it got through in time, of which it notes the damaged ones.
func (k *keeper) repack(ctx context.Context, sources []*object, l *layout, damage map[*object]error) (packed, finished []*object, err error) {
	j, needed, deadline := k.journal, k.census.needed, time.Now().Add(compactionTime)
	var entries []segment.Entry
	var size int
	var last *object
	flush := func() error {
		objects, err := j.pack(ctx, entries, l)
		packed, entries, size = append(packed, objects...), nil, 0
		return err
	}
	finished = sources
	for wave := range waves(sources, needed) {
		// Time runs out only between sources, or the next round would copy a part of one again.
		if last != nil && time.Now().After(deadline) {
			finished = sources[:slices.Index(sources, last)+1]
			if wave = slices.DeleteFunc(wave, func(b block) bool { return b.object != last }); len(wave) == 0 {
				break
			}
		}
		last = wave[len(wave)-1].object
		parts := fetched{}
		if err := j.fetcher.fetch(ctx, parts, wave, messagesOnce); err != nil {
			return packed, nil, err
		}
		for _, b := range wave {
			found, err := parts.decode(b, true, needed.Contains)
			if err != nil {
				damage[b.object] = err
				j.fetcher.cache.forget(b)
			}
			for _, e := range found {
				size += e.Message.Size()
			}
			entries = append(entries, found...)
		}
		if int64(size) >= k.census.window() {
			if err := flush(); err != nil {
				return packed, nil, err
			}
		}
	}
	err = flush()
	return packed, finished, err
}
