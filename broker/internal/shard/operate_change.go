package shard

import (
	"cmp"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/segment"
)

// editor purges, moves and retries messages, and deletes subscriptions, for an operator.
type editor struct {
	*turn
	agenda        *agenda
	calls         *calls
	deadLetters   *deadLetters
	destinations  *destinations
	directory     *directory
	holdings      *holdings
	ledger        *ledger.Ledger
	marks         *marks
	router        *router
	schedule      *schedule
	stepper       *stepper
	subscriptions *subscriptions
}

func (ed *editor) deleteSubscription(o *operation) *link.Error {
	h, err := ed.idleSubscription(o)
	if err == nil {
		ed.subscriptions.drop(h)
	}
	return err
}

func (ed *editor) idleSubscription(o *operation) (*holder, *link.Error) {
	if o.ClientID == "" || o.Subscription == "" {
		return nil, link.Errorf(link.Invalid, "name the subscription and its client id")
	}
	h, err := ed.directory.source(o, auth.Admin)
	if err == nil && h.consumer() != nil {
		err = link.Errorf(link.ClientIDInUse, "durable subscription %q of client %q is in use", h.Name, h.ClientID)
	}
	return h, err
}

const countMayBeLow = "the owner changed meanwhile, so the count may be too low"

// purgeCount is how many messages one step of a purge ends, if it need not read them.
const purgeCount = 16 << 10

// changeStep purges, moves or retries some waiting messages. Its answer waits for the commit, which paces the steps.
func (ed *editor) changeStep(o *operation) *link.Error {
	v, err := o.sieve()
	if err != nil {
		return err
	}
	rights := []auth.Right{auth.Admin}
	if o.Op != operate.Purge || !v.takesAll() {
		rights = append(rights, auth.Read) // a count of matches tells what the messages contain
	}
	h, err := ed.directory.source(o, rights...)
	if err == nil && o.Op == operate.Move {
		err = ed.checkMove(o, h)
	}
	if err != nil {
		return err
	}
	sp := span{holder: h, after: o.After, through: o.Through}
	switch {
	case h == nil:
		ed.calls.reply(o.call, operate.Step{})
	case o.rehearsal && o.Op != operate.Retry && v.takesAll():
		ed.countAll(o, sp)
	case o.Through == 0:
		sp.through = ed.holdings.lastNumber
		ed.stepper.endStep(o, operate.Step{}, sp)
	case o.Repeated && !o.rehearsal:
		ed.ledger.WaitForAll(o.conn.caller) // the original may not have committed
		ed.stepper.endStep(o, operate.Step{Changed: operate.Changed{Reason: countMayBeLow}}, sp)
	case o.Op == operate.Purge && v.takesAll():
		var step operate.Step
		for number := range roaring64.Values(sp.first(purgeCount)) {
			slot, _ := h.cursor.Get(number)
			ed.holdings.remove(h, number, h.headers(slot), o.User, ed.actor(o.conn))
			sp.after, step.Count = number, step.Count+1
		}
		ed.stepper.endStep(o, step, sp)
	default:
		count := sieveCount
		if v.takesAll() {
			count = fetchCount
		}
		ed.stepper.scanFor(o, sp, count, v, func(entries []segment.Entry, rest *span) (operate.Step, *link.Error) {
			return ed.changeEntries(o, entries, rest)
		})
	}
	return nil
}

func (ed *editor) checkMove(o *operation, from *holder) *link.Error {
	if err := checkSingle(o.To); err != nil {
		return err
	}
	if from == nil || from.Kind == state.Destination && o.To == from.Destination {
		return link.Errorf(link.Invalid, "the messages are in %s already", o.To)
	}
	if o.rehearsal {
		return o.need(o.To, auth.Write)
	}
	return ed.destinations.openForSending(o.conn, o.To)
}

func (ed *editor) changeEntries(o *operation, entries []segment.Entry, rest *span) (step operate.Step, _ *link.Error) {
	h := rest.holder
	defer ed.schedule.dropIdleJobs(h)
	for _, e := range entries {
		if _, waits := h.cursor.Get(e.Number); !waits {
			continue
		}
		var err *link.Error
		switch {
		case o.rehearsal:
			err = ed.wouldRefuse(o, forwarded(e.Message, h.source(e.Message)))
		case o.Op != operate.Purge:
			err = ed.move(o, h, e)
		case o.Schedule && !o.Has(auth.Admin, e.Message.Destination):
			err = o.need(e.Message.Destination, auth.Admin)
		default:
			ed.holdings.remove(h, e.Number, e.Message, o.User, ed.actor(o.conn))
		}
		switch {
		case err == nil:
			step.Count++
		case err.Code != link.NoSpace:
			step.Skipped, step.Reason = step.Skipped+1, cmp.Or(step.Reason, err.Text)
		case step.Count+step.Skipped == 0:
			return step, err
		default:
			rest.after = e.Number - 1
			return step, nil
		}
	}
	return step, nil
}

// move gives a waiting message to its new holders in the batch that takes it from the old.
func (ed *editor) move(o *operation, h *holder, e segment.Entry) *link.Error {
	defer ed.router.plan.reset()
	from, done := h.source(e.Message), "moved"
	m := ed.arrivingAgain(forwarded(e.Message, from))
	if o.Op == operate.Move {
		m = forwarded(m, o.To)
		ed.router.planRoute(m)
	} else {
		var err *link.Error
		if m, err = ed.planRetry(o.conn, m); err != nil {
			return err
		}
		done = "retried"
	}
	if !slices.ContainsFunc(ed.router.plan.stops, func(at stop) bool { return at.holder != nil }) {
		return link.Errorf(link.Invalid, "nothing at %s would keep the message", m.Destination)
	}
	if blocked := ed.router.obstacleToMove(false); blocked != nil {
		return errNoSpace(blocked.destination, blocked.limit)
	}
	if m.Trace.Sampled() {
		ed.trace(telemetry.Move, m, from, time.Time{}, telemetry.ReasonKey.String(byUser(done, o.User)), telemetry.TargetKey.String(m.Destination.String()))
	}
	ed.deadLetters.letters.recent.Remove(letterID{letterRoute{e.Message.Original, e.Message.Destination}, m.ID}) // or a second death would leave no letter
	slot, _ := h.cursor.Take(e.Number)
	var notBefore uint64
	if slot.Stored {
		notBefore = ed.ledger.Ticket()
	}
	ed.router.enact(nil, notBefore)
	ed.holdings.end(h, slot, e.Message, fate{state.Moved, ed.actor(o.conn), byUser(done, o.User)})
	ed.agenda.wake(h)
	return nil
}

// planRetry sends a dead letter straight to where it died. Routing it again would repeat the copies that lived.
func (ed *editor) planRetry(conn *connection, dead *segment.Message) (*segment.Message, *link.Error) {
	rejecter, err := ed.rejecter(dead)
	if err != nil {
		return nil, err
	}
	if err := ed.destinations.openForSending(conn, dead.Original); err != nil {
		return nil, err
	}
	d, err := ed.destinations.ensure(dead.Original)
	if err != nil {
		return nil, err
	}
	m := *dead
	m.Destination, m.Original, m.Expiration = dead.Original, segment.Destination{}, 0
	m.Properties = withoutSubscription(dead.Properties).Without(causeProperty).Without(expirationProperty).Without(modeProperty)
	p := planned{message: &m, first: len(ed.router.plan.stops)}
	if rejecter != nil {
		ed.router.plan.stops = append(ed.router.plan.stops, stop{d, rejecter})
	} else {
		ed.router.planStops(&p, d)
	}
	p.end = len(ed.router.plan.stops)
	ed.router.plan.messages = append(ed.router.plan.messages, p)
	return &m, nil
}

// rejecter returns the durable subscription that a dead letter is of, or nil if it is of its whole destination.
func (ed *editor) rejecter(dead *segment.Message) (*holder, *link.Error) {
	if _, ok := dead.Properties.Get(causeProperty); !ok || checkSingle(dead.Original) != nil {
		return nil, link.Errorf(link.Invalid, "message %s is not a dead letter", dead.ID)
	}
	name, named := dead.Properties.Get(operate.SubscriptionProperty)
	if !named || dead.Original.Kind.IsQueue() {
		return nil, nil
	}
	clientID, _ := dead.Properties.Get(operate.ClientIDProperty)
	h := ed.directory.durables[durableKey{clientID.Text, name.Text}]
	if h == nil || !h.covers(dead.Original) {
		return nil, link.Errorf(link.Invalid, "durable subscription %.200q of client %.200q no longer takes %s; move sends message %s to all its subscribers",
			name.Text, clientID.Text, dead.Original, dead.ID)
	}
	return h, nil
}
