package shard

import (
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/dispatch"
)

// eligible returns the consumers that may be given messages.
func (h *holder) eligible() []*attachment {
	switch {
	case !h.started || h.isPaused():
		return nil
	case h.exclusive != nil:
		return []*attachment{h.exclusive}
	}
	return h.consumers.Members()
}

// choose returns the consumer that gets a message: its group's owner, or the
// first by precedes. It is nil if none with room wants it.
func (h *holder) choose(slot cursors.Slot) *attachment {
	m := slot.Item.Message
	if m.GroupID != "" && h.exclusive == nil {
		if owner, ok := h.groups.Owner(m.GroupID); ok {
			if owner.takes(slot) {
				return owner
			}
			return nil
		}
	}
	var best *attachment
	for _, a := range h.consumers.Candidates(m, h.Destination) {
		if a.taking && (best == nil || a.precedes(best)) && a.takes(slot) {
			best = a
		}
	}
	return best
}

// ampleGroups is where a consumer's groups stop counting against it. Many are never closed,
// and a newcomer would otherwise get every new one until it had as many as the others.
const ampleGroups = 512

// precedes reports whether a consumer is served before one that joined earlier.
func (a *attachment) precedes(earlier *attachment) bool {
	switch {
	case a.priority() != earlier.priority():
		return a.priority() > earlier.priority()
	case a.holder.policy.StrictOrderDispatch:
		return false
	case min(a.groups, ampleGroups) != min(earlier.groups, ampleGroups):
		return a.groups < earlier.groups
	}
	return a.turn < earlier.turn
}

// takeGroup gives the consumer a group that has no owner, and reports whether it had none.
func (a *attachment) takeGroup(group string) bool {
	assigned := a.holder.groups.Assign(group, a)
	if assigned {
		a.groups++
	}
	return assigned
}

func (h *holder) endGroup(group string) {
	if owner, ok := h.groups.Owner(group); ok {
		owner.groups--
		h.groups.End(group)
	}
}

func (a *attachment) takes(slot cursors.Slot) bool {
	return a.taking && a.positions[slot.Lane] <= slot.Number && a.wants(slot)
}

// wants applies a queue consumer's filters. A subscription has applied them on arrival.
func (a *attachment) wants(slot cursors.Slot) bool {
	c, h, m := a.consumer, a.holder, slot.Item.Message
	if member, reserved := h.reserved[slot.Number]; reserved {
		return member == c.conn.ClientID
	}
	if h.Kind != state.Destination || c.selector == nil && !c.NoLocal {
		return true
	}
	return (!c.NoLocal || !c.conn.sent(m)) && dispatch.Selects(c.selector, m, h.Destination, h.deliveries(slot.Number))
}
