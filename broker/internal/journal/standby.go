package journal

import (
	"maps"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
)

// StandbyFormat is the storage format that a standby needs: an older release would take over without waiting for it.
const StandbyFormat = 2

// Standby is the instance that may hold confirmed batches of an epoch which the bucket lacks.
type Standby struct {
	Instance string `json:"instance"`
	Epoch    uint64 `json:"epoch"`
}

// Named says that head has been seen to name a standby, or with "" nobody.
type Named struct{ Instance string }

// Name has head name a standby that confirms up to maxTail bytes, or with "" nobody.
// It never blocks, and must not be called again before [Named] has come.
func (j *Journal) Name(instance string, maxTail int) {
	var standby Standby
	if instance != "" {
		standby = Standby{instance, j.Epoch()}
		j.committer.numbering.Store(true)
		j.maxTail.Store(int64(maxTail))
	}
	j.workers.Go(func() {
		j.yield("name", j.Epoch())
		err := j.watcher.amend(j.ctx, &amendment{apply: func(h *Head) {
			if h.Standby = standby; instance != "" {
				h.Format = max(h.Format, StandbyFormat)
			}
		}})
		if err != nil {
			return
		}
		if instance == "" {
			j.maxTail.Store(0)
		}
		j.outbox.send(Named{instance})
	})
}

func (j *Journal) hasStandby() bool { return j.maxTail.Load() > 0 }

// Relax says whether the standby confirms, so that only a pressing batch cannot wait for Options.StandbyInterval.
func (j *Journal) Relax(relaxed bool) { j.committer.inbox.put(&submission{relax: &relaxed}) }

// inherit returns what segment 0 carries: what the standby's tail has beyond
// the sealed log or, if we are not the standby, word that it may be lost.
func (j *Journal) inherit(im *image, options Options) *submission {
	s, standby := &submission{forced: true}, j.claim.Standby
	if standby.Instance == "" || standby.Epoch != im.at.epoch { // a later epoch has dealt with it
		return s
	}
	var why error
	if standby.Instance == options.Instance {
		var batches []*state.Batch
		if batches, why = options.Tail(standby.Epoch, im.lastBatch); why == nil {
			for _, batch := range batches {
				s.records, s.messages = append(s.records, batch.Records...), append(s.messages, batch.Messages...)
			}
			s.records = state.Coalesce(s.records)
			j.space.adopting.Store(true)
			j.log.Info("adopting the standby's tail", "epoch", standby.Epoch, "batches", len(batches), "messages", len(s.messages))
			return s
		}
	}
	j.log.Error("taking over without the standby, so what was confirmed in the last moments of the former owner may be lost; "+
		"if the standby comes back, it sends those messages to the queue "+state.LostAndFound,
		"epoch", standby.Epoch, "standby", standby.Instance, "error", why)
	s.records = append(markAllDispatched(im.state),
		state.LostTail{Epoch: standby.Epoch, Standby: standby.Instance, LastBatch: im.lastBatch, Noticed: time.Now().UnixMilli()})
	return s
}

// markAllDispatched stands in for the marks of a tail that is lost.
func markAllDispatched(s *state.State) (marks []state.Record) {
	for _, id := range slices.Sorted(maps.Keys(s.Holders)) {
		if numbers := s.Holders[id].Numbers(); !numbers.IsEmpty() {
			marks = append(marks, state.Dispatched{Holder: id, Through: numbers.Maximum()})
		}
	}
	return marks
}
