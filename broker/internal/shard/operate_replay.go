package shard

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// replayer sends messages of the history again, and says where those of a trace are now.
type replayer struct {
	*turn
	calls        *calls
	destinations *destinations
	directory    *directory
	holdings     *holdings
	ledger       *ledger.Ledger
	router       *router
	schedule     *schedule
}

// holderFinder finds holders by the history's names for them, for the length of one request.
type holderFinder struct {
	directory *directory
	durables  map[string]*holder
}

func (f *holderFinder) find(k operate.Keeper) *holder {
	switch k.Subscription {
	case state.ScheduleLabel:
		return f.directory.schedule
	case "", state.RetainedLabel:
		if d := f.directory.byName[k.Destination]; d != nil {
			return d.holder
		}
		return nil
	}
	if f.durables == nil {
		f.durables = map[string]*holder{}
		for _, h := range f.directory.durables {
			f.durables[h.Label()] = h
		}
	}
	if h := f.durables[k.Subscription]; h != nil && (h.Destination == k.Destination || h.covers(k.Destination)) {
		return h
	}
	return nil
}

func (rp *replayer) locate(o *operation) []operate.Whereabouts {
	finder := holderFinder{directory: rp.directory}
	for i := range o.Whereabouts {
		w := &o.Whereabouts[i]
		if w.Subscription == state.RetainedLabel {
			w.State = "retained" // or its replacement would have a row
		} else if h := finder.find(w.Keeper); h != nil && o.Reads(w.Destination) {
			for _, number := range w.Numbers {
				rp.describe(w, h, number)
			}
		}
		w.Numbers = nil
	}
	return o.Whereabouts
}

func (rp *replayer) describe(w *operate.Whereabouts, h *holder, number uint64) {
	if _, waits := h.cursor.Get(number); waits {
		w.State, w.Deliveries = "waiting", h.counts.Get(number)
		if h.Kind == state.Schedule {
			w.State, w.Due = "scheduled", time.UnixMilli(rp.schedule.jobsOf([]segment.Entry{{Number: number, Message: new(segment.Message)}})[number].Due).UTC()
		}
	}
	for _, a := range h.attachments() {
		if a.flights.Get(number) != nil {
			w.State, w.Deliveries, w.Consumer = "in-flight", h.counts.Get(number), a.consumer.ID
		}
	}
	if w.State == "" && h.inFlight > 0 {
		for _, branch := range rp.holdings.byID {
			if slices.Contains(branch.Locked, state.Ref{Holder: h.Holder, Number: number}) {
				w.State, w.Consumer = "prepared", branch.Name
			}
		}
	}
}

// replay begins a run, or sends one step of it whole. A later run ends an earlier one, which may not have seen what it sent.
func (rp *replayer) replay(o *operation) *link.Error {
	if err := cmp.Or(checkSingle(o.Destination), o.need(o.Destination, auth.Admin, auth.Read)); err != nil {
		return err
	}
	run := segment.MessageID{Producer: "replay " + o.Destination.String(), Sequence: int64(o.Run)}
	later := segment.MessageID{Producer: run.Producer, Sequence: run.Sequence + 1}
	switch {
	case !rp.keepsHistory():
		return link.Errorf(link.Unavailable, "the owner keeps no history, so it could not remember what was replayed; start it with --history")
	case o.Run == 0:
		run.Sequence = int64(rp.holdings.newNumber())
		rp.ledger.NoteAccepted(run)
		rp.calls.reply(o.call, operate.Step{Through: uint64(run.Sequence)})
		return nil
	case o.Repeated:
		rp.ledger.WaitForAll(o.conn.caller) // the original may not have committed
		rp.calls.reply(o.call, operate.Step{Changed: operate.Changed{Reason: countMayBeLow}})
		return nil
	case rp.ledger.HasAccepted(later):
		return link.Errorf(link.ClientIDInUse, "another replay of %s has begun", o.Destination)
	}
	defer rp.router.plan.reset()
	var step operate.Step
	var sent []func()
	finder := &holderFinder{directory: rp.directory}
	for _, parcel := range o.Parcels {
		notes, err := rp.plan(o, finder, parcel, &step)
		if sent = append(sent, notes...); err != nil {
			return err
		}
	}
	if blocked := rp.router.obstacleToPlan(); blocked != nil {
		return errNoSpace(blocked.destination, blocked.limit)
	}
	rp.router.enact(nil, rp.ledger.Ticket())
	for _, note := range sent {
		note()
	}
	rp.ledger.Record(state.Produced{Producer: run.Producer, Sequence: run.Sequence}) // an outcome, so that the answer waits for the rows
	rp.calls.reply(o.call, step)
	return nil
}

// plan adds a parcel to the plan, and returns what notes the replay of its messages.
func (rp *replayer) plan(o *operation, finder *holderFinder, parcel operate.Parcel, step *operate.Step) (notes []func(), err *link.Error) {
	holders, err := rp.open(o, finder, parcel, step)
	if err != nil {
		return nil, err
	}
	routed := parcel.Routed || len(parcel.To) == 1 && parcel.To[0].Subscription == state.ScheduleLabel
	actor, origin := rp.actor(o.conn), operate.ReplayOrigin(o.Destination, parcel.Routed)
	var items []state.Item
	d := state.NewDecoder(parcel.Messages)
	for d.More() {
		number, original := d.Uint(), d.Message()
		if original == nil {
			break
		}
		if !routed && len(holders) == 0 {
			step.Skipped++
			continue
		}
		m := rp.asReplayed(original)
		if routed {
			m = forwarded(m, parcel.To[0].Destination)
		}
		switch {
		case parcel.Routed:
			rp.router.planRoute(m)
		case routed:
			err = rp.schedule.planAccepted(m)
		default:
			rp.planInto(m, parcel.To, holders)
		}
		if err != nil {
			return nil, err
		}
		p := &rp.router.plan.messages[len(rp.router.plan.messages)-1]
		p.madeBy, p.origin = actor, origin
		items, step.Count = append(items, state.Item{Number: number, ID: original.ID}), step.Count+1
	}
	if d.Close() != nil {
		return nil, link.Errorf(link.Invalid, "the owner cannot read the messages to replay")
	}
	for i, to := range parcel.To {
		e := state.Event{Time: rp.now.UnixMicro(), Kind: state.Replayed, Destination: to.Destination, Actor: actor, Reason: parcel.Reason, Items: items}
		if !routed && len(holders) > 0 && holders[i] != nil {
			e.Holder = holders[i].Holder
		}
		if len(items) > 0 && (routed || e.Holder != 0) {
			notes = append(notes, func() { rp.holdings.chronicler.events = append(rp.holdings.chronicler.events, e) })
		}
	}
	return notes, nil
}

// open checks the rights on a parcel's targets. It returns their holders, with nil for one that is gone, or none if all are.
func (rp *replayer) open(o *operation, finder *holderFinder, parcel operate.Parcel, step *operate.Step) (holders []*holder, err *link.Error) {
	if len(parcel.To) == 0 {
		return nil, link.Errorf(link.Invalid, "the messages to replay have no target")
	}
	for _, to := range parcel.To {
		if err = o.need(to.Destination, auth.Admin, auth.Write); err != nil {
			if !o.Reads(to.Destination) {
				err = link.Errorf(link.Forbidden, "user %q lacks the rights on a destination that held the messages; replay with --to", o.User)
			}
			return nil, err
		}
		if parcel.Routed || to.Subscription == state.ScheduleLabel {
			return nil, rp.destinations.openForSending(o.conn, to.Destination)
		}
		if to.Subscription == "" {
			if _, err = rp.destinations.ensure(to.Destination); err != nil {
				return nil, err
			}
		}
		h := finder.find(to)
		if holders = append(holders, h); h == nil {
			step.Reason = cmp.Or(step.Reason, "the subscription "+to.String()+" no longer exists; replay with --to")
		}
	}
	if !slices.ContainsFunc(holders, func(h *holder) bool { return h != nil }) {
		return nil, nil
	}
	return holders, nil
}

// planInto gives a message to holders past all routes and selectors. Routing it again would repeat the copies that were not asked for.
func (rp *replayer) planInto(m *segment.Message, names []operate.Keeper, holders []*holder) {
	holders = slices.DeleteFunc(slices.Clone(holders), func(h *holder) bool { return h == nil })
	if len(names) == 1 && holders[0].wide {
		m = forwarded(m, names[0].Destination)
	}
	rp.router.planInstead(m, func() {
		for _, h := range holders {
			rp.directory.countersFor(h, m).Enqueued++
		}
		rp.holdings.keep(m, rp.ledger.Ticket(), holders...)
	}, holders...)
}

// asReplayed gives the message a new id, or a JMS client would take it for a duplicate. Its time to live starts afresh.
func (rp *replayer) asReplayed(original *segment.Message) *segment.Message {
	m := *original
	m.ID, m.Trace = rp.newMessageID(), segment.Trace{}
	m.Properties = m.Properties.WithStamps(segment.Stamps{Arrived: rp.now.UnixMilli()}).
		With(operate.ReplayedProperty, segment.Value{Type: segment.Bool, Number: 1}).
		With(operate.ReplayOfProperty, segment.StringValue(original.ID.String()))
	if m.Expiration = 0; original.Timestamp > 0 && original.Expiration > original.Timestamp {
		m.Expiration = rp.now.UnixMilli() + original.Expiration - original.Timestamp
	}
	return &m
}
