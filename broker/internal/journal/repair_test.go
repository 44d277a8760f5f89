package journal

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
)

var harms = map[string]func(data []byte) []byte{
	"deleted":   func([]byte) []byte { return nil },
	"emptied":   func([]byte) []byte { return []byte{} },
	"truncated": func(data []byte) []byte { return data[:len(data)/2] },
	"corrupt": func(data []byte) []byte {
		data[len(data)/2] ^= 1
		data[len(data)-20] ^= 1
		return data
	},
}

func eachHarm(t *testing.T, test func(w *world, harm func(key string))) {
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) { test(w, func(key string) { w.set(key, harm(w.get(key))) }) })
		})
	}
}

// repair checks that Inspect and Repair agree, and that the store is sound afterwards.
func (w *world) repair() *Report {
	w.Helper()
	v := w.view()
	report := must(Inspect(w.Context(), v))
	if v.count(objstore.OpCreate, "")+v.count(objstore.OpSwap, "")+v.count(objstore.OpDelete, "") > 0 {
		w.Errorf("Inspect wrote: %v", v.ops)
	}
	var shown *Report
	if err := Repair(w.Context(), w.store, Options{Instance: "repair"}, func(r *Report) bool { shown = r; return true }); err != nil {
		w.Fatalf("repair: %v", err)
	}
	if a, b := must(json.Marshal(report)), must(json.Marshal(shown)); string(a) != string(b) {
		w.Errorf("Inspect and Repair differ:\n%s\n%s", a, b)
	}
	if after := must(Inspect(w.Context(), w.store)); len(after.Damage) > 0 || !after.Released {
		w.Errorf("after the repair: %s", must(json.Marshal(after)))
	}
	return report
}

// wantLoss checks that one object is damaged, at exactly the cost of these messages.
func (w *world) wantLoss(report *Report, key string, want map[state.HolderID][]uint64) {
	w.Helper()
	if len(report.Damage) != 1 || report.Damage[0].Key != key || !report.Damage[0].Exact {
		w.Fatalf("want exact damage to %s, got %s", key, must(json.Marshal(report.Damage)))
	}
	got := map[state.HolderID][]uint64{}
	for _, loss := range report.Damage[0].Losses {
		for _, run := range loss.Numbers {
			for n := run[0]; n <= run[1]; n++ {
				got[loss.ID] = append(got[loss.ID], n)
			}
		}
		if loss.Messages != uint64(len(got[loss.ID])) || loss.String() != queue(loss.ID).String() {
			w.Errorf("%s loses %d messages, numbered %x", loss, loss.Messages, got[loss.ID])
		}
	}
	if !maps.EqualFunc(got, want, slices.Equal) {
		w.Errorf("lost %x, want %x", got, want)
	}
}

func (w *world) wantRefusal(key string) {
	w.Helper()
	_, err := w.tryTakeover(w.view(), 0)
	wantDamage(w.T, err, key)
}

func TestInspectASoundStore(t *testing.T) {
	inWorld(t, func(w *world) {
		if empty := must(Inspect(w.Context(), w.store)); empty.Epoch != 0 || len(empty.Holders)+len(empty.Damage) > 0 {
			w.Errorf("an empty store: %+v", empty)
		}
		o := w.first()
		o.ack(1, o.send(1, 100, 1000)[:40])
		report := must(Inspect(w.Context(), w.store))
		if h := report.Holders; len(report.Damage) > 0 || len(h) != 2 || h[0].Messages != 60 || h[0].Bytes/1000 != 60 || h[1].Messages != 0 {
			w.Errorf("got %s", must(json.Marshal(report)))
		}
		must(0, o.Release(w.Context()))
		before := w.head()
		if err := Repair(w.Context(), w.store, Options{}, nil); err != nil || w.head() != before {
			w.Errorf("a needless repair: %v, and head is %+v", err, w.head())
		}
	})
}

func TestRepairASegmentAfterTheCheckpoint(t *testing.T) {
	eachHarm(t, func(w *world, harm func(string)) {
		o := w.first()
		before := o.send(1, 3, 100)
		b := o.batch(3, 4, 100)
		lost := numbersOf(b.Messages)
		b.Records = append([]state.Record{declare(3), state.Lose{Holder: 1, Numbers: before[:1]}}, b.Records...)
		o.commit(b)
		key := o.lastKey
		o.ack(3, lost[:1])
		after := o.send(3, 2, 100)
		o.Abandon()

		harm(key)
		w.wantRefusal(key)
		w.wantLoss(w.repair(), key, map[state.HolderID][]uint64{3: lost[1:]})
		o = w.takeover()
		o.wantRecovered(1, before[1:])
		o.wantRecovered(3, after)
	})
}

func TestRepairSegmentsWhoseRecordsAreGone(t *testing.T) {
	eachHarm(t, func(w *world, harm func(string)) {
		o := w.first()
		before := o.send(1, 3, 100)
		o.commit(&state.Batch{Records: []state.Record{declare(3)}})
		first := o.lastKey
		o.send(1, 1, 100)
		second := o.lastKey
		orphans := o.send(3, 2, 100)
		o.Abandon()

		harm(first)
		harm(second)
		w.wantRefusal(first)
		if d := w.repair().Damage; len(d) != 2 || d[0].Exact || d[0].Unknown == "" || !d[1].Exact || d[1].Losses[0].Messages != 1 {
			w.Errorf("got %s", must(json.Marshal(d)))
		}
		o = w.takeover()
		o.wantRecovered(1, before)
		if o.wantRecovered(3, orphans); o.recovered.Holders[3].Destination.Name != "lost+found.3" {
			w.Errorf("the unknown holder became %v", o.recovered.Holders[3].Destination)
		}
	})
}

func TestRepairAnObjectBeforeTheCheckpoint(t *testing.T) {
	for _, prefix := range []string{logPrefix, packedPrefix} {
		eachHarm(t, func(w *world, harm func(string)) {
			o := w.first()
			lost := o.send(1, 10, 1000)
			if prefix == packedPrefix {
				o.ack(1, lost[4:])
				lost = lost[:4]
			}
			o.idle(15 * time.Second)
			key := w.keys(prefix)[0]
			other, after := o.send(2, 3, 100), o.send(1, 3, 100)
			o.Abandon()

			harm(key)
			o = w.takeover()
			o.wantRecovered(2, other)
			wantDamage(w.T, o.page(state.Read{}, lost).Err, key)
			o.Abandon()

			w.wantLoss(w.repair(), key, map[state.HolderID][]uint64{1: lost})
			w.takeover().wantRecovered(1, after)
		})
	}
}

func TestABadBlockCostsOnlyItsOwnMessages(t *testing.T) {
	for name, harm := range map[string]func([]byte, int64) []byte{
		"corrupt":   func(data []byte, at int64) []byte { data[at] ^= 1; return data },
		"truncated": func(data []byte, at int64) []byte { return data[:at] },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				o := w.first()
				good, bad := o.batch(1, 20, 1000), o.batch(2, 20, 1000)
				o.commit(&state.Batch{Messages: slices.Concat(good.Messages, bad.Messages), Records: slices.Concat(good.Records, bad.Records)})
				key, kept, lost := o.lastKey, numbersOf(good.Messages)[:5], numbersOf(bad.Messages)
				o.ack(1, numbersOf(good.Messages)[5:])
				data := w.get(key)
				w.set(key, harm(data, int64(len(data))*3/4))

				o.idle(time.Minute) // compaction must not drop what it cannot read
				if page := o.page(state.Read{MaxBytes: 1 << 20}, slices.Concat(kept, lost)); page.Err != nil || page.Through != kept[4] {
					w.Errorf("a page that reaches the damage ends at %x with %v", page.Through, page.Err)
				}
				wantDamage(w.T, o.page(state.Read{}, lost).Err, key)
				o.Abandon()

				report := w.repair()
				w.wantLoss(report, key, map[state.HolderID][]uint64{2: lost})
				if ids := report.Damage[0].Losses[0].IDs; len(ids) != 20 || ids[0] != bad.Messages[0].Message.ID.String() {
					w.Errorf("the lost ids are %v", ids)
				}
				w.takeover().wantRecovered(1, kept)
			})
		})
	}
}

func TestRepairACheckpointOrHeadAtNoLoss(t *testing.T) {
	for _, victim := range []func(Head) string{func(h Head) string { return h.Checkpoint }, func(Head) string { return headKey }} {
		eachHarm(t, func(w *world, harm func(string)) {
			o := w.first()
			kept := o.send(1, 3, 100)
			o.idle(6 * time.Second)
			b := paged(1, o.batch(1, 3, 100).Messages)
			b.Records = append(b.Records, state.HandOver{})
			o.commit(b)
			o.Abandon()

			key := victim(w.head())
			harm(key)
			w.wantRefusal(key)
			w.wantLoss(w.repair(), key, nil)
			w.takeover().wantRecovered(1, kept, numbersOf(b.PageOut))
		})
	}
}

func TestRepairWithoutEitherCopyOfTheCheckpoint(t *testing.T) {
	eachHarm(t, func(w *world, harm func(string)) {
		w.first().Abandon()
		o := w.takeover()
		numbers := o.send(1, 5, 100)
		o.idle(3 * time.Second)
		o.ack(1, numbers[:2])
		o.Abandon()

		key := w.head().Checkpoint
		harm(key)
		harm(key + copySuffix)
		report := w.repair()
		if d, h := report.Damage, report.Holders; len(d) != 2 || d[1].Exact || len(h) != 1 || h[0].Destination.Name != state.LostAndFound {
			w.Fatalf("got %s", must(json.Marshal(report)))
		}
		w.takeover().wantRecovered(report.Holders[0].ID, numbers[2:])
		if pass(3 * time.Second); !w.isSeal("shards/0/log/1/2") {
			w.Error("the first epoch's seal was deleted")
		}
	})
}

func TestRepairRefusesWhileAnOwnerAnswersOrTheLossIsDeclined(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		o.send(1, 3, 100)
		o.idle(6 * time.Second)
		w.set(o.lastKey, nil)
		err := Repair(w.Context(), w.store, Options{}, func(*Report) bool { return true })
		if !errors.Is(err, ErrOwnerAlive) || !strings.Contains(err.Error(), "instance-1") {
			w.Errorf("with a live owner: %v", err)
		}
		o.Abandon()
		before := w.keys("")
		err = Repair(w.Context(), w.store, Options{}, func(*Report) bool { return false })
		if !errors.Is(err, ErrDeclined) || w.head().Epoch != 1 || !slices.Equal(w.keys(""), before) {
			w.Errorf("declined: %v, with %v", err, w.keys(""))
		}
	})
}

func TestRepairGivesUpNoMoreThanItShowed(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		o.send(1, 3, 100)
		first := o.lastKey
		o.send(1, 3, 100)
		must(0, o.Release(w.Context()))
		w.set(first, nil)
		err := Repair(w.Context(), w.store, Options{}, func(*Report) bool { w.set(o.lastKey, nil); return true })
		if report := must(Inspect(w.Context(), w.store)); err == nil || len(report.Damage) != 2 {
			w.Errorf("got %v and %s", err, must(json.Marshal(report)))
		}
	})
}
