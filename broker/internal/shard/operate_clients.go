package shard

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/segment"
)

// usher lists the clients of all instances for an operator, and shows them out.
type usher struct {
	*turn
	calls       *calls
	connections *connections
	flow        *flowControl
	roster      *roster
}

const (
	maxKickedShown = 100
	maxHoldsShown  = 5
)

// clients returns the connections that an operation names, in no order. An HTTP request is one only while it receives or has a lease.
func (us *usher) clients(o *operation) []*connection {
	var named []*connection
	for _, conn := range us.roster.connections {
		if (!conn.Quiet || len(conn.consumers) > 0) && o.names(conn) {
			named = append(named, conn)
		}
	}
	return named
}

func (o *operation) names(conn *connection) bool {
	is := func(wanted, actual string) bool { return wanted == "" || wanted == actual }
	if !is(o.ID, conn.ID) || !is(o.ClientID, conn.ClientID) || !is(o.Login, conn.User) ||
		!is(strings.ToLower(o.Protocol), conn.Protocol) || !is(o.Instance, conn.instance.name) {
		return false
	}
	if o.Search != "" && !strings.Contains(strings.ToLower(conn.ID+"\n"+conn.ClientID+"\n"+conn.User+"\n"+conn.Remote), strings.ToLower(o.Search)) {
		return false
	}
	return o.Destination.IsZero() || conn.uses(o.Concerns)
}

// uses reports whether the connection consumes from, has a producer for or has last sent to a destination that passes.
func (conn *connection) uses(passes func(segment.Destination) bool) bool {
	for _, c := range conn.consumers {
		if passes(c.Destination) {
			return true
		}
	}
	for _, p := range conn.producers {
		if !p.Destination.IsZero() && passes(p.Destination) {
			return true
		}
	}
	return conn.sending != nil && passes(conn.sending.lastTo)
}

func (us *usher) list(o *operation) operate.Page[operate.Connection] {
	named := us.clients(o)
	for _, sender := range us.roster.senders.Values() {
		if us.now.Sub(sender.sending.lastAt) < senderMemory && o.names(sender) {
			named = append(named, sender)
		}
	}
	type ranked struct {
		*connection
		rank float64
	}
	var all []ranked
	seesAll := o.Everywhere(auth.Read)
	for _, conn := range named {
		if seesAll || conn.User == o.User {
			all = append(all, ranked{conn, us.rank(conn, o.Sort)})
		}
	}
	return pageOf(o, all, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(b.rank, a.rank), strings.Compare(a.ID, b.ID))
	}, func(r ranked) operate.Connection { return us.describe(o, r.connection) })
}

func (us *usher) rank(conn *connection, by string) float64 {
	switch c := us.measure(conn); by {
	case "sendRate":
		return c.SendRate
	case "sendByteRate":
		return c.SendByteRate
	case "deliveryRate":
		return c.DeliveryRate
	case "inFlight":
		return float64(c.InFlight)
	case "held":
		return c.Held
	}
	return us.now.Sub(conn.since).Seconds()
}

func (us *usher) measure(conn *connection) operate.Connection {
	listed := operate.Connection{
		ID: conn.ID, ClientID: conn.ClientID, User: conn.User, Protocol: conn.Protocol, Remote: conn.Remote,
		Instance: conn.instance.name, Peer: conn.Peer, Since: conn.since.UTC(),
		Delivered: conn.deliveries.total, DeliveryRate: conn.deliveries.perSecond(us.now),
		BlockedProducers: len(conn.held), Temporary: len(conn.temporary),
	}
	if s := conn.sending; s != nil {
		listed.Sent, listed.SendRate, listed.LastSentTo = s.messages.total, s.messages.perSecond(us.now), s.lastTo
		listed.SentBytes, listed.SendByteRate = s.bytes.total, s.bytes.perSecond(us.now)
	}
	for _, c := range conn.consumers {
		count, longest := c.holding(us.now)
		listed.InFlight, listed.Held = listed.InFlight+count, max(listed.Held, longest.Seconds())
		if !c.stopped {
			listed.Consumers++
		}
	}
	return listed
}

func (us *usher) describe(o *operation, conn *connection) operate.Connection {
	listed := us.measure(conn)
	for _, c := range conn.consumers {
		for _, a := range c.attachments {
			if a.flights.Len() > 0 && o.Reads(a.holder.Destination) {
				listed.Holds = append(listed.Holds, a.holder.Destination)
			}
		}
	}
	slices.SortFunc(listed.Holds, compareDestinations)
	listed.Holds = slices.Compact(listed.Holds)
	listed.Holds = listed.Holds[:min(len(listed.Holds), maxHoldsShown)]
	return listed
}

// kick closes connections as if their sockets had broken, except that no message is blamed for it.
func (us *usher) kick(o *operation) *link.Error {
	switch {
	case !o.Everywhere(auth.Admin) || !o.Everywhere(auth.Read):
		return link.Errorf(link.Forbidden, "user %q needs the admin and read rights on all queues and topics to close connections", o.User)
	case o.ID == "" && o.ClientID == "" && o.Login == "":
		return link.Errorf(link.Invalid, "name the connections by id, client id or user")
	}
	named := us.clients(o)
	slices.SortFunc(named, func(a, b *connection) int { return strings.Compare(a.ID, b.ID) })
	kicked := operate.Kicked{Connections: []operate.Connection{}}
	reason := link.Errorf(link.Unavailable, "an operator has closed the connection")
	for _, conn := range named {
		if !conn.instance.linked { // it would not hear of it, and bring the connection back
			kicked.Skipped, kicked.Reason = kicked.Skipped+1, cmp.Or(kicked.Reason, "its instance "+conn.instance.name+" is out of reach")
			continue
		}
		listed := us.describe(o, conn)
		if kicked.Count, kicked.InFlight = kicked.Count+1, kicked.InFlight+listed.InFlight; kicked.Count <= maxKickedShown {
			kicked.Connections = append(kicked.Connections, listed)
		}
		if !o.rehearsal {
			us.flow.failHeld(conn, reason)
			us.connections.evict(conn, reason)
		}
	}
	if o.Repeated {
		kicked.Reason = cmp.Or(kicked.Reason, countMayBeLow)
	}
	us.calls.reply(o.call, kicked)
	return nil
}
