package shard

import (
	"cmp"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/internal/retain"
	"github.com/weirmq/weirmq/segment"
)

// retainedLister shows an operator the retained messages, in both places that keep them.
type retainedLister struct {
	*turn
	calls     *calls
	directory *directory
	holdings  *holdings
	retained  *retainedIndex
	stepper   *stepper
}

func (rl *retainedLister) serve(o *operation) {
	var h *holder
	switch d := rl.directory.byName[o.Destination]; {
	case o.Op == operate.Retaining:
		rl.calls.reply(o.call, rl.topics(o))
		return
	case o.Op == operate.RetainedByMQTT:
		h = rl.retained.holder
	case d != nil && d.holder.isTopic():
		h = d.holder
	}
	if h == nil {
		rl.calls.reply(o.call, operate.Step{})
		return
	}
	wanted := sieve{headers: func(m *segment.Message) bool {
		topic := h.source(m)
		return retain.IsMarked(m) && !m.Expired(rl.now.UnixMilli()) && o.Concerns(topic) && o.Reads(topic)
	}}
	sp := span{holder: h, after: o.After, through: cmp.Or(o.Through, rl.holdings.lastNumber)}
	rl.stepper.scanFor(o, sp, fetchCount, wanted, func(entries []segment.Entry, _ *span) (operate.Step, *link.Error) {
		entries = slices.DeleteFunc(entries, func(e segment.Entry) bool { return len(e.Message.Body) == 0 }) // it only clears
		return operate.Step{Messages: rl.stepper.describeEntries(h, entries)}, nil
	})
}

func (rl *retainedLister) topics(o *operation) (topics []segment.Destination) {
	for _, h := range inOrder(rl.holdings.byID) {
		if h.isTopic() && h.depth() > 0 && !h.Destination.Kind.IsTemporary() && o.Concerns(h.Destination) && o.sees(h) {
			topics = append(topics, h.Destination)
		}
	}
	return topics
}

// checkRetained readies the place of a message that is to be its topic's retained one.
func (im *importer) checkRetained(o *operation, m *segment.Message) *link.Error {
	if err := cmp.Or(checkSingle(m.Destination), o.need(m.Destination, auth.Admin, auth.Write), o.maySpeakFor(m.UserID)); err != nil {
		return err
	}
	if m.Destination.Kind != segment.Topic || len(m.Body) == 0 {
		return link.Errorf(link.Invalid, "a retained message needs a topic and a body")
	}
	if _, fromMQTT := m.Properties.Get(link.QoSProperty); fromMQTT {
		im.retained.open() // the instance has seen to the store's format
	}
	h := im.retained.holder
	if !im.retained.takes(m) {
		d, err := im.importDestination(o, m.Destination)
		if err != nil {
			return err
		}
		h = d.holder
	} else if err := im.retained.checkNames(m.Destination); err != nil {
		return err
	}
	if limit := im.limits.on(h, h.keepsDurably(m)); limit != "" {
		return errNoSpace(m.Destination, limit)
	}
	return nil
}

func (im *importer) retain(m *segment.Message) {
	if d := im.directory.byName[m.Destination]; d != nil {
		im.recents.retain(d, retain.Marked(m), 0)
	} else {
		im.retained.retain(m.Destination, retain.Marked(m), 0)
	}
}
