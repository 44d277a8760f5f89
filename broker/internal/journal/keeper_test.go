package journal

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

func TestACheckpointEqualsTheReplayOfItsLog(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		o.on(objstore.OpDelete, "", -1, objstore.Fault{FailBefore: errInjected})
		numbers := o.send(1, 50, 100)
		o.commit(paged(2, o.batch(2, 5, 100).Messages))
		o.commit(&state.Batch{Records: []state.Record{
			state.Lose{Holder: 1, Numbers: numbers[3:40]},
			state.Redelivered{Holder: 1, Count: 2, Numbers: numbers[:2]},
			state.Produced{Producer: "p", Sequence: 9},
			state.Progress{Instance: "a", High: 7, Holes: []uint64{3}},
		}})
		o.idle(20 * time.Second)
		o.Abandon()

		b := impatientBucket(w.store)
		replayed := must((&replay{bucket: b}).run(w.Context(), Head{Epoch: 1}))
		for _, id := range new(census).take(replayed) {
			replayed.remove(id)
		}
		replayed.seals = nil
		if !bytes.Equal(replayed.encode(), w.get(w.head().Checkpoint)) {
			w.Errorf("%s differs from the replay through %s", w.head().Checkpoint, replayed.at.key())
		}
	})
}

func TestNothingIsCollectedUntilHeadNamesTheCheckpoint(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		o.ack(1, o.send(1, 10, 100))
		o.on(objstore.OpSwap, headKey, -1, objstore.Fault{FailBefore: errInjected})
		if o.idle(time.Minute); len(w.keys(checkpointPrefix)) == 0 || o.count(objstore.OpDelete, "") > 0 || o.fenced != nil {
			w.Fatalf("checkpoints %v, log %v, fenced %v", w.keys(checkpointPrefix), w.keys(logPrefix), o.fenced)
		}
		o.on(objstore.OpSwap, headKey, -1, objstore.Fault{FailAfter: errInjected})
		if o.idle(3 * time.Second); len(w.keys(logPrefix)) > 0 || o.fenced != nil {
			w.Errorf("after a swap whose reply was lost: log %v, fenced %v", w.keys(logPrefix), o.fenced)
		}
	})
}

func TestAChallengeDuringAPublicationFencesNobody(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		o.on(objstore.OpSwap, headKey, 1, objstore.Fault{DelayBefore: time.Second})
		o.idle(roundInterval + watchInterval)
		w.challenge()
		if o.idle(3 * time.Second); o.fenced != nil || w.head().Checkpoint == "" || w.head().Challenge != "" {
			w.Errorf("fenced %v, head %+v", o.fenced, w.head())
		}
	})
}

func TestAFormerOwnerCannotPublishOrCollect(t *testing.T) {
	inWorld(t, func(w *world) {
		old := w.first()
		old.ack(1, old.send(1, 10, 100))
		old.on(objstore.OpSwap, headKey, 1, objstore.Fault{DelayBefore: time.Second})
		old.idle(roundInterval + watchInterval)
		w.takeover().Abandon()
		if old.awaitFenced(); old.count(objstore.OpSwap, "") != 1 || w.head().Checkpoint != "" || old.count(objstore.OpDelete, "") > 0 {
			w.Errorf("head is %+v after %v", w.head(), old.ops)
		}
	})
}

func TestASweepSparesWhatIsNewerThanItsCheckpoint(t *testing.T) {
	inWorld(t, func(w *world) {
		w.first().Abandon()
		o := w.takeover()
		// The page-out is in the bucket but not in the log when the checkpoint is taken, and the send comes after.
		o.spoil(func(op objstore.Op) objstore.Fault {
			if op.Kind == objstore.OpList {
				return objstore.Fault{DelayBefore: time.Second}
			}
			return objstore.Fault{DelayAfter: time.Duration(bit(op.Key == "shards/0/packed/2-0")) * 1500 * time.Millisecond}
		})
		b := paged(2, o.batch(2, 3, 100).Messages)
		o.commit(b)
		o.idle(1500 * time.Millisecond)
		sent := o.send(1, 3, 100)
		if o.idle(time.Second); o.count(objstore.OpDelete, "") == 0 {
			w.Fatal("there was no sweep")
		}
		o.wantReadable(slices.Concat(numbersOf(b.PageOut), sent))
	})
}

func TestFalseSealsAndStrayCopiesMeanNothingAndAreSweptUp(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		consumed := o.send(1, 1, 100)
		stray := w.get(o.lastKey)
		o.ack(1, consumed)
		want := o.send(1, 1, 100)
		o.Abandon()
		o = w.takeover()
		o.idle(3 * time.Second)
		o.Abandon()

		falseSeal, _ := segment.Encode(note{id: objectID{epoch: 1, n: 1}, seal: true}.encode(), nil)
		must(w.store.Create(w.Context(), "shards/0/log/1/1", falseSeal))
		must(w.store.Create(w.Context(), "shards/0/log/1/2", stray))
		o = w.takeover()
		o.wantRecovered(1, want)
		o.idle(3 * time.Second)
		if got := w.keys(logPrefix); !slices.Equal(got, []string{"shards/0/log/1/4", "shards/0/log/1/5", "shards/0/log/2/1"}) {
			w.Errorf("the log is %v, want the needed segment and two seals", got)
		}
	})
}

func TestConsumedDataLeavesTheBucket(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		var numbers []uint64
		for range 10 {
			numbers = append(numbers, o.send(1, 200, 1000)...)
		}
		o.idle(time.Minute)
		if share, stored := o.usage.HolderBytes[1], w.stored(logPrefix); o.usage.StoredBytes != stored || share < stored*9/10 || share > stored {
			w.Errorf("usage is %+v with %d bytes stored", o.usage, stored)
		}
		o.on(objstore.OpDelete, "", impatientAttempts, objstore.Fault{FailBefore: errInjected})
		o.ack(1, numbers)
		if o.idle(15 * time.Second); len(w.keys(shardPrefix)) != 3 || o.usage.StoredBytes != 0 || len(o.usage.HolderBytes) != 0 {
			w.Errorf("usage is %+v with %v", o.usage, w.keys(shardPrefix))
		}
	})
}

func TestAFewUnreadMessagesPinNothingElse(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		var stuck, idle []uint64
		var written int64
		for range 30 {
			b, subscription := o.batch(1, 300, 1000), o.batch(2, 2, 1000)
			numbers := numbersOf(b.Messages)
			b.Messages, b.Records = append(b.Messages, subscription.Messages...), append(b.Records, subscription.Records...)
			o.commit(b)
			written += int64(len(w.get(o.lastKey)))
			o.ack(1, numbers[2:])
			stuck, idle = append(stuck, numbers[:2]...), append(idle, numbersOf(subscription.Messages)...)
			o.idle(100 * time.Millisecond)
		}
		if o.idle(15 * time.Second); w.stored("") > written/20 {
			w.Errorf("%d of %d bytes are left in %v", w.stored(""), written, w.keys(""))
		}
		o.wantReadable(stuck)
		o = w.takeover()
		o.wantRecovered(1, stuck)
		o.wantRecovered(2, idle)
	})
}

func TestSmallSegmentsAreMergedAndLargeOnesLeftAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		var numbers []uint64
		var large []string
		for i := range 300 {
			numbers = append(numbers, o.send(1, 1, 1000)...)
			if i%30 == 0 {
				numbers, large = append(numbers, o.send(1, 200, 1000)...), append(large, o.lastKey)
			}
		}
		o.idle(15 * time.Second)
		if slices.Sort(large); !slices.Equal(w.keys(logPrefix), large) || len(w.keys(packedPrefix)) != 1 {
			w.Errorf("the shard has %v", w.keys(shardPrefix))
		}
		w.takeover().wantRecovered(1, numbers)
	})
}

func TestCompactionOnASlowStoreGoesInRoundsAndCopiesNothingTwice(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		var kept []uint64
		for range 8 {
			numbers := o.send(1, 300, 10000)
			for i := 0; i < len(numbers); i += 10 {
				kept = append(kept, numbers[i])
				o.add(&state.Batch{Records: []state.Record{state.Lose{Holder: 1, Numbers: numbers[i+1 : i+10]}}})
			}
		}
		o.on(objstore.OpGetRange, "", -1, objstore.Fault{DelayBefore: compactionTime + time.Second})
		o.idle(time.Minute)
		if size := w.stored(packedPrefix); len(w.keys(packedPrefix)) < 2 || len(w.keys(logPrefix)) > 0 || size > int64(len(kept))*10200 {
			w.Errorf("%d bytes for %d messages in %v", size, len(kept), w.keys(shardPrefix))
		}
		w.takeover().wantRecovered(1, kept)
	})
}

func TestCompactionOfBodiesThatCompressWellComesToAnEnd(t *testing.T) {
	inWorld(t, func(w *world) {
		o, zeros := w.first(), make([]byte, 500<<10)
		for range 40 * mergeCount {
			b := o.batch(1, 1, 0)
			b.Messages[0].Message.Body = zeros
			o.commit(b)
		}
		o.idle(20 * time.Second)
		o.forget()
		if o.idle(20 * time.Second); len(w.keys(packedPrefix)) < mergeCount || o.count(objstore.OpCreate, "") > 0 {
			w.Errorf("%d more PUTs, with %v", o.count(objstore.OpCreate, ""), w.keys(packedPrefix))
		}
	})
}

func TestABusyLogIsCheckpointedSooner(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		for range longReplay {
			o.send(1, 1, 16)
		}
		if o.idle(2 * time.Second); w.head().Checkpoint == "" {
			w.Error("there is no checkpoint yet")
		}
	})
}
