package session

import "github.com/weirmq/weirmq/broker/internal/link"

var errTwoCopies = link.Errorf(link.Unavailable, "the client rejected as a duplicate a message that it may still hold; connect again")

// mayHoldTwin reports whether the client may have an earlier copy of a delivery that it has not finished with.
// That is so if the message came back while the instance was out of reach, or if its prepared branch was
// rolled back without the shard knowing the consumer, since the client then delivers it again from its memory.
func (c *Consumer) mayHoldTwin(d delivery) bool {
	for _, other := range c.session.consumers {
		if other.hasPrepared && other.subscribe.Destination == c.subscribe.Destination {
			return true
		}
		for _, earlier := range other.unsettled.Between(0, uint64(d.tag)-1) {
			if earlier.ref == d.ref {
				return true
			}
		}
	}
	return false
}
