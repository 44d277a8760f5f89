package history

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
)

const logPrefix = "shards/0/log/"

func TestAMinuteOfTrafficCostsUnderThreePutsAndRestNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		const minutes = 20
		o := w.takeOver()
		for range 3 * minutes {
			o.carry(5, 100)
			pass(20 * time.Second)
		}
		pass(fileSpan)
		w.audit()
		if files, puts := len(w.keys(eventsPrefix)), w.counted()[objstore.OpCreate]; files != minutes || puts > 5*minutes/2 {
			w.t.Errorf("%d files and %d PUTs in %d minutes", files, puts, minutes)
		}
		if indexes := w.keys(indexPrefix); len(indexes) > mergeWidth {
			w.t.Errorf("the indexes are not merged: %v", indexes)
		}
		w.counted()
		if pass(10 * time.Minute); len(w.counted()) > 0 || len(w.keys(logPrefix)) > 2 {
			w.t.Errorf("at rest there are requests, or the log is still %v", w.keys(logPrefix))
		}
		for _, id := range []string{w.sent[0], "c150", w.sent[len(w.sent)-1]} {
			o.tracesWhole(id)
			if requests := w.counted(); requests[objstore.OpGet]+requests[objstore.OpGetRange] > 2*mergeWidth+2 {
				w.t.Errorf("finding %s took %v", id, requests)
			}
		}
	})
}

func TestFilesPastTheirAgeAreDeleted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.keep = 10 * time.Minute
		o := w.takeOver()
		o.carry(1, 10)
		pass(8 * time.Minute)
		o.carry(1, 10)
		pass(2 * time.Minute)
		o.tracesWhole(w.sent[0])
		if pass(3 * time.Minute); len(o.trace(w.sent[0]).Events) > 0 {
			w.t.Error("the first message has outlived the history")
		}
		o.tracesWhole(w.sent[1])
		if pass(10 * time.Minute); len(w.keys("history/")) > 0 || o.Status().StoredBytes > 0 {
			w.t.Errorf("%v is left, and the status is %+v", w.keys("history/"), o.Status())
		}
	})
}

func TestAHistoryThatFallsBehindTellsAndCatchesUp(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.takeOver()
		w.onCreate("history/", objstore.Fault{FailBefore: objstore.ErrDenied})
		for range 6 {
			o.carry(3, 100) // so messages flow
			pass(time.Minute)
		}
		w.hasLogged("the history cannot be written")
		w.hasLogged("the history is falling behind")
		if status := o.Status(); status.Problem == "" || status.LagSeconds < 300 {
			w.t.Errorf("the status is %+v", status)
		}
		if v := o.view(); !v.Behind || len(v.Gaps()) == 0 {
			w.t.Error("a view does not say that it may be incomplete")
		}
		o.crash()
		w.onCreate("", objstore.Fault{})
		o = w.takeOver()
		pass(3 * time.Minute)
		w.audit()
		if status := o.Status(); status.Problem != "" || status.LagSeconds > 0 || len(w.keys(logPrefix)) > 3 {
			w.t.Errorf("the status is %+v, and the log %v", status, w.keys(logPrefix))
		}
	})
}

// Owners stop, crash, or live on after they are deposed, while writes of the history fail, land late or lose their replies.
func TestEveryEventHasOneRowWhateverHappensToOwners(t *testing.T) {
	failure := errors.New("injected")
	faults := []objstore.Fault{{}, {FailBefore: failure}, {FailAfter: failure}, {Late: 40 * time.Second}, {DelayBefore: 30 * time.Second}, {DelayAfter: 30 * time.Second}}
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			inWorld(t, func(w *world) {
				random, o := rand.New(rand.NewPCG(seed, 0)), w.takeOver()
				for range 25 {
					w.onCreate("history/", faults[random.IntN(len(faults))])
					o.carry(1+random.IntN(5), 100)
					pass(time.Duration(random.IntN(45)) * time.Second)
					switch random.IntN(6) {
					case 0:
						o.crash()
					case 1:
						ctx, cancel := context.WithTimeout(w.t.Context(), 3*time.Second)
						o.Close(ctx)
						cancel()
						must(w.t, o.Journal.Release(w.t.Context()))
					case 2:
					default:
						continue
					}
					o = w.takeOver()
				}
				w.onCreate("", objstore.Fault{})
				pass(5 * time.Minute)
				w.audit()
				for _, id := range w.sent {
					o.tracesWhole(id)
				}
			})
		})
	}
}

// smallStore refuses objects above a size.
type smallStore struct{ objstore.Store }

func (s smallStore) Create(ctx context.Context, key string, data []byte) (string, error) {
	if len(data) > 300<<10 {
		return "", objstore.ErrTooLarge
	}
	return s.Store.Create(ctx, key, data)
}

func TestFilesShrinkToWhatTheStoreTakes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.store = smallStore{w.store}
		o := w.takeOver()
		o.carry(100, 10<<10)
		o.carry(1, 400<<10)
		o.handOver()
		w.audit()
		o = w.takeOver()
		if small, large := o.trace(w.sent[0]).Events[0], o.trace(w.sent[100]).Events[0]; small.BodyDropped || !large.BodyDropped {
			w.t.Error("want the body dropped that fits no file, and no other")
		}
	})
}

func TestDamageCostsOnlyItsObject(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.takeOver()
		for range 3 {
			o.carry(1, 20<<10)
			pass(2 * time.Minute)
		}
		files, indexes := w.keys(eventsPrefix), w.keys(indexPrefix)
		w.corrupt(files[0], func(size int) int { return size / 2 })
		w.corrupt(indexes[1], func(int) int { return 9 })
		if trace := o.trace(w.sent[0]); len(trace.Incomplete) == 0 {
			w.t.Errorf("got %+v, want it to tell of the damage", trace)
		}
		o.tracesWhole(w.sent[1])
		o.tracesWhole(w.sent[2])
		o.handOver()

		report, err := Inspect(w.t.Context(), w.store)
		if must(w.t, err); len(report.Damage) != 2 || report.Damage[0].Key != files[0] || report.Damage[1].Key != indexes[1] || report.Damage[1].Cost != "" {
			w.t.Fatalf("got %+v, want the file and the index", report.Damage)
		}
		must(w.t, Repair(w.t.Context(), w.store, report))
		w.takeOver()
		pass(time.Second)
		w.sent = w.sent[1:]
		w.audit()
		if report, err = Inspect(w.t.Context(), w.store); err != nil || len(report.Damage) > 0 || len(w.keys(indexPrefix)) != 2 {
			w.t.Errorf("%+v, %v, and the indexes are %v", report, err, w.keys(indexPrefix))
		}
	})
}

func TestAnIdIsNotHiddenByALaterOneWithItsKey(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.takeOver()
		for i, sequence := range []int64{661909, 1638078} {
			o.skipped = sequence - int64(i)
			o.carry(1, 10)
			pass(2 * time.Minute)
		}
		if arrivalKey(w.sent[0]) != arrivalKey(w.sent[1]) {
			w.t.Fatal("the keys differ")
		}
		o.tracesWhole(w.sent[0])
		var found []string
		must(w.t, o.view().arrivals(w.t.Context(), w.sent[:1], state.Position{Epoch: 2}, false, func(r *row) error {
			found = append(found, r.MessageID)
			return nil
		}))
		if !slices.Equal(found, w.sent[:1]) {
			w.t.Errorf("found %v, want %v", found, w.sent[0])
		}
	})
}
