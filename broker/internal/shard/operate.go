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

// operation is an operator's request, with what its user may see and change.
type operation struct {
	call
	operate.Request
	operate.Access
}

func (s *Shard) accessOf(conn *connection) operate.Access {
	return operate.Access{Config: s.config, Identity: auth.Identity{User: conn.User, Groups: conn.Groups}}
}

func (s *Shard) operate(c call, request []byte) {
	o := &operation{call: c, Access: s.accessOf(c.conn)}
	if err := json.Unmarshal(request, &o.Request); err != nil {
		s.finish(c, link.Errorf(link.Invalid, "the owner cannot read the request: %v", err))
		return
	}
	if c.repeated && (o.Op == operate.Import || o.Op == operate.Unsubscribe) {
		s.finishDurably(c)
		return
	}
	var err *link.Error
	switch o.Op {
	case operate.Totals:
		s.reply(c, s.totals(o))
	case operate.Destinations:
		s.reply(c, s.listDestinations(o))
	case operate.Consumers:
		s.reply(c, s.listConsumers(o))
	case operate.Routes:
		s.reply(c, s.listRoutes(o))
	case operate.Subscriptions:
		s.reply(c, s.listSubscriptions(o))
	case operate.Usage:
		s.reply(c, s.listHoldings(o))
	case operate.Inventory:
		s.reply(c, s.inventory(o))
	case operate.Explain:
		err = s.explain(o)
	case operate.Why:
		err = s.diagnose(o)
	case operate.Browse:
		err = s.browseStep(o)
	case operate.Purge, operate.Move, operate.Retry:
		err = s.changeStep(o)
	case operate.Import:
		s.finish(c, s.importLines(o))
	case operate.Unsubscribe:
		s.finish(c, s.deleteSubscription(o))
	default:
		err = link.Errorf(link.Invalid, "the owner does not know the request %q", o.Op)
	}
	if err != nil {
		s.finish(c, err)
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

// concerns reports whether a destination, or a part of a list, is among those that were asked about.
func (o *operation) concerns(d segment.Destination) bool {
	if o.Destination.IsZero() || o.Destination == d {
		return true
	}
	for _, part := range d.Parts() {
		if dispatch.Matches(o.Destination, part) || dispatch.Matches(part, o.Destination) {
			return true
		}
	}
	return false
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
func (s *Shard) source(o *operation, rights ...auth.Right) (*holder, *link.Error) {
	if o.Schedule {
		return s.schedule.holder, nil
	}
	if o.ClientID != "" || o.Subscription != "" {
		h := s.durables[durableKey{o.ClientID, o.Subscription}]
		if h == nil || !o.sees(h) && !o.Has(auth.Admin, h.Destination) || !o.concerns(h.Destination) {
			return nil, link.Errorf(link.BadDestination, "client %q has no durable subscription %q", o.ClientID, o.Subscription)
		}
		return h, o.need(h.Destination, rights...)
	}
	if err := checkSingle(o.Destination); err != nil {
		return nil, err
	}
	if err := o.need(o.Destination, rights...); err != nil {
		return nil, err
	}
	if !o.Destination.Kind.IsQueue() {
		return nil, link.Errorf(link.Invalid, "%s keeps no messages itself; name one of its durable subscriptions", o.Destination)
	}
	if d := s.destinations[o.Destination]; d != nil {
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

func (s *Shard) deleteSubscription(o *operation) *link.Error {
	if o.ClientID == "" || o.Subscription == "" {
		return link.Errorf(link.Invalid, "name the subscription and its client id")
	}
	h, err := s.source(o, auth.Admin)
	if err != nil {
		return err
	}
	if h.consumer() != nil {
		return link.Errorf(link.ClientIDInUse, "durable subscription %q of client %q is in use", h.Name, h.ClientID)
	}
	s.dropSubscription(h)
	return nil
}
