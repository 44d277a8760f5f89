package session

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// Attach gives the hub a new link to the owner of an epoch, and returns the
// function that takes that link's events. The hub at once describes its
// sessions and repeats its unconfirmed commands.
func (h *Hub) Attach(epoch uint64, up link.Uplink) link.Downlink {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.detach()
	if epoch != h.epoch && !h.handedOver {
		h.giveUpVolatile()
		h.givenToCrashed = h.transmitted
	}
	h.flush()
	h.up, h.epoch, h.handedOver, h.transmitted = up, epoch, false, h.lastSeq
	up(h.resume())

	generation := h.generation
	return func(events link.Events) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.generation == generation && events.Epoch == epoch {
			h.receive(events)
		}
	}
}

// Detach ends the current link. Sessions pause until the next.
func (h *Hub) Detach() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.detach()
}

// HandedOver says that an epoch's owner logged which commands it had acted on, so all the others can be sent again.
func (h *Hub) HandedOver(epoch uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.handedOver = h.handedOver || epoch == h.epoch
}

func (h *Hub) detach() {
	h.up, h.outbox = nil, nil
	h.generation++
	h.unlink()
	h.linked, h.unlink = context.WithCancel(context.Background())
}

// giveUpVolatile confirms the non-persistent sends that a crashed owner was
// given. It may have delivered them, and they may be lost but never doubled.
func (h *Hub) giveUpVolatile() {
	for seq, r := range h.requests.Between(0, h.transmitted) {
		if isVolatile(r.command) {
			h.finish(link.Result{Seq: seq})
		}
	}
}

func isVolatile(command link.Command) bool {
	switch c := command.(type) {
	case *link.Send:
		return !c.Message.Persistent
	case *link.Commit:
		return c.XID == "" &&
			!slices.ContainsFunc(c.Messages, func(m *segment.Message) bool { return m.Persistent }) &&
			!slices.ContainsFunc(c.Settlements, func(s link.Settlement) bool {
				return slices.ContainsFunc(s.Refs, func(r link.Ref) bool { return !r.Volatile })
			})
	}
	return false
}

func (h *Hub) resume() link.Commands {
	batch := link.Commands{Resume: &link.Resume{High: h.lastSeq, GivenToCrashed: h.givenToCrashed}}
	acknowledged := map[uint64][]link.Ref{}
	for _, r := range h.requests.All() {
		if ack, ok := r.command.(*link.Ack); ok {
			if c := h.consumers[ack.Consumer]; c != nil && ack.Outcome.GivesBack() {
				ack = c.stillToRelease(ack)
				r.command = ack
			}
			acknowledged[ack.Consumer] = append(acknowledged[ack.Consumer], ack.Refs...)
		}
		batch.List = append(batch.List, r.command)
	}
	for _, id := range slices.Sorted(maps.Keys(h.sessions)) {
		s := h.sessions[id]
		s.flushed = 0
		if s.admitted {
			batch.Resume.Connections = append(batch.Resume.Connections, s.resumed(acknowledged))
		}
		for _, c := range s.consumers {
			batch.List = append(batch.List, c.unnumbered()...)
		}
	}
	return batch
}

func (s *Session) resumed(acknowledged map[uint64][]link.Ref) link.ResumedConnection {
	connect := *s.connect
	r := link.ResumedConnection{Connect: &connect, Age: max(1, time.Since(s.opened)), Unflushed: s.unflushed}
	if s.closed {
		// Its names may already be in other hands; it only has sends to finish.
		connect.ID, connect.ClientID = "", ""
	} else {
		r.Temporary = slices.SortedFunc(maps.Keys(s.temporary), func(a, b segment.Destination) int { return cmp.Compare(a.Name, b.Name) })
		for _, id := range slices.Sorted(maps.Keys(s.producers)) {
			r.Producers = append(r.Producers, s.producers[id])
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.consumers)) {
		c := s.consumers[id]
		if !c.admitted {
			continue
		}
		resumed := link.ResumedConsumer{
			Subscribe: c.subscribe,
			Charged:   c.charged,
			Unsettled: acknowledged[id],
			Groups:    slices.Collect(maps.Keys(c.groups)),
			Active:    c.active,
			Stopped:   c.closed || c.browsedAll,
		}
		if len(acknowledged[id]) == 0 && c.unsettled.Len() > 0 {
			resumed.Silence = time.Since(c.busySince)
		}
		for _, d := range c.unsettled.All() {
			if !d.forfeited {
				resumed.Unsettled = append(resumed.Unsettled, d.ref)
			}
		}
		if c.subscribe.Browser {
			resumed.Unsettled = []link.Ref{c.browsed}
		}
		r.Consumers = append(r.Consumers, resumed)
	}
	return r
}

// noteSettled keeps what the next owner needs to say for how long a consumer has sat on its messages.
func (h *Hub) noteSettled(command link.Command) {
	note := func(s *link.Settlement) {
		if c := h.consumers[s.Consumer]; c != nil {
			c.busySince = h.heard
		}
	}
	switch command := command.(type) {
	case *link.Ack:
		note(&command.Settlement)
	case *link.Commit:
		for i := range command.Settlements {
			note(&command.Settlements[i])
		}
	}
}

// unnumbered repeats what the consumer has asked for without a confirmation.
func (c *Consumer) unnumbered() []link.Command {
	var commands []link.Command
	if c.resize != nil {
		commands = append(commands, c.resize)
	}
	if c.pull != nil {
		commands = append(commands, c.pull)
	}
	if a := &c.allowance; a.drain != nil && !a.drainOwed {
		commands = append(commands, a.drain)
	}
	return commands
}
