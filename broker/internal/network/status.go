package network

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// maxShares bounds the destinations in a status.
const maxShares = 1000

// Status is a bridge as operators see it.
type Status struct {
	Name     string `json:"name"`
	Instance string `json:"instance"`
	Broker   string `json:"broker,omitempty"`
	Address  string `json:"address"`
	// Direction is that of the messages: "in", "out" or "both".
	Direction string    `json:"direction"`
	Dialled   bool      `json:"dialled"`
	Open      bool      `json:"open"`
	Since     time.Time `json:"since,omitzero"`
	Traffic
	Destinations []Share `json:"destinations"`
}

// Traffic is what a bridge has carried since it opened, and what keeps it from carrying more.
type Traffic struct {
	// Demand is the consumers and durable subscriptions over there that it serves.
	Demand    int    `json:"demand"`
	InFlight  int    `json:"inFlight"`
	Forwarded int64  `json:"forwarded"`
	Received  int64  `json:"received"`
	Problem   string `json:"problem,omitempty"`
}

// Share is one destination's traffic.
type Share struct {
	Destination segment.Destination `json:"destination"`
	Traffic
}

// bridges returns those that are open, and those to dial that are not, with the reason.
func (n *Network) bridges() (open []*Bridge, down map[*config.Bridge]error) {
	n.change(func() { open, down = slices.Collect(maps.Keys(n.open)), maps.Clone(n.down) })
	for _, b := range open {
		delete(down, b.Settings)
	}
	return open, down
}

// Statuses lists this instance's bridges, open or not, in no order.
func (n *Network) Statuses() []Status { return n.statuses(true) }

func (n *Network) statuses(withShares bool) (all []Status) {
	open, down := n.bridges()
	for _, b := range open {
		s := Status{Name: b.Settings.Name, Instance: n.Hub.Instance(), Broker: b.PeerName, Address: b.Address,
			Direction: b.direction(), Dialled: b.Dialled, Open: true, Since: b.since.UTC()}
		s.Forwarded, s.Received = b.counts.forwarded.Load(), b.counts.received.Load()
		b.forwarding(func(f *forwarder) { s.Demand, s.InFlight = len(f.demands), len(f.transfers) })
		if withShares {
			s.Destinations = b.shares()
		}
		all = append(all, s)
	}
	for settings, why := range down {
		all = append(all, Status{Name: settings.Name, Instance: n.Hub.Instance(), Address: settings.Addresses[0].Address, Dialled: true,
			Direction: Terms{Settings: settings, Dialled: true}.direction(), Traffic: Traffic{Problem: why.Error()}, Destinations: []Share{}})
	}
	return all
}

func (b *Bridge) shares() []Share {
	byDestination := map[segment.Destination]Traffic{}
	b.mu.Lock()
	for d, flow := range b.flows {
		byDestination[d] = Traffic{Forwarded: flow.forwarded.Load(), Received: flow.received.Load()}
	}
	if b.forwarder != nil {
		for _, o := range b.forwarder.outlets {
			t := byDestination[o.from]
			if t.InFlight += o.inFlight; !o.back {
				t.Demand += o.demands
			}
			if o.refusal != nil {
				t.Problem = o.refusal.Error()
			}
			byDestination[o.from] = t
		}
	}
	b.mu.Unlock()
	shares := []Share{}
	for d, t := range byDestination {
		if !d.IsZero() && !d.Kind.IsTemporary() {
			shares = append(shares, Share{d, t})
		}
	}
	slices.SortFunc(shares, func(a, b Share) int {
		return cmp.Or(cmp.Compare(a.Destination.Kind, b.Destination.Kind), cmp.Compare(a.Destination.Name, b.Destination.Name))
	})
	return shares[:min(len(shares), maxShares)]
}

// Diagnose says what each of this instance's bridges does with a destination's messages.
func (n *Network) Diagnose(d segment.Destination) (reasons []operate.Reason) {
	add := func(name, to, verdict string) {
		reasons = append(reasons, operate.Reason{Code: "bridge", Text: fmt.Sprintf("Bridge %s to %s %s.", name, to, verdict)})
	}
	open, down := n.bridges()
	for _, b := range open {
		b.forwarding(func(f *forwarder) { add(b.Settings.Name, b.PeerName, f.verdictOn(d)) })
	}
	for settings, why := range down {
		if carries(settings, d) {
			add(settings.Name, settings.Addresses[0].Address, "is down: "+why.Error())
		}
	}
	slices.SortFunc(reasons, func(a, b operate.Reason) int { return cmp.Compare(a.Text, b.Text) })
	return reasons
}

func (f *forwarder) verdictOn(d segment.Destination) string {
	if !carries(f.Settings, d) {
		return "does not carry it: its connector excludes it, or does not include it"
	}
	demands, inFlight, replays := 0, 0, false
	for _, o := range f.outlets {
		switch {
		case !dispatch.Matches(o.from, d):
		case o.refusal != nil:
			return fmt.Sprintf("leaves it alone for %v at a time: %v", retryAfter, o.refusal)
		case o.back:
			replays = true
		default:
			demands, inFlight = demands+o.demands, inFlight+o.inFlight
		}
	}
	if demands == 0 {
		return "forwards nothing: it has no consumer there"
	}
	verdict := fmt.Sprintf("forwards it (consumers there: %d; messages that await confirmation: %d)", demands, inFlight)
	if d.Kind == segment.Queue && !replays {
		verdict += ", but not what came from there, as replayWhenNoConsumers is off"
	}
	return verdict
}
