package shard

import (
	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/segment"
)

// rehearse answers as the order would.
func (op *operator) rehearse(o *operation) *link.Error {
	switch o.Op, o.rehearsal = o.Of, true; o.Op {
	case operate.Purge, operate.Move, operate.Retry:
		return op.editor.changeStep(o)
	case operate.Kick:
		return op.usher.kick(o)
	case operate.Unsubscribe:
		h, err := op.editor.idleSubscription(o)
		if err == nil {
			op.calls.reply(o.call, operate.Changed{Count: h.depth()})
		}
		return err
	case operate.Delete:
		return op.editor.rehearseDelete(o)
	}
	return link.Errorf(link.Invalid, "the owner cannot rehearse the request %q", o.Op)
}

// rehearseDelete counts the messages of a destination and of the subscriptions that would go with it.
func (ed *editor) rehearseDelete(o *operation) *link.Error {
	if err := o.need(o.Destination, auth.Admin); err != nil {
		return err
	}
	d := ed.directory.byName[o.Destination]
	if d == nil {
		return link.Errorf(link.BadDestination, "%s does not exist", o.Destination)
	}
	if d.hasOwnConsumers() {
		return link.Errorf(link.ClientIDInUse, "destination %s still has an active consumer", d.name)
	}
	lost := operate.Changed{Count: d.holder.depth()}
	for _, h := range d.subscribers.Members() {
		if h.isTiedToTopic() {
			lost.Count += h.depth()
		}
	}
	ed.calls.reply(o.call, lost)
	return nil
}

// countAll is a step of an order that takes every message, which needs no look at them.
func (ed *editor) countAll(o *operation, sp span) {
	var step operate.Step
	if o.Through == 0 {
		sp.after, sp.through, step.Count = ed.holdings.lastNumber, ed.holdings.lastNumber, sp.holder.cursor.Len()
	} else if numbers := sp.first(purgeCount); !numbers.IsEmpty() {
		sp.after, step.Count = numbers.Maximum(), int(numbers.GetCardinality())
	}
	ed.stepper.endStep(o, step, sp)
}

// wouldRefuse returns why an order would leave a message where it is, as far as that is known without routing it.
func (ed *editor) wouldRefuse(o *operation, m *segment.Message) *link.Error {
	switch {
	case o.Op == operate.Retry:
		if _, err := ed.rejecter(m); err != nil {
			return err
		}
		return o.need(m.Original, auth.Write)
	case o.Schedule:
		return o.need(m.Destination, auth.Admin)
	}
	return nil
}
