package journal

import (
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
)

const latency = 50 * time.Millisecond

func TestOneSegmentCarriesEverythingThatWaits(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		o.delay(10 * time.Millisecond)
		o.forget()
		o.add(o.batch(1, 1, 100))
		pass(time.Millisecond)
		for i := range 200 {
			o.add(o.batch(state.HolderID(1+i%2), 1, 100))
		}
		o.await("all commits", func() bool { return o.committed == o.ticket })
		if puts := o.count(objstore.OpCreate, ""); puts != 2 {
			w.Errorf("%d PUTs, want one for the first batch and one for the rest", puts)
		}
	})
}

func TestSegmentsAreConfirmedInOrderWithFewInFlight(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		before := o.committed
		o.on(objstore.OpCreate, "shards/0/log/1/2", -1, objstore.Fault{DelayBefore: 2 * time.Second})
		for range 20 {
			o.add(o.batch(1, 1, 100))
			o.idle(latency)
		}
		if landed := len(w.keys(logPrefix)) - 2; o.committed != before || landed != maxUploads-1 {
			w.Errorf("behind a stalled segment, %d landed and %d tickets were confirmed", landed, o.committed-before)
		}
		o.await("all commits", func() bool { return o.committed == o.ticket })
	})
}

func TestAFullSegmentDoesNotWaitAndABatchIsNotSplit(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.takeoverAt(time.Hour)
		o.commit(&state.Batch{Records: []state.Record{declare(1)}})
		start := time.Now()
		o.send(1, 10, 1<<20)
		if size := len(w.get(o.lastKey)); time.Since(start) > 0 || size < 10<<20 {
			w.Errorf("a segment of %d bytes after %v", size, time.Since(start))
		}
	})
}

func TestAWaitingProducerPaysForOnePut(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.takeoverAt(latency)
		o.delay(latency)
		o.forget()
		const sends = 40
		for i := range sends {
			start := time.Now()
			numbers := o.send(1, 1, 100)
			if took := time.Since(start); took != latency {
				w.Fatalf("send %d took %v", i, took)
			}
			o.add(&state.Batch{Records: []state.Record{state.Lose{Holder: 1, Numbers: numbers}}})
			pass(time.Millisecond)
		}
		if puts := o.count(objstore.OpCreate, logPrefix); puts != sends {
			w.Errorf("%d sends and their acknowledgements took %d PUTs", sends, puts)
		}
	})
}

func TestABatchThatNobodyWaitsForGoesWithin250msAndDelaysNoSend(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.takeoverAt(latency)
		start := time.Now()
		o.add(&state.Batch{Records: []state.Record{declare(1)}})
		o.await("the commit", func() bool { return o.committed == o.ticket })
		if took := time.Since(start); took == 0 || took > 250*time.Millisecond {
			w.Errorf("it went after %v", took)
		}
		start = time.Now()
		if o.send(1, 1, 100); time.Since(start) > 0 {
			w.Errorf("the next send waited %v", time.Since(start))
		}
	})
}

func TestAnEmptyUrgentBatchHurriesOthersAndNeedsNoObject(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		o.forget()
		start := time.Now()
		o.commit(&state.Batch{})
		o.add(&state.Batch{Records: []state.Record{declare(3)}})
		o.commit(&state.Batch{})
		if puts := o.count(objstore.OpCreate, ""); puts != 1 || time.Since(start) > 0 {
			w.Errorf("%d PUTs in %v", puts, time.Since(start))
		}

		o.delay(latency)
		o.add(o.batch(1, 1, 100))
		pass(time.Millisecond)
		if o.commit(&state.Batch{}); time.Since(start) != latency {
			w.Errorf("behind a PUT of %v it was confirmed after %v", latency, time.Since(start))
		}
	})
}

// load appends a batch every 2 ms, and returns how long each took to commit, sorted.
func (o *owner) load(duration time.Duration) (waits []time.Duration) {
	var started []time.Time
	base := o.ticket
	note := func() bool {
		for uint64(len(waits)) < o.committed-base {
			waits = append(waits, time.Since(started[len(waits)]))
		}
		return false
	}
	for end := time.Now().Add(duration); time.Now().Before(end); {
		started = append(started, time.Now())
		b := o.batch(1, 1, 16)
		b.Records = append(b.Records, state.Lose{Holder: 1, Numbers: []uint64{o.number - 500}})
		o.add(b)
		o.listen(2*time.Millisecond, note)
	}
	slices.Sort(waits)
	return waits
}

func TestHeavyLoadKeepsToTheIntervalAndHedgesSlowPuts(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.takeoverAt(latency)
		o.commit(&state.Batch{Records: []state.Record{declare(1)}})
		puts := 0
		o.spoil(func(op objstore.Op) objstore.Fault {
			if op.Kind == objstore.OpCreate || op.Kind == objstore.OpSwap {
				if puts++; puts%100 == 0 {
					return objstore.Fault{DelayBefore: time.Second}
				}
			}
			return objstore.Fault{DelayBefore: latency}
		})
		const seconds = 16
		waits := o.load(seconds * time.Second)
		if writes := o.count(objstore.OpCreate, "") + o.count(objstore.OpSwap, ""); writes > 23*seconds {
			w.Errorf("%d PUTs in %d s", writes, seconds)
		}
		if slowest := waits[len(waits)-1]; slowest > 350*time.Millisecond {
			w.Errorf("the slowest commit took %v", slowest)
		}
		if swaps := o.count(objstore.OpSwap, headKey); swaps == 0 || swaps > seconds {
			w.Errorf("head was written %d times in %d s", swaps, seconds)
		}
	})
}

func TestAPutInDoubtIsRepeatedAtItsKey(t *testing.T) {
	for name, fault := range map[string]objstore.Fault{
		"never arrived": {FailBefore: errInjected},
		"reply lost":    {FailAfter: errInjected},
		"lands late":    {Late: time.Second},
		"hangs":         {DelayBefore: time.Hour},
		"reply hangs":   {DelayAfter: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				o := w.first()
				o.on(objstore.OpCreate, logPrefix, 4, fault)
				numbers := o.send(1, 3, 100)
				if o.lastKey != "shards/0/log/1/2" || o.count(objstore.OpCreate, "shards/0/log/1/3") > 0 {
					w.Errorf("committed as %s", o.lastKey)
				}
				o.idle(2 * time.Second)
				w.takeover().wantRecovered(1, numbers)
			})
		})
	}
}

func TestOtherBytesAtOurKeyFenceUs(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		w.set("shards/0/log/1/2", []byte("somebody else's"))
		o.add(o.batch(1, 1, 100))
		if o.awaitFenced(); o.committed == o.ticket {
			w.Error("the batch was confirmed")
		}
	})
}

func TestEventsMayBeReadSlowly(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		for range 2 * eventBuffer {
			o.add(o.batch(1, 1, 16))
			pass(time.Millisecond)
		}
		pass(10 * time.Minute)
		o.outbox.mu.Lock()
		waiting := len(o.outbox.overflow)
		o.outbox.mu.Unlock()
		if waiting > 2*eventBuffer {
			w.Errorf("%d events wait", waiting)
		}
		o.await("all commits and a fresh permit", func() bool { return o.committed == o.ticket && o.permit.After(time.Now()) })

		pass(10 * time.Minute)
		w.takeover()
		pass(time.Second)
		o.awaitFenced()
	})
}
