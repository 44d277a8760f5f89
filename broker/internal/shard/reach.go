package shard

import (
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/internal/retain"
)

// isOneMessage reports whether the plan is for a single message, and that no request to the broker itself.
func (p *plan) isOneMessage() bool {
	return len(p.messages) == 1 && (p.messages[0].instead == nil || len(p.stops) > 0)
}

// reach says what carrying out such a plan will do with the message.
func (p *plan) reach() operate.Reach {
	if p.messages[0].instead != nil {
		return operate.Reach{Scheduled: true}
	}
	var reach operate.Reach
	for _, at := range p.stops {
		if at.holder != nil {
			reach.Holders++
		} else if h := at.destination.holder; h.isTopic() {
			reach.Retained = reach.Retained || h.policy.Recovery != (dispatch.Recovery{}) || retain.IsRequested(p.messages[0].message)
		}
	}
	return reach
}
