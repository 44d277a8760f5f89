package link

import (
	"strings"

	"github.com/weirmq/weirmq/segment"
)

// Crossing describes a message that comes from another broker, which sends it again if the answer is lost. It needs Format2.
type Crossing struct {
	// Way tells such a repeat from a message that has been back there and comes anew.
	Way        string
	Deliveries uint32 // how many times the other broker has delivered it
	// Place, if set, has the message go straight to one holder, past all routes.
	Place *Place
}

// Place is the schedule if Due is set, else the durable subscription if one is named, else the message's queue.
type Place struct {
	ClientID, Subscription string
	Due                    int64 // milliseconds since 1970
	Repeats                int64
}

// IDOfMovedJob is for a job of an ActiveMQ that does not show its message's id. The job's id
// alone will not do: it looks like that of another message of the producer, and repeats after a restart.
func IDOfMovedJob(jobID string, timestamp int64) segment.MessageID {
	return segment.MessageID{Producer: jobID, Sequence: timestamp}
}

func (c *coder) crossing(p **Crossing) {
	crosses, placed := *p != nil, *p != nil && (*p).Place != nil
	if c.flags(&crosses, &placed); !crosses {
		return
	}
	v := filled(c, p)
	c.text(&v.Way)
	if unsigned(c, &v.Deliveries); placed {
		place := filled(c, &v.Place)
		c.text(&place.ClientID)
		c.text(&place.Subscription)
		signed(c, &place.Due)
		signed(c, &place.Repeats)
	}
}

var unbracket = strings.NewReplacer("[", "(", "]", ")")

// PathText returns the path stamp for some brokers' ids. Its form lets selectors keep messages from circling.
func PathText(ids ...string) (text string) {
	for _, id := range ids {
		text += "[" + unbracket.Replace(id) + "]"
	}
	return text
}

// PathOf returns the ids of the brokers that a message has come through.
func PathOf(m *segment.Message) []string {
	stamps, _ := m.Properties.Stamps()
	return strings.FieldsFunc(stamps.Path, func(r rune) bool { return r == '[' || r == ']' })
}
