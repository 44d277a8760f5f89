package session

import (
	"strings"

	"github.com/weirmq/weirmq/broker/internal/audit"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

const unschedule = "unschedule"

// audit logs what the client has done to each target. It does not wait for the log, as its caller holds the hub's lock.
func (s *Session) audit(action string, targets ...string) {
	if c, log := s.connect, s.hub.options.Audit; log != nil && len(targets) > 0 {
		s.hub.auditing.Go(func() {
			for _, target := range targets {
				audit.Entry{Action: action, User: c.User, Remote: c.Remote, Protocol: c.Protocol, Target: target}.Write(log)
			}
		})
	}
}

// AwaitAudit is for when the link has ended for good. It returns once the audit log has all that the clients did.
func (h *Hub) AwaitAudit() { h.auditing.Wait() }

// scheduleRemovals describes those messages that order the scheduler to remove jobs.
func scheduleRemovals(messages ...*segment.Message) (orders []string) {
	for _, m := range messages {
		if m.Destination != link.SchedulerTopic || !strings.HasPrefix(link.SchedulerAction(m), "REMOVE") {
			continue
		}
		var terms []string
		_, given := m.Properties.Stamps()
		for name, value := range given.All() {
			terms = append(terms, name+"="+value.String())
		}
		orders = append(orders, strings.Join(terms, "&"))
	}
	return orders
}
