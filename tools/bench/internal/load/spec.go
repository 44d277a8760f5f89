package load

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weirmq/tools/internal/payload"
)

// Shape says how messages get from producers to consumers.
type Shape string

// The shapes. Producers take turns over all queues, or over all selectors' values.
const (
	Queue     Shape = "queue"     // consumers share the queues, or compete for them
	Topic     Shape = "topic"     // every consumer gets every message
	Selectors Shape = "selectors" // one queue, and each consumer selects its own share
	Wildcard  Shape = "wildcard"  // each consumer takes its share of the queues by one pattern
	FanOut    Shape = "fanout"    // a compositeQueue copies to one queue per consumer
)

// Spec describes a load.
type Spec struct {
	AMQP       bool          `name:"amqp" help:"Speak AMQP 1.0, without SASL, in place of STOMP."`
	Shape      Shape         `default:"queue" enum:"queue,topic,selectors,wildcard,fanout" help:"queue: consumers share the queues. topic: each gets everything. selectors: each selects its share of one queue. wildcard: each takes its share of the queues by a pattern. fanout: the broker must forward the queue NAME to NAME.0, NAME.1…, one per consumer."`
	Name       string        `default:"bench" help:"Destination name, or the prefix of several. It must hold no messages."`
	Queues     int           `default:"1" help:"Number of queues, for the queue and wildcard shapes."`
	Producers  int           `default:"64" help:"Producers, each on its own connection."`
	Window     int           `default:"100" help:"Unconfirmed sends per producer; 1 waits for each receipt."`
	Consumers  int           `default:"4" help:"Consumers, each on its own connection."`
	Persistent bool          `default:"true" negatable:"" help:"Persistent messages have a receipt and an acknowledgement each. Others have four receipts per window and automatic acknowledgement."`
	Size       int           `default:"1024" help:"Bytes of JSON per body."`
	Rate       int           `help:"Sends a second over all producers; 0 is as fast as possible."`
	Count      int           `help:"Send this many messages, however long it takes."`
	Duration   time.Duration `default:"10s" help:"How long to send, unless --count is given."`
}

// Validate reports a load that cannot run as described.
func (s Spec) Validate() error {
	switch {
	case min(s.Queues, s.Producers, s.Window, s.Consumers) < 1:
		return errors.New("queues, producers, window and consumers must each be at least 1")
	case s.Size < payload.MinSize:
		return fmt.Errorf("size must be at least %d, to hold the message's identity", payload.MinSize)
	case s.Rate < 0 || s.Count < 0:
		return errors.New("rate and count cannot be negative")
	case s.Count == 0 && s.Duration <= 0:
		return errors.New("give a duration or a count above 0")
	case s.Queues > 1 && s.Shape != Queue && s.Shape != Wildcard:
		return fmt.Errorf("the %s shape has one destination, so queues must be 1", s.Shape)
	case s.Name == "" || strings.ContainsAny(s.Name, "\r\n\x00\\:,*>"):
		return fmt.Errorf("name %q must be a plain destination name", s.Name)
	}
	return nil
}

// Policy returns what the load needs inside the <broker> element of activemq.xml.
func (s Spec) Policy() string {
	if s.Shape != FanOut {
		return ""
	}
	var targets strings.Builder
	for c := range s.Consumers {
		fmt.Fprintf(&targets, `<queue physicalName="%s.%d"/>`, s.Name, c)
	}
	return fmt.Sprintf(`<destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>
<compositeQueue name="%s"><forwardTo>%s</forwardTo></compositeQueue>
</virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>`, s.Name, &targets)
}

// plan is a shape spelt out.
type plan struct {
	lanes     [][]string // the SEND headers of each lane; order is promised within one
	consumers []consumerPlan
	audiences int // how many times each message must be delivered
}

type consumerPlan struct {
	subscriptions [][]string   // SUBSCRIBE headers
	lanes         map[int]bool // what they match
	audience      int          // consumers of one audience share one copy of each message
}

func (s Spec) plan() plan {
	p := plan{consumers: make([]consumerPlan, s.Consumers), audiences: 1}
	lane := func(headers ...string) {
		p.lanes = append(p.lanes, append(headers, "persistent:"+strconv.FormatBool(s.Persistent)))
	}
	ack := "ack:auto"
	if s.Persistent {
		ack = "ack:client-individual"
	}
	subscribe := func(consumer, lane int, headers ...string) {
		c := &p.consumers[consumer]
		c.subscriptions = append(c.subscriptions, append(headers, ack, "id:"+strconv.Itoa(len(c.subscriptions))))
		c.lanes[lane] = true
	}
	for c := range p.consumers {
		p.consumers[c].lanes = map[int]bool{}
	}
	queue, topic := "destination:/queue/"+s.Name, "destination:/topic/"+s.Name

	switch s.Shape {
	case Queue:
		name := func(q int) string {
			if s.Queues == 1 {
				return queue
			}
			return fmt.Sprintf("%s.%d", queue, q)
		}
		for q := range s.Queues {
			lane(name(q))
		}
		for i := range max(s.Queues, s.Consumers) {
			subscribe(i%s.Consumers, i%s.Queues, name(i%s.Queues))
		}
	case Wildcard:
		for q := range s.Queues {
			lane(fmt.Sprintf("%s.%d.%d", queue, q%s.Consumers, q))
			p.consumers[q%s.Consumers].lanes[q] = true
		}
		for c := range s.Consumers {
			subscribe(c, c, fmt.Sprintf("%s.%d.>", queue, c))
		}
	case Selectors:
		for c := range s.Consumers {
			lane(queue, fmt.Sprintf("region:r%d", c))
			subscribe(c, c, queue, fmt.Sprintf("selector:region = 'r%d'", c))
		}
	case Topic:
		lane(topic)
		p.audiences = s.Consumers
		for c := range s.Consumers {
			subscribe(c, 0, topic)
			p.consumers[c].audience = c
		}
	case FanOut:
		lane(queue)
		p.audiences = s.Consumers
		for c := range s.Consumers {
			subscribe(c, 0, fmt.Sprintf("%s.%d", queue, c))
			p.consumers[c].audience = c
		}
	}
	return p
}

func (p plan) laneOf(id payload.ID) int { return (int(id.Producer) + int(id.Seq)) % len(p.lanes) }
