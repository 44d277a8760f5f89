package shard

import (
	"cmp"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// importer takes in what an export wrote.
type importer struct {
	*turn
	destinations  *destinations
	directory     *directory
	recents       *recents
	holdings      *holdings
	ledger        *ledger.Ledger
	limits        *limits
	retained      *retainedIndex
	schedule      *schedule
	subscriptions *subscriptions
}

// importLines puts messages back where an export found them, past all routes.
// It adds all of them or none; only destinations and subscriptions may remain of a failure.
func (im *importer) importLines(o *operation) *link.Error {
	type imported struct {
		*operate.Message
		decoded *segment.Message
		holder  *holder
	}
	var messages []imported
	var retained []*segment.Message
	for _, line := range o.Lines {
		var err *link.Error
		switch {
		case line.Message != nil && line.Retained:
			m, invalid := line.Message.Decode()
			if invalid != nil {
				return link.Errorf(link.Invalid, "%v", invalid)
			}
			m.ID, m.Properties = cmp.Or(m.ID, im.newMessageID()), m.Properties.Without("JMSXUserID")
			retained, err = append(retained, m), im.checkRetained(o, m)
		case line.Message != nil:
			m := imported{Message: line.Message}
			m.decoded, m.holder, err = im.placeImport(o, line)
			messages = append(messages, m)
		case line.Subscription != nil:
			err = im.importSubscription(o, line.Subscription)
		default:
			_, err = im.importDestination(o, line.Destination)
		}
		if err != nil {
			return err
		}
	}
	for _, m := range retained {
		im.retain(m)
	}
	for _, m := range messages {
		if m.decoded.ID == (segment.MessageID{}) {
			m.decoded.ID = im.newMessageID()
		}
		im.keep(m.holder, m.decoded, m.Message)
		im.holdings.admit(m.decoded, im.actor(o.conn), "imported", 1)
	}
	return nil
}

// keep gives a holder a message, with the due time and the deliveries that it is described with.
func (im *importer) keep(h *holder, m *segment.Message, described *operate.Message) {
	if h.Kind == state.Schedule {
		im.schedule.add(m, state.Job{Due: described.Due.UnixMilli(), Repeats: described.Repeats}, described.Deliveries)
		return
	}
	im.directory.countersFor(h, m).Enqueued++
	im.holdings.countDeliveries(h, im.holdings.keep(m, 0, h), m, described.Deliveries)
}

func (im *importer) importDestination(o *operation, name segment.Destination) (*destination, *link.Error) {
	plain := segment.Destination{Kind: name.Kind, Name: strings.NewReplacer("*", "_", ">", "_").Replace(name.Name)} // a pattern can name a queue
	if err := cmp.Or(checkSingle(plain), o.need(name, auth.Admin)); err != nil {
		return nil, err
	}
	if topics, _, _ := im.config.Routes.Source(name); im.config.Routes.IsStanding(name) && !o.Reads(topics) {
		return nil, o.need(topics, auth.Read)
	}
	if name.Kind.IsTemporary() || isAdvisory(name) || plain != name && name.Kind != segment.Queue {
		return nil, link.Errorf(link.Invalid, "%s cannot be imported", name)
	}
	d, err := im.destinations.ensure(name)
	if err == nil && !im.ledger.IsDeclared(d.holder.Holder) {
		im.ledger.Declare(d.holder.Declare)
	}
	return d, err
}

// maySpeakFor refuses a user who speaks for another, unless that user administers everything.
func (o *operation) maySpeakFor(user string) *link.Error {
	if user != "" && user != o.User && !o.Everywhere(auth.Admin) {
		return link.Errorf(link.Forbidden, "importing in the name of user %q needs the admin right on all destinations", user)
	}
	return nil
}

func (im *importer) importSubscription(o *operation, given *operate.Subscription) *link.Error {
	topics, err := split(given.Destination)
	if err = cmp.Or(err, o.need(given.Destination, auth.Admin, auth.Read), o.maySpeakFor(given.User)); err != nil {
		return err
	}
	compiled, invalid := selector.Compile(given.Selector)
	if invalid != nil {
		return link.Errorf(link.BadSelector, "%v", invalid)
	}
	if given.ClientID == "" || given.Name == "" || max(len(given.ClientID), len(given.Name), len(given.User)) > MaxNameLength {
		return link.Errorf(link.Invalid, "a subscription needs a clientId and a name of 1 to %d bytes", MaxNameLength)
	}
	for _, topic := range topics {
		if topic.Kind != segment.Topic {
			return link.Errorf(link.Invalid, "a durable subscription needs a topic, and %s is none", topic)
		}
	}
	key := durableKey{given.ClientID, given.Name}
	declare := state.Declare{Destination: joinList(topics), Selector: given.Selector, NoLocal: given.NoLocal, User: given.User, OfflineSince: im.now.UnixMilli()}
	if h := im.directory.durables[key]; h != nil {
		if !h.matches(declare) {
			return link.Errorf(link.Invalid, "client %q has a different subscription called %q; delete that first", h.ClientID, h.Name)
		}
		return nil
	}
	h, err := im.subscriptions.createDurable(key, declare, compiled)
	if err != nil {
		return err
	}
	h.fresh = false
	im.ledger.Declare(h.Declare)
	return nil
}

// placeImport returns a line's message and the holder that will keep it.
func (im *importer) placeImport(o *operation, line operate.Line) (m *segment.Message, h *holder, err *link.Error) {
	m, invalid := line.Message.Decode()
	if invalid != nil {
		return nil, nil, link.Errorf(link.Invalid, "%v", invalid)
	}
	m.Properties = m.Properties.Without("JMSXUserID")
	if h, err = im.holderFor(o, m, line); err != nil {
		return nil, nil, err
	}
	if limit := im.limits.on(h, h.keepsDurably(m)); limit != "" {
		return nil, nil, errNoSpace(m.Destination, limit)
	}
	return m, h, nil
}

// holderFor returns the holder that a line puts its message in, if the user may do that.
func (im *importer) holderFor(o *operation, m *segment.Message, line operate.Line) (h *holder, err *link.Error) {
	if _, err = split(m.Destination); err != nil {
		return nil, err
	}
	if err = cmp.Or(o.need(m.Destination, auth.Admin, auth.Write), o.maySpeakFor(m.UserID)); err != nil {
		return nil, err
	}
	switch given := line.Subscription; {
	case !line.Message.Due.IsZero():
		t, err := readTimetable(m)
		if repeats := line.Message.Repeats; err == nil && t.period == 0 && (repeats < 0 || repeats > MaxRepeats) {
			err = link.Errorf(link.OverLimit, "over the limit of %d repeats without a %s", MaxRepeats, scheduledPeriod)
		}
		if err == nil && line.Message.Deliveries > 0 && (checkSingle(m.Destination) != nil || !m.Destination.Kind.IsQueue()) {
			err = link.Errorf(link.Invalid, "a scheduled redelivery needs one queue, and %s is none", m.Destination)
		}
		if err != nil {
			return nil, err
		}
		h = im.schedule.holder()
	case given != nil:
		if h = im.directory.durables[durableKey{given.ClientID, given.Name}]; h == nil || !h.covers(m.Destination) {
			return nil, link.Errorf(link.Invalid, "client %q has no subscription %q to %s; its own line must come first", given.ClientID, given.Name, m.Destination)
		}
	case !m.Destination.Kind.IsQueue():
		return nil, link.Errorf(link.Invalid, "a message of %s needs the subscription that keeps it", m.Destination)
	case dispatch.IsPattern(m.Destination.Name) && im.directory.byName[m.Destination] == nil:
		return nil, checkSingle(m.Destination)
	default:
		d, err := im.importDestination(o, m.Destination)
		if err != nil {
			return nil, err
		}
		h = d.holder
	}
	return h, nil
}
