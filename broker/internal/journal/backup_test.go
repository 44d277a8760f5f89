package journal

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
)

// withVault runs a test in a world that has been prepared, and gives it another for the backup.
func withVault(t *testing.T, test func(w, vault *world)) {
	inWorld(t, func(w *world) {
		must(0, Prepare(w.Context(), w.store))
		test(w, &world{w.T, objstore.NewMemory()})
	})
}

func (w *world) backUp(from, to objstore.Store) (Backed, error) {
	return Backup(w.Context(), from, to, func(Copying) {})
}

// restored returns the owner of a copy, so that the world's own store stays a backup.
func (w *world) restored() *owner {
	w.Helper()
	c := &world{w.T, objstore.NewMemory()}
	for _, key := range w.keys("") {
		c.set(key, w.get(key))
	}
	if report := must(Inspect(c.Context(), c.store)); len(report.Damage) > 0 {
		w.Fatalf("the backup is damaged: %+v", report.Damage[0])
	}
	must(0, Prepare(c.Context(), c.store))
	return c.takeover()
}

func TestABackupCopiesOnlyWhatIsNewAndDropsWhatIsConsumed(t *testing.T) {
	withVault(t, func(w, vault *world) {
		o, source := w.first(), w.view()
		old, kept := o.send(1, 20, 64<<10), o.send(2, 20, 64<<10)
		first := must(w.backUp(source, vault.store))
		vault.restored().wantRecovered(1, old)

		o.ack(1, old)
		o.Abandon()
		o = w.takeover()
		fresh := o.send(1, 1, 1000)
		second := must(w.backUp(source, vault.store))
		r := vault.restored()
		r.wantRecovered(1, fresh)
		r.wantRecovered(2, kept)
		if first.Messages != 40 || second.Messages != 21 || second.Copied > 2000 || vault.stored("") > first.Copied*6/10 {
			t.Errorf("first %+v, then %+v, and %d bytes are kept", first, second, vault.stored(""))
		}
		if r.recovered.Holders[2].Dispatched < slices.Max(kept) {
			t.Error("messages that the source may deliver after the backup are not marked")
		}
		if writes := source.count(objstore.OpCreate, "") + source.count(objstore.OpSwap, "") + source.count(objstore.OpDelete, ""); writes > 0 {
			t.Errorf("%d writes to the source", writes)
		}

		// The restored store is one like any other: it tidies itself, changes owner and can be backed up.
		more := r.send(1, 3, 100)
		r.ack(2, kept)
		r.idle(time.Minute)
		r.Abandon()
		r.w.takeover().wantRecovered(1, fresh, more)
		again := &world{w.T, objstore.NewMemory()}
		must(w.backUp(r.w.store, again.store))
		if again.restored().wantRecovered(1, fresh, more); r.w.stored("") > 100<<10 {
			t.Errorf("the restored store keeps %d bytes", r.w.stored(""))
		}
	})
}

func TestTheBackupOfAStoppedBrokerMarksNothing(t *testing.T) {
	withVault(t, func(w, vault *world) {
		o := w.first()
		o.send(1, 3, 100)
		must(0, o.Release(w.Context()))
		must(w.backUp(w.store, vault.store))
		if h := vault.restored().recovered.Holders[1]; h.Dispatched != 0 || h.Numbers().GetCardinality() != 3 {
			t.Errorf("%+v", h)
		}
	})
}

func TestABackupThatBreaksOffAtAnyWriteLeavesAWholeOne(t *testing.T) {
	for writes, finished := 0, false; !finished; writes++ {
		withVault(t, func(w, vault *world) {
			o := w.first()
			old := slices.Concat(o.send(1, 2, 100), o.send(1, 2, 100))
			must(w.backUp(w.store, vault.store))
			o.ack(1, old)
			fresh := o.send(1, 2, 100)
			o.Abandon()
			fresh = append(fresh, w.takeover().send(1, 2, 100)...) // in the epoch that a restore starts too

			target, left, before := vault.view(), writes, vault.head()
			target.spoil(func(op objstore.Op) objstore.Fault {
				if op.Kind != objstore.OpGet && op.Kind != objstore.OpList && strings.HasPrefix(op.Key, shardPrefix) {
					if left--; left < 0 {
						return objstore.Fault{FailBefore: objstore.ErrDenied}
					}
				}
				return objstore.Fault{}
			})
			_, err := w.backUp(w.store, target)
			want := fresh
			if finished = err == nil; vault.head() == before {
				want = old
			}
			r := vault.restored()
			r.wantRecovered(1, want)
			r.send(2, 5, 100)

			if resumed := must(w.backUp(w.store, vault.store)); writes >= 2 && resumed.Copied > 0 {
				t.Errorf("after %d writes, the next run copied %d bytes again", writes, resumed.Copied)
			}
			if vault.restored().wantRecovered(1, fresh); len(vault.keys(shardPrefix)) != 5 {
				t.Errorf("after %d writes: %v", writes, vault.keys(shardPrefix))
			}
		})
	}
}

// A producer and a consumer keep a window of messages moving through one queue, and a few get stuck in another.
// Every commit changes both, so a state that is no prefix of the log shows.
func TestABackupUnderCompactionCollectionAndTakeoversIsOneCommittedState(t *testing.T) {
	retried := 0
	for seed := range uint64(8) {
		withVault(t, func(w, vault *world) {
			random, o := rand.New(rand.NewPCG(seed, 1)), w.first()
			var moving, stuck []uint64
			states := map[string]int{}
			step := func() {
				if random.IntN(150) == 0 {
					o.Abandon()
					o = w.takeover()
				}
				b, other := o.batch(1, 3, 400), o.batch(2, 1, 50)
				moving, stuck = append(moving, numbersOf(b.Messages)...), append(stuck, numbersOf(other.Messages)...)
				consumed := moving[:max(0, len(moving)-30)]
				moving = moving[len(consumed):]
				b.Messages, b.Records = append(b.Messages, other.Messages...), append(b.Records, other.Records[0], state.Lose{Holder: 1, Numbers: consumed})
				o.commit(b)
				states[fmt.Sprint(moving, len(stuck))] = len(states) + 1
				o.idle(time.Duration(random.IntN(200)) * time.Millisecond)
			}
			source, slowness := w.view(), rand.New(rand.NewPCG(seed, 2))
			source.spoil(func(objstore.Op) objstore.Fault {
				return objstore.Fault{DelayBefore: time.Duration(slowness.IntN(900)) * time.Millisecond}
			})
			for range 3 {
				for range 1 + random.IntN(60) {
					step()
				}
				least, done := len(states), make(chan Backed, 1)
				go func() {
					backed, err := w.backUp(source, vault.store)
					if done <- backed; err != nil {
						t.Errorf("seed %d: %v", seed, err)
					}
				}()
				for len(done) == 0 {
					step()
				}
				retried += (<-done).Round - 1
				r := vault.restored()
				first, second := r.recovered.Holders[1].Numbers().ToArray(), r.recovered.Holders[2].Numbers().ToArray()
				if at := states[fmt.Sprint(first, len(second))]; at < least {
					w.Fatalf("seed %d: the backup is of commit %d, where 0 is none, and began after commit %d", seed, at, least)
				}
				r.wantRecovered(2, stuck[:len(second)])
				r.wantReadable(first)
				r.Abandon()
			}
		})
	}
	if retried == 0 {
		t.Error("the owner never collected what a backup was copying")
	}
}

// stalling holds up the first listing of the log, while the world goes on.
func stalling(w *world, meanwhile func()) objstore.Store {
	return objstore.WithFaults(w.store, func(op objstore.Op) objstore.Fault {
		if do := meanwhile; op.Kind == objstore.OpList && do != nil {
			meanwhile = nil
			do()
		}
		return objstore.Fault{}
	})
}

func TestABackupDoesNotTakeACollectedLogForItsEnd(t *testing.T) {
	withVault(t, func(w, vault *world) {
		o := w.first()
		consumed := o.send(1, 2, 100)
		o.idle(time.Minute)
		o.ack(1, consumed[:1])
		must(w.backUp(stalling(w, func() { o.idle(time.Minute) }), vault.store))
		vault.restored().wantRecovered(1, consumed[1:])
	})
}

func TestDamageInTheSourceIsNeverBackedUp(t *testing.T) {
	for name, spoil := range map[string]func([]byte) []byte{
		"missing": func([]byte) []byte { return nil },
		"short":   func(data []byte) []byte { return data[:50] },
		"flipped": func(data []byte) []byte { data[500] ^= 1; return data },
	} {
		t.Run(name, func(t *testing.T) {
			withVault(t, func(w, vault *world) {
				o := w.first()
				good := o.send(1, 2, 100)
				must(w.backUp(w.store, vault.store))
				o.send(1, 1, 1000)
				key := o.lastKey
				o.idle(time.Minute)
				w.set(key, spoil(w.get(key)))
				_, err := w.backUp(w.store, vault.store)
				wantDamage(w.T, err, key)
				vault.restored().wantRecovered(1, good)
			})
		})
	}
}

func TestABackupMendsWhatTheOneBeforeHasLost(t *testing.T) {
	for _, prefix := range []string{packedPrefix, checkpointPrefix} {
		withVault(t, func(w, vault *world) {
			sent := w.first().send(1, 2, 1000)
			must(w.backUp(w.store, vault.store))
			vault.set(vault.keys(prefix)[0], []byte("cut short"))
			must(w.backUp(w.store, vault.store))
			vault.restored().wantRecovered(1, sent)
		})
	}
}

func TestWhatABackupWillNotWriteOver(t *testing.T) {
	withVault(t, func(w, vault *world) {
		w.first().send(1, 2, 100)
		if _, err := w.backUp(vault.store, objstore.NewMemory()); !errors.Is(err, errUnused) {
			t.Errorf("an empty source: %v", err)
		}
		if _, err := w.backUp(w.store, w.store); !errors.Is(err, errServed) {
			t.Errorf("the source itself: %v", err)
		}
		ctx, interrupt := context.WithCancel(w.Context())
		if _, err := Backup(ctx, w.store, vault.store, func(Copying) { interrupt() }); !errors.Is(Prepare(w.Context(), vault.store), errUnfinishedBackup) {
			t.Errorf("a first backup that ended in %v can be served", err)
		}
		interrupt()

		other := &world{w.T, objstore.NewMemory()}
		must(0, Prepare(w.Context(), other.store))
		other.first()
		if _, err := w.backUp(other.store, vault.store); err == nil || !strings.Contains(err.Error(), "another store") {
			t.Errorf("another store's backup: %v", err)
		}

		must(w.backUp(w.store, vault.store))
		var own []uint64
		if _, err := w.backUp(stalling(w, func() { own = vault.takeover().send(2, 1, 100) }), vault.store); !errors.Is(err, errOvertaken) {
			t.Errorf("a backup that is served meanwhile: %v", err)
		}
		if _, err := w.backUp(w.store, vault.store); !errors.Is(err, errServed) {
			t.Errorf("a backup that is being served: %v", err)
		}
		vault.restored().wantRecovered(2, own)
	})
}

func TestOfTwoBackupsAtOnceOneIsPublished(t *testing.T) {
	withVault(t, func(w, vault *world) {
		o := w.first()
		sent := o.send(1, 2, 100)
		_, err := w.backUp(stalling(w, func() {
			must(w.backUp(w.store, vault.store))
			o.ack(1, sent)
			o.send(1, 2, 100)
		}), vault.store)
		if !errors.Is(err, errOvertaken) {
			t.Errorf("the slower: %v", err)
		}
		vault.restored().wantRecovered(1, sent)
	})
}

// narrow is a store behind a proxy that refuses large requests.
type narrow struct{ objstore.Store }

func (n narrow) Create(ctx context.Context, key string, data []byte) (string, error) {
	if len(data) > 64<<10 {
		return "", objstore.ErrTooLarge
	}
	return n.Store.Create(ctx, key, data)
}

func TestABackupToAStoreThatTakesOnlySmallObjects(t *testing.T) {
	withVault(t, func(w, vault *world) {
		sent := w.first().send(1, 9, 1<<20)
		must(w.backUp(w.store, narrow{vault.store}))
		if again := must(w.backUp(w.store, narrow{vault.store})); again.Copied > 0 || vault.head().Format != piecesFormat {
			t.Errorf("%+v, in format %d", again, vault.head().Format)
		}
		vault.restored().wantRecovered(1, sent)
	})
}
