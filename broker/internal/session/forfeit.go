package session

import "github.com/weirmq/weirmq/broker/internal/link"

// forfeit notes that some of the consumer's messages have gone to others. It spares those of a
// commit that is under way: they may be missing only because that has been applied, and not yet stored.
func (c *Consumer) forfeit(refs []link.Ref) {
	gone := make(map[link.Ref]bool, len(refs))
	for _, ref := range refs {
		gone[ref] = true
	}
	for _, d := range c.unsettled.All() {
		if gone[d.ref] && (d.tx == nil || !d.tx.finished) {
			d.forfeited, c.hasForfeited = true, true
		}
	}
}

// settlement returns what a commit says of an acknowledgement. A forfeited
// message is not called volatile, since an owner's crash does not explain its absence.
func (e enlisted) settlement() link.Settlement {
	if e.consumer.hasForfeited {
		for i, tag := range e.tags {
			if e.consumer.unsettled.Get(uint64(tag)).forfeited {
				e.Refs[i].Volatile = false
			}
		}
	}
	return e.Settlement
}
