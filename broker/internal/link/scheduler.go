package link

import (
	"strings"

	"github.com/weirmq/weirmq/segment"
)

// SchedulerTopic is where clients send their orders to the scheduler.
var SchedulerTopic = segment.Destination{Kind: segment.Topic, Name: "ActiveMQ.Scheduler.Management"}

// ActionProperty says what such an order is.
const ActionProperty = "AMQ_SCHEDULER_ACTION"

// SchedulerAction returns an order's action, in capitals.
func SchedulerAction(m *segment.Message) string {
	action, _ := m.Properties.Get(ActionProperty)
	return strings.ToUpper(strings.TrimSpace(action.Text))
}
