package journal

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/objstore"
)

func (w *world) challenge() Head { return must(Challenge(w.Context(), w.store, w.head(), "rival")) }

func TestAnIdleOwnerOnlyReadsHead(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		o.ack(1, o.send(1, 100, 1000)[1:])
		o.idle(15*time.Second + time.Millisecond)
		o.forget()
		o.idle(5 * time.Minute)
		o.Abandon()
		if gets := o.count(objstore.OpGet, headKey); gets != 600 || len(o.ops) != gets {
			w.Errorf("%d requests in 300 s, %d of them for head", len(o.ops), gets)
		}
	})
}

func TestAPermitStartsWithItsRead(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.takeover()
		if !o.listen(time.Nanosecond, func() bool { return !o.permit.IsZero() }) {
			w.Fatal("no permit came with the takeover")
		}
		first := o.permit
		o.on(objstore.OpGet, headKey, -1, objstore.Fault{DelayAfter: time.Second})
		o.await("a permit", func() bool { return o.permit != first })
		if left := time.Until(o.permit); left <= 0 || left >= ChallengePatience-time.Second {
			w.Errorf("a read of 1 s gave a permit for another %v", left)
		}
	})
}

func TestAChallengeIsAnsweredAndHeadNeverRepeats(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		seen := map[string]bool{}
		for range 10 {
			challenged := w.challenge()
			if again := w.challenge(); again != challenged {
				w.Errorf("a standing challenge was replaced by %+v", again)
			}
			o.idle(watchInterval + time.Millisecond)
			if _, err := Challenge(w.Context(), w.store, Head{Epoch: 1, version: challenged.version}, "rival"); !errors.Is(err, objstore.ErrChanged) {
				w.Errorf("a challenge of a stale head: %v", err)
			}
			if _, _, err := Takeover(w.Context(), w.store, challenged, Options{}); !errors.Is(err, ErrFenced) {
				w.Errorf("a takeover after the answer: %v", err)
			}
			data := string(w.get(headKey))
			if w.head().Challenge != "" || seen[data] {
				w.Fatalf("head is %s", data)
			}
			seen[data] = true
		}
	})
}

func TestAChallengeIsAnsweredDuringRecovery(t *testing.T) {
	inWorld(t, func(w *world) {
		w.first().Abandon()
		v := w.view()
		v.on(objstore.OpList, "", 1, objstore.Fault{DelayBefore: 2 * time.Second})
		time.AfterFunc(time.Second, func() { w.challenge() })
		if must(w.tryTakeover(v, 0)); w.head().Challenge != "" {
			w.Error("the challenge still stands")
		}
	})
}

func TestAnOwnerWhosePutsKeepFailingSaysSoAndStopsAnswering(t *testing.T) {
	for _, fault := range []objstore.Fault{{FailBefore: errInjected}, {DelayBefore: time.Hour}} {
		inWorld(t, func(w *world) {
			o := w.first()
			o.on(objstore.OpCreate, "", -1, fault)
			o.add(o.batch(1, 1, 100))
			if !o.listen(5*time.Second, func() bool { return o.trouble != nil }) {
				w.Fatal("no trouble was reported")
			}
			challenged := w.challenge()
			if o.idle(ChallengePatience); w.head() != challenged || o.permit.After(time.Now()) {
				w.Errorf("head is %+v, and the permit has %v left", w.head(), time.Until(o.permit))
			}
			o.spoil(nil)
			o.await("recovery", func() bool { return o.trouble == nil && o.committed == o.ticket && o.permit.After(time.Now()) })
		})
	}
}

func TestAnIdleOwnerNoticesAFailingStore(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.takeover()
		o.on(objstore.OpGet, "", -1, objstore.Fault{FailBefore: errInjected})
		if o.idle(5 * time.Second); !errors.Is(o.trouble, errInjected) {
			w.Errorf("trouble is %v", o.trouble)
		}
		o.spoil(nil)
		if o.idle(time.Second); o.trouble != nil {
			w.Errorf("trouble is still %v", o.trouble)
		}
	})
}

func TestAnIdleOwnerNoticesThatItWasReplaced(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.takeover()
		w.takeover()
		if o.idle(time.Second); !errors.Is(o.fenced, ErrFenced) {
			w.Errorf("fenced is %v", o.fenced)
		}
	})
}

func TestHeadKeepsItsFormatAndWhatALaterReleaseHasAdded(t *testing.T) {
	inWorld(t, func(w *world) {
		w.first().Abandon()
		later := fieldsOf(w.head())
		later["tide"] = []byte(`{"height":3}`)
		w.set(headKey, wrapJSON(headMagic, firstFormat, later))
		w.challenge()
		o := w.takeover()
		o.send(1, 1, 10)
		o.idle(10 * time.Second)
		if text := string(w.get(headKey)); !strings.HasPrefix(text, "WMQH 1 ") || !strings.Contains(text, `"tide":{"height":3}`) || w.head().Checkpoint == "" {
			w.Errorf("after a challenge, a claim and a checkpoint, head is %s", text)
		}
		must(0, o.RaiseFormat(w.Context(), 2))
		o.Abandon()
		w.takeover()
		if text := string(w.get(headKey)); !strings.HasPrefix(text, "WMQH 2 ") || w.head().Format != 2 {
			w.Errorf("after a raise and a claim, head is %s", text)
		}
	})
}
