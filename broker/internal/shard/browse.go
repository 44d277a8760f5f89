package shard

import (
	"log/slog"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// browsers serves the consumers that only look.
type browsers struct {
	*turn
	agenda    *agenda
	directory *directory
	outflow   *outflow
	pager     *pager
}

// browser shows a consumer copies of what its queues had when it began, unacknowledged messages included.
type browser struct {
	parts    []browsePart // still to show
	page     []segment.Entry
	fetching bool
}

type browsePart struct {
	holder  *holder
	numbers *roaring64.Bitmap
}

// start starts a browse, or goes on with one whose last delivery was after.
func (bs *browsers) start(c *consumer, after link.Ref) {
	b := &browser{}
	for _, d := range bs.directory.matching(c.parts) {
		if d.name.Kind.IsQueue() && bs.authorizeSource(c.conn, d.name) == nil {
			for _, numbers := range slices.Backward(d.holder.numbers(true)) {
				b.parts = append(b.parts, browsePart{d.holder, numbers})
			}
		}
	}
	if i := slices.IndexFunc(b.parts, func(p browsePart) bool { return p.holder.Holder == after.Holder }); i >= 0 {
		b.parts = b.parts[i:]
		b.parts[0].numbers.RemoveRange(0, after.Number+1)
	}
	c.browse = b
	bs.agenda.feed(c)
}

func (bs *browsers) proceed(c *consumer) {
	for b := c.browse; c.browse == b && !b.fetching && c.admitted; {
		switch {
		case len(b.parts) == 0:
			c.browse = nil
			c.send(link.Delivery{})
		case len(b.page) > 0:
			if !bs.show(c, b.parts[0].holder, b.page[0]) {
				return
			}
			b.page = b.page[1:]
		case b.parts[0].numbers.IsEmpty():
			b.parts = b.parts[1:]
		default:
			b.fetching = true
			bs.pager.fetch(b.parts[0].holder, b.parts[0].numbers, func(entries []segment.Entry, err *link.Error) {
				if b.page, b.fetching = entries, false; err != nil && !c.stopped {
					bs.notice(slog.LevelError, "a browse ends at messages that cannot be read", "error", err)
					bs.agenda.evict(c.conn, err)
				}
				bs.agenda.feed(c)
			})
		}
	}
}

// show gives a browser a copy if it wants one, and reports false if that must wait for room.
func (bs *browsers) show(c *consumer, h *holder, e segment.Entry) bool {
	deliveries := h.deliveries(e.Number)
	if e.Message.Expired(bs.now.UnixMilli()) || !dispatch.Selects(c.selector, e.Message, h.Destination, deliveries) {
		return true
	}
	if !c.hasRoom() {
		return false
	}
	c.send(link.Delivery{Ref: link.Ref{Holder: h.Holder, Number: e.Number, Volatile: true},
		Message: e.Message, Destination: h.Destination, Deliveries: deliveries})
	bs.outflow.sent(c.conn, e.Message)
	return true
}
