package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

// blind keeps an owner from seeing head, as a stall would, while its PUTs go on.
func (o *owner) blind() { o.on(objstore.OpGet, headKey, -1, objstore.Fault{DelayBefore: time.Hour}) }

func (w *world) isSeal(key string) bool {
	id, _ := parseObjectKey(key)
	s, err := readWholeSegment(w.Context(), impatientBucket(w.store), id)
	return err == nil && s != nil && s.seal
}

func TestPrepare(t *testing.T) {
	inWorld(t, func(w *world) {
		v := w.view()
		v.on(objstore.OpCreate, formatKey, 2, objstore.Fault{FailAfter: errInjected})
		must(0, Prepare(w.Context(), v))
		format := w.get(formatKey)
		if err := Prepare(w.Context(), v); err != nil || format == nil || !bytes.Equal(w.get(formatKey), format) {
			w.Errorf("a second start: %v; format was %q", err, format)
		}
		for want, data := range map[string][]byte{
			"needs format 3": append(firstLine(formatMagic, 3, []byte("{}")), "{}"...),
			"has 4 shards":   wrapJSON(formatMagic, firstFormat, storeFormat{Shards: 4}),
			"not WeirMQ's":   []byte("A4, landscape"),
		} {
			w.set(formatKey, data)
			if err := Prepare(w.Context(), w.store); err == nil || !strings.Contains(err.Error(), want) {
				w.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

func TestPrepareRefusesAStoreThatIgnoresConditions(t *testing.T) {
	inWorld(t, func(w *world) {
		for header, store := range map[string]objstore.Store{"If-None-Match": overwriting{w.store}, "If-Match": unconditional{w.store}} {
			if err := Prepare(w.Context(), store); err == nil || !strings.Contains(err.Error(), header) || w.get(formatKey) != nil {
				w.Errorf("%s ignored: %v", header, err)
			}
		}
	})
}

func TestPeerKey(t *testing.T) {
	inWorld(t, func(w *world) {
		if key := must(PeerKey(w.Context(), w.store)); len(key) < 32 || !bytes.Equal(key, must(PeerKey(w.Context(), w.store))) {
			w.Errorf("the key %q is short or does not last", key)
		}
		w.set(peerKeyKey, []byte("\uFEFFan operator's own secret\r\n"))
		if key := must(PeerKey(w.Context(), w.store)); string(key) != "an operator's own secret" {
			w.Errorf("got %q", key)
		}
		w.set(peerKeyKey, []byte("short\n"))
		if _, err := PeerKey(w.Context(), w.store); err == nil {
			w.Error("a short key was accepted")
		}
	})
}

func TestTakeoverRefusesANewerFormat(t *testing.T) {
	inWorld(t, func(w *world) {
		w.first().Abandon()
		head := w.head()
		head.Format = newestFormat + 1
		head = must(writeHead(w.Context(), w.store, head))
		before := w.get(headKey)
		_, readErr := ReadHead(w.Context(), w.store)
		_, _, err := Takeover(w.Context(), w.store, head, Options{})
		if !errors.Is(readErr, segment.ErrNewerFormat) || !errors.Is(err, segment.ErrNewerFormat) || !bytes.Equal(w.get(headKey), before) {
			w.Errorf("got %v and %v, and head is %s", readErr, err, w.get(headKey))
		}
	})
}

func TestTakeoverLoadsTheCheckpointAndReplaysEveryEpochAfterIt(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		want := o.send(1, 5, 100)
		o.idle(6 * time.Second)
		for range 3 {
			want = append(want, o.send(1, 5, 100)...)
			o.ack(1, want[:2])
			want = want[2:]
			o.Abandon()
			o = w.takeover()
			o.wantRecovered(1, want)
		}
		if head := w.head(); head.Epoch != 4 || head.Owner != "instance-4" || head.Checkpoint != "shards/0/checkpoints/1-2" {
			w.Errorf("head is %+v", head)
		}
	})
}

func TestRecoveryReadsNoBodiesAndReadsInParallel(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		for range 60 {
			o.send(1, 200, 1000)
		}
		o.Abandon()
		v, start := w.view(), time.Now()
		v.delay(latency)
		must(w.tryTakeover(v, 0))
		if trips := time.Since(start) / latency; trips > 6 || v.ranged > w.stored(logPrefix)/10 || v.count(objstore.OpGet, logPrefix) > 0 {
			w.Errorf("%d round trips, and %d bytes read by range", trips, v.ranged)
		}
	})
}

func TestOnlyOneTakeoverFromTheSameHeadWins(t *testing.T) {
	inWorld(t, func(w *world) {
		for range 2 {
			seen := w.head()
			w.takeover()
			if _, _, err := Takeover(w.Context(), w.store, seen, Options{Instance: w.head().Owner}); !errors.Is(err, ErrFenced) {
				w.Errorf("after epoch %d: %v", seen.Epoch, err)
			}
		}
	})
}

func TestTakeoverSettlesADoubtfulSwapByReadingHead(t *testing.T) {
	for _, fault := range []objstore.Fault{{FailBefore: errInjected}, {FailAfter: errInjected}, {Late: 7 * time.Millisecond}} {
		inWorld(t, func(w *world) {
			w.first().Abandon()
			v := w.view()
			v.on(objstore.OpSwap, headKey, 3, fault)
			if o, err := w.tryTakeover(v, 0); err != nil || o.Epoch() != 2 {
				w.Errorf("%+v: %v", fault, err)
			}
		})
	}
}

func TestTakeoverGivesUpWithItsContext(t *testing.T) {
	inWorld(t, func(w *world) {
		v := w.view()
		v.on(objstore.OpCreate, logPrefix, -1, objstore.Fault{FailBefore: errInjected})
		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		if _, _, err := Takeover(ctx, v, Head{}, Options{}); !errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("got %v", err)
		}
	})
}

func TestSegmentsAfterTheFirstGapNeverTakeEffect(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		want := o.send(1, 2, 100)
		o.on(objstore.OpCreate, "shards/0/log/1/3", -1, objstore.Fault{FailBefore: errInjected})
		for range 2 {
			o.add(o.batch(1, 1, 100))
			pass(latency)
		}
		o.Abandon()
		w.takeover().wantRecovered(1, want)
		if !w.isSeal("shards/0/log/1/3") || w.get("shards/0/log/1/4") == nil {
			w.Errorf("the log is %v", w.keys(logPrefix))
		}
	})
}

func TestASealThatLosesReplaysTheWinner(t *testing.T) {
	inWorld(t, func(w *world) {
		old := w.first()
		v := w.view()
		v.on(objstore.OpCreate, "shards/0/log/1/", 1, objstore.Fault{DelayBefore: 100 * time.Millisecond})
		b := old.batch(1, 2, 100)
		time.AfterFunc(latency, func() { old.add(b) })
		must(w.tryTakeover(v, 0)).wantRecovered(1, numbersOf(b.Messages))
		if !w.isSeal("shards/0/log/1/3") {
			w.Errorf("the log is %v", w.keys(logPrefix))
		}
	})
}

// forgetful leaves a key out of listings, as a listing that races with its PUT may.
type forgetful struct {
	objstore.Store
	key string
}

func (f forgetful) List(ctx context.Context, prefix string) listing {
	return func(yield func(objstore.Object, error) bool) {
		for o, err := range f.Store.List(ctx, prefix) {
			if o.Key != f.key && !yield(o, err) {
				return
			}
		}
	}
}

func TestAMissingSegmentThatWasConfirmedIsDamage(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		want := slices.Concat(o.send(1, 1, 100), o.send(1, 1, 100))
		o.Abandon()
		const key = "shards/0/log/1/2"
		v := w.view()
		v.Store = forgetful{v.Store, key}
		o = must(w.tryTakeover(v, 0))
		o.wantRecovered(1, want)
		o.Abandon()

		w.set(key, nil)
		_, err := w.tryTakeover(w.view(), 0)
		if wantDamage(w.T, err, key); w.get(key) != nil {
			w.Error("the gap was sealed")
		}
	})
}

func TestNothingIsServedPublishedOrCollectedBeforeSegmentZero(t *testing.T) {
	inWorld(t, func(w *world) {
		w.first().Abandon()
		v := w.view()
		v.on(objstore.OpCreate, "shards/0/log/2/0", -1, objstore.Fault{FailBefore: errInjected})
		time.AfterFunc(time.Minute, func() { w.takeover() })
		_, err := w.tryTakeover(v, 0)
		if !errors.Is(err, ErrFenced) || v.count(objstore.OpCreate, checkpointPrefix)+v.count(objstore.OpDelete, "") > 0 {
			w.Errorf("got %v after %v", err, v.ops)
		}
	})
}

func TestAStalledOwnerHitsItsSealHoweverLate(t *testing.T) {
	inWorld(t, func(w *world) {
		old := w.first()
		old.blind()
		for range 3 {
			o := w.takeover()
			o.ack(1, o.send(1, 1, 100))
			o.idle(2 * sweepInterval)
		}
		if keys := w.keys(logPrefix); len(keys) != 3 || !w.isSeal(keys[0]) || !w.isSeal(keys[1]) || !w.isSeal(keys[2]) {
			w.Fatalf("the log is %v, want three seals", keys)
		}
		old.add(old.batch(1, 1, 100))
		if old.awaitFenced(); old.committed == old.ticket || old.count(objstore.OpDelete, "") > 0 {
			w.Errorf("the stalled owner confirmed through %d after %v", old.committed, old.ops)
		}
	})
}

func TestADeposedOwnerTakesAMissingObjectForNoDamage(t *testing.T) {
	inWorld(t, func(w *world) {
		old := w.first()
		numbers := old.send(1, 1, 2*tinySegment)
		old.on(objstore.OpGet, headKey, 20, objstore.Fault{DelayBefore: time.Hour})
		o := w.takeover()
		o.ack(1, numbers)
		o.idle(10 * time.Second)
		old.Read(state.Read{Numbers: old.image.needed()})
		if old.awaitFenced(); len(old.pages) > 0 {
			w.Errorf("got a page with %v", old.pages[0].Err)
		}
	})
}

func TestARecoveryThatIsOvertakenIsFencedAndNotDamaged(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		must(0, o.Release(w.Context()))
		v := w.view()
		v.spoil(func(op objstore.Op) objstore.Fault {
			return objstore.Fault{DelayBefore: time.Duration(bit(op.Kind == objstore.OpGet)) * 5 * time.Second}
		})
		time.AfterFunc(time.Second, func() { w.takeover() })
		if _, err := w.tryTakeover(v, 0); !errors.Is(err, ErrFenced) {
			w.Errorf("got %v", err)
		}
	})
}

func TestRelease(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		o.ack(1, o.send(1, 5, 100))
		b := o.batch(2, 3, 100)
		b.Urgent = false
		o.add(b)
		o.on(objstore.OpSwap, headKey, 1, objstore.Fault{FailAfter: errInjected})
		start := time.Now()
		if err := o.Release(w.Context()); err != nil || !w.head().Released || time.Since(start) > 100*time.Millisecond {
			w.Fatalf("after %v: %v, and head is %+v", time.Since(start), err, w.head())
		}
		if keys := fmt.Sprint(w.keys(logPrefix)); strings.Contains(keys, "1/2") {
			w.Errorf("the consumed segment is still in %s", keys)
		}
		o.forget()
		if pass(time.Minute); len(o.ops) > 0 {
			w.Errorf("after the release: %v", o.ops)
		}
		w.takeover().wantRecovered(2, numbersOf(b.Messages))
	})
}

func TestAbandonWritesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		o.add(&state.Batch{Records: []state.Record{declare(3)}})
		o.forget()
		o.Abandon()
		o.add(o.batch(1, 1, 100))
		if pass(time.Minute); len(o.ops) > 0 {
			w.Errorf("after Abandon: %v", o.ops)
		}
	})
}
