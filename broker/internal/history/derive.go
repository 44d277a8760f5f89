package history

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// itemsAtOnce is for how many messages headers are read back together.
const itemsAtOnce = 4096

// derivation turns the events of one segment into rows.
type derivation struct {
	*journal.Passage
	log  *journal.Follower
	from state.Position // rows before it are in a file
	emit func(state.Position, *fullRow) error

	waiting []occurrence
	unknown *roaring64.Bitmap // the numbers among those whose headers must be read
}

// occurrence is one message of an event.
type occurrence struct {
	*state.Event
	state.Item
	at       state.Position
	template *brief
}

func (d *derivation) run(ctx context.Context) error {
	d.unknown = roaring64.New()
	at := d.At
	for i := range d.Events {
		e := &d.Events[i]
		template := d.template(e, e.Destination)
		for item := range d.items(e) {
			if at.Compare(d.from) >= 0 {
				o := occurrence{e, item, at, template}
				if d.waiting = append(d.waiting, o); o.needsHeaders() {
					d.unknown.Add(item.Number)
				}
			}
			if at.Row++; len(d.waiting) == itemsAtOnce {
				if err := d.emitWaiting(ctx); err != nil {
					return err
				}
			}
		}
	}
	return d.emitWaiting(ctx)
}

// needsHeaders is true of every purge, since only the purged copy's own headers can undo it.
func (o *occurrence) needsHeaders() bool {
	return o.Kind == state.Purged || o.Holder != 0 && o.Kind != state.Replayed && o.ID == segment.MessageID{}
}

func (d *derivation) items(e *state.Event) iter.Seq[state.Item] {
	h := d.log.Holder(e.Holder)
	if len(e.Items) > 0 || h == nil {
		return slices.Values(e.Items)
	}
	return func(yield func(state.Item) bool) {
		kept := roaring64.New()
		for _, lane := range h.Kept {
			if lane != nil {
				kept.Or(lane)
			}
		}
		for number := range roaring64.Values(kept) {
			if !yield(state.Item{Number: number}) {
				return
			}
		}
	}
}

// template returns what all rows of an event have in common.
func (d *derivation) template(e *state.Event, at segment.Destination) *brief {
	own := d.name(e.Holder, at)
	t := &brief{Time: e.Time, Event: eventName(e.Kind), Destination: own.Destination, Subscription: own.Subscription,
		Actor: text(e.Actor), Reason: text(e.Reason)}
	for _, taker := range e.Takers {
		t.Holders = append(t.Holders, d.name(taker, at))
	}
	return t
}

// name goes by the message's destination for a holder that has those of several.
func (d *derivation) name(id state.HolderID, at segment.Destination) holder {
	h := d.log.Holder(id)
	if h == nil {
		return holder{Destination: text(at.String())}
	}
	several := h.Destination.IsZero() || dispatch.IsPattern(h.Destination.Name) || strings.Contains(h.Destination.Name, ",")
	if h.Kind == state.Destination || !several || at.IsZero() {
		at = h.Destination
	}
	return holder{text(at.String()), text(h.Label())}
}

func (d *derivation) emitWaiting(ctx context.Context) error {
	headers, err := d.log.Headers(ctx, d.unknown)
	if err != nil {
		return err
	}
	var r fullRow
	for i := range d.waiting {
		o := &d.waiting[i]
		r = fullRow{row: row{brief: *o.template}}
		if m := headers[o.Number]; m != nil && o.needsHeaders() {
			if !m.Persistent {
				continue // the schedule keeps those too
			}
			if o.ID = m.ID; o.Destination.IsZero() {
				r.brief = *d.template(o.Event, m.Destination)
			}
			if o.Kind == state.Purged {
				r.setHeaders(m)
			}
		}
		d.complete(&r, o)
		if err := d.emit(o.at, &r); err != nil {
			return err
		}
	}
	d.waiting = d.waiting[:0]
	d.unknown.Clear()
	return nil
}

func (d *derivation) complete(r *fullRow, o *occurrence) {
	if r.Number = int64(o.Number); o.ID != (segment.MessageID{}) {
		r.MessageID = text(o.ID.String())
	}
	for _, number := range o.Copies {
		r.Copies = append(r.Copies, int64(number))
	}
	if !r.isArrival() {
		return
	}
	at, found := slices.BinarySearchFunc(d.Messages, o.Number, func(e segment.Entry, number uint64) int { return cmp.Compare(e.Number, number) })
	if found {
		r.setMessage(d.Messages[at].Message, !o.Bodiless)
	}
}
