package shard

import (
	"cmp"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// chronicler logs what happens to persistent messages, for the history. Each event
// is in the batch of the outcome that it tells of. While history is off it does nothing.
//
// A prepared branch counts as no holder: its messages come in when it commits.
type chronicler struct {
	*turn
	ledger *ledger.Ledger

	events []state.Event // of this turn
	kept   keeping
	// unkept is the bytes of the messages that are on their way to the store for the history alone, oldest first.
	unkept      []unkeptBatch
	unkeptBytes int64
}

// keeping is where the latest message has gone, until the event that explains that.
type keeping struct {
	message *segment.Message
	numbers []uint64
	takers  []state.HolderID
}

type unkeptBatch struct {
	ticket uint64
	bytes  int64
}

// fate is why something happened to a message.
type fate struct {
	kind          state.EventKind
	actor, reason string
}

// replaced is the fate of a message that has outlived its use, such as a retained one.
var replaced = fate{kind: state.Expired, reason: "it was replaced or cleared"}

// KeepHistory starts logging events. keepsBodies says whether those of a destination may be kept.
func (s *Shard) KeepHistory(keepsBodies func(segment.Destination) bool) { s.keepsBodies = keepsBodies }

func (t *turn) keepsHistory() bool { return t.keepsBodies != nil }

// actor names a connection's user and client, or with nil the broker itself.
func (t *turn) actor(conn *connection) string {
	if conn == nil || !t.keepsHistory() {
		return ""
	}
	if conn.actor == "" {
		conn.actor = cmp.Or(conn.User, "anonymous") + " (" + cmp.Or(conn.ClientID, conn.ID) + ")"
	}
	return conn.actor
}

// taken follows each keep of a message.
func (ch *chronicler) taken(m *segment.Message, number uint64, holders []*holder) {
	if !ch.keepsHistory() || !m.Persistent {
		return
	}
	k := &ch.kept
	if k.message == nil || k.message.ID != m.ID {
		k.reset()
	}
	before := len(k.takers)
	for _, h := range holders {
		if h.keepsDurably(m) && h.Kind != state.Branch {
			k.takers = append(k.takers, h.Holder)
		}
	}
	if len(k.takers) > before {
		k.message, k.numbers = m, append(k.numbers, number)
	}
}

func (k *keeping) reset() { k.message, k.numbers, k.takers = nil, k.numbers[:0], k.takers[:0] }

func (k *keeping) has(id segment.MessageID) bool { return k.message != nil && k.message.ID == id }

// admit notes a message that has come in and has just been given to its holders. Reached counts those, durable or not.
func (hs *holdings) admit(m *segment.Message, actor, reason string, reached int) {
	ch := hs.chronicler
	if !ch.keepsHistory() || !m.Persistent {
		return
	}
	e := state.Event{Kind: state.Accepted, Destination: m.Destination, Actor: actor, Reason: reason,
		Bodiless: !ch.keepsBodies(m.Destination) || !m.Original.IsZero() && !ch.keepsBodies(m.Original)}
	if k := &ch.kept; k.has(m.ID) {
		last := len(k.numbers) - 1
		e.Takers = k.takers
		ch.note(e, state.Item{Number: k.numbers[last], ID: m.ID, Copies: append([]uint64(nil), k.numbers[:last]...)})
		k.reset()
		return
	}
	if e.Bodiless {
		m = withoutBody(m)
	}
	if !ch.hasRoomFor(m) {
		return
	}
	verdict := "only kept in memory, for " + strconv.Itoa(reached) + " subscribers or temporary queues"
	if reached == 0 {
		e.Kind, verdict = state.Unrouted, "no queue or subscriber took it"
	}
	e.Reason = strings.TrimPrefix(reason+"\n"+verdict, "\n")
	number := hs.newNumber()
	ch.ledger.Write(number, m)
	ch.note(e, state.Item{Number: number, ID: m.ID})
}

// hasRoomFor bounds the messages that no holder keeps. Nobody waits for them to be stored, so no flow control does.
func (ch *chronicler) hasRoomFor(m *segment.Message) bool {
	for ; len(ch.unkept) > 0 && ch.ledger.IsStored(ch.unkept[0].ticket); ch.unkept = ch.unkept[1:] {
		ch.unkeptBytes -= ch.unkept[0].bytes
	}
	size := int64(m.Size())
	if ch.unkeptBytes > 0 && ch.unkeptBytes+size > ch.options.Memory/4 {
		ch.noticeAbout(m, slog.LevelWarn, "the store is behind, so the history leaves out messages that no queue or durable subscription keeps",
			"destination", m.Destination)
		return false
	}
	if n := len(ch.unkept); n == 0 || ch.unkept[n-1].ticket != ch.ledger.Ticket() {
		ch.unkept = append(ch.unkept, unkeptBatch{ticket: ch.ledger.Ticket()})
	}
	ch.unkept[len(ch.unkept)-1].bytes += size
	ch.unkeptBytes += size
	return true
}

// admitPlanned is admit for a message of the plan.
func (rt *router) admitPlanned(p *planned, actor string) {
	if !rt.keepsHistory() || p.instead != nil && !rt.holdings.chronicler.kept.has(p.message.ID) {
		return // a request to the broker itself is no message
	}
	reached := 0
	for _, at := range rt.plan.stopsOf(p) {
		if at.holder != nil {
			reached++
		}
	}
	rt.holdings.admit(p.message, actor, describeHops(p.origin, p.hops), reached)
}

// describeHops gives each decision a line that starts with its target in quotes, by which a reader's rights are judged.
func describeHops(origin string, hops []dispatch.Hop) string {
	if len(hops) == 0 {
		return origin
	}
	b := []byte(origin)
	for _, hop := range hops {
		if len(b) > 0 {
			b = append(b, '\n')
		}
		if b = strconv.AppendQuote(b, hop.To.String()); hop.Refusal == "" {
			b = append(append(b, " took it: "...), hop.Rule...)
		} else {
			b = append(append(b, " passed it over: "...), hop.Rule...)
		}
		if hop.Selector != "" {
			b = strconv.AppendQuote(append(b, " with the selector "...), asTyped(hop.Selector))
		}
		if hop.Refusal != "" {
			b = append(append(b, "; "...), hop.Refusal...)
		}
	}
	return string(b)
}

// befall notes what has happened to a holder's message, whose headers may be nil, and where it has just gone.
func (hs *holdings) befall(h *holder, slot cursors.Slot, m *segment.Message, f fate) {
	ch := hs.chronicler
	if !ch.keepsHistory() {
		return
	}
	wentOn := m != nil && f.kind != state.Acknowledged && ch.kept.has(m.ID)
	if h.isVolatile(slot) || m != nil && !m.Persistent {
		if wentOn { // as a dead letter, which is persistent
			hs.admit(ch.kept.message, f.actor, f.reason, 1)
		}
		return
	}
	e, s := state.Event{Kind: f.kind, Holder: h.Holder, Actor: f.actor, Reason: f.reason}, state.Item{Number: slot.Number}
	if m != nil {
		e.Destination, s.ID = h.source(m), m.ID
	}
	if wentOn {
		e.Takers, s.Copies = ch.kept.takers, slices.Clone(ch.kept.numbers)
	}
	ch.note(e, s)
	ch.kept.reset()
}

// dropped notes that a holder ends with whatever it has.
func (ch *chronicler) dropped(h *holder) {
	if ch.keepsHistory() && !h.storeless && h.Kind != state.Branch && h.Kind != state.Subscriber && ch.ledger.IsDeclared(h.Holder) {
		ch.events = append(ch.events, state.Event{Time: ch.now.UnixMicro(), Kind: state.Purged, Holder: h.Holder,
			Actor: ch.actor(ch.acting), Reason: "its queue or subscription was deleted"})
	}
}

// likeEvents is how many of the turn's latest events an item may join. One of another holder is in no order with it.
const likeEvents = 8

func (ch *chronicler) note(e state.Event, s state.Item) {
	for i := len(ch.events) - 1; i >= max(0, len(ch.events)-likeEvents); i-- {
		like := &ch.events[i]
		if like.Kind == e.Kind && like.Holder == e.Holder && like.Destination == e.Destination && like.Actor == e.Actor &&
			like.Reason == e.Reason && like.Bodiless == e.Bodiless && slices.Equal(like.Takers, e.Takers) && len(like.Items) > 0 {
			like.Items = append(like.Items, s)
			return
		}
		if like.Holder == e.Holder || like.Kind != e.Kind {
			break
		}
	}
	e.Time, e.Takers, e.Items = ch.now.UnixMicro(), slices.Clone(e.Takers), []state.Item{s}
	ch.events = append(ch.events, e)
}

// endTurn puts the turn's events into its batch.
func (ch *chronicler) endTurn() {
	for _, e := range ch.events {
		ch.ledger.Mention(e)
	}
	clear(ch.events)
	ch.events = ch.events[:0]
	ch.kept.reset()
}
