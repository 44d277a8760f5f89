package shard

import (
	"encoding/json"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// operator passes each of the operators' requests to the part that serves it.
type operator struct {
	*turn
	calls     *calls
	diagnoser *diagnoser
	editor    *editor
	explainer *explainer
	importer  *importer
	listings  *listings
	replayer  *replayer
	retained  *retainedLister
	stepper   *stepper
	surveyor  *surveyor
	usher     *usher
}

// operation is an operator's request, with what its user may see and change.
type operation struct {
	call
	operate.Request
	operate.Access
	rehearsal bool // it changes nothing
}

func (op *operator) operate(c call, request []byte) {
	o := &operation{call: c, Access: op.accessOf(c.conn)}
	if err := json.Unmarshal(request, &o.Request); err != nil {
		op.calls.finish(c, link.Errorf(link.Invalid, "the owner cannot read the request: %v", err))
		return
	}
	if c.Repeated && (o.Op == operate.Import || o.Op == operate.Unsubscribe) {
		op.calls.finishDurably(c)
		return
	}
	if o.Fresh {
		op.surveyor.before(o, func() { op.serve(o) })
	} else {
		op.serve(o)
	}
}

func (op *operator) serve(o *operation) {
	var err *link.Error
	c := o.call
	switch o.Op {
	case operate.Totals:
		op.calls.reply(c, op.listings.totals(o))
	case operate.Destinations:
		op.calls.reply(c, op.listings.destinations(o))
	case operate.Consumers:
		op.calls.reply(c, op.listings.consumers(o))
	case operate.Routes:
		op.calls.reply(c, op.listings.routes(o))
	case operate.MQTTSessions:
		op.calls.reply(c, op.listings.mqttSessions(o))
	case operate.Subscriptions:
		op.calls.reply(c, op.listings.subscriptions(o))
	case operate.Usage:
		op.calls.reply(c, op.listings.largestHolders(o))
	case operate.Inventory:
		op.calls.reply(c, op.listings.inventory(o))
	case operate.Explain:
		err = op.explainer.explain(o)
	case operate.Why:
		err = op.diagnoser.diagnose(o)
	case operate.Browse:
		err = op.stepper.browseStep(o)
	case operate.Purge, operate.Move, operate.Retry:
		err = op.editor.changeStep(o)
	case operate.Locate:
		op.calls.reply(c, op.replayer.locate(o))
	case operate.Replay:
		err = op.replayer.replay(o)
	case operate.Connections:
		op.calls.reply(c, op.usher.list(o))
	case operate.Kick:
		err = op.usher.kick(o)
	case operate.Pause, operate.Resume:
		err = op.editor.pauseOrResume(o)
	case operate.Rehearse:
		err = op.rehearse(o)
	case operate.Retaining, operate.Retained, operate.RetainedByMQTT:
		op.retained.serve(o)
	case operate.Import:
		op.calls.finish(c, op.importer.importLines(o))
	case operate.Unsubscribe:
		op.calls.finish(c, op.editor.deleteSubscription(o))
	default:
		err = link.Errorf(link.Invalid, "the owner does not know the request %q", o.Op)
	}
	if err != nil {
		op.calls.finish(c, err)
	}
}

// need refuses an operation whose user lacks one of these rights on a destination.
func (o *operation) need(d segment.Destination, rights ...auth.Right) *link.Error {
	for _, right := range rights {
		if !o.Has(right, d) {
			return link.Errorf(link.Forbidden, "user %q lacks the %s right on %s", o.User, right, d)
		}
	}
	return nil
}

func (o *operation) sees(h *holder) bool {
	switch h.Kind {
	case state.Schedule, state.Branch:
		return o.Everywhere(auth.Read)
	case state.Durable:
		return o.ReadsSubscription(h.Destination, h.User)
	}
	return o.Reads(h.Destination)
}

// source returns the holder whose messages an operation is about. The
// schedule's rights go by message, and its holder is nil until it has had one.
func (dir *directory) source(o *operation, rights ...auth.Right) (*holder, *link.Error) {
	if o.Schedule {
		return dir.schedule, nil
	}
	if o.ClientID != "" || o.Subscription != "" {
		h := dir.durables[durableKey{o.ClientID, o.Subscription}]
		if h == nil || !o.sees(h) && !o.Has(auth.Admin, h.Destination) || !o.Concerns(h.Destination) {
			return nil, link.Errorf(link.BadDestination, "client %q has no durable subscription %q", o.ClientID, o.Subscription)
		}
		return h, o.need(h.Destination, rights...)
	}
	if err := checkSingle(o.Destination); err != nil && dir.byName[o.Destination] == nil {
		return nil, err
	}
	if err := o.need(o.Destination, rights...); err != nil {
		return nil, err
	}
	if !o.Destination.Kind.IsQueue() {
		return nil, link.Errorf(link.Invalid, "%s keeps no messages itself; name one of its durable subscriptions", o.Destination)
	}
	if d := dir.byName[o.Destination]; d != nil {
		return d.holder, nil
	}
	return nil, link.Errorf(link.BadDestination, "%s does not exist", o.Destination)
}

func checkSingle(d segment.Destination) *link.Error {
	parts, err := split(d)
	switch {
	case err != nil:
		return link.Errorf(link.Invalid, "%v", err)
	case parts[0] != d || dispatch.IsPattern(d.Name):
		return link.Errorf(link.Invalid, "%q is not the name of one destination", d)
	}
	return nil
}
