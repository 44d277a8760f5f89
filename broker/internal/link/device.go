package link

import (
	"math"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// Device is what an MQTT client asks of its session. The answer to its Connect is a Recollection.
// All in this file needs storage format 2.
type Device struct {
	Clean  bool   // discard what is kept under the client id
	Steals bool   // close the connection that has the client id
	Expiry uint32 // seconds for which the session outlives the connection
	// Will is published WillDelay seconds after the connection ends, or when the session does.
	Will      *segment.Message
	WillDelay uint32
}

// Forever is the Expiry of a session that never ends by itself.
const Forever = math.MaxUint32

// QoSProperty says how a message was published.
const QoSProperty = "ActiveMQ.MQTT.QoS"

// MemberLost is why a group's message becomes a dead letter: the specification lets no other member have it.
const MemberLost = "the MQTT session that may have received it at QoS 2 has ended"

// QoSNames begin the names of a session's durable subscriptions, by their QoS. The filter follows.
var QoSNames = [...]string{"AT_MOST_ONCE:", "AT_LEAST_ONCE:", "EXACTLY_ONCE:"}

// SplitQoSName takes the name of a session's durable subscription apart.
func SplitQoSName(name string) (qos uint8, filter string, ok bool) {
	for i, prefix := range QoSNames {
		if filter, ok := strings.CutPrefix(name, prefix); ok {
			return uint8(i), filter, true
		}
	}
	return 0, "", false
}

// Recollection is what was kept of a session, as JSON.
type Recollection struct {
	Present bool       `json:",omitempty"`
	Notes   []Recalled `json:",omitempty"`
}

// Recalled is a note of a session.
type Recalled struct {
	state.Subject
	Options uint64 `json:",omitempty"`
	// Ref is the message of an outbound exchange, and zero once that has left its holder.
	Ref state.Ref `json:",omitzero"`
	// Destination is what a subscription takes from.
	Destination segment.Destination `json:",omitzero"`
	// Unnoted is a durable subscription that only its name ties to the session. Its Options are its QoS.
	Unnoted bool `json:",omitempty"`
}

// Note writes or erases a note of the connection's session. Erasing that of a
// subscription, whose consumer must have stopped, also deletes what kept its messages.
type Note struct {
	Header
	state.Subject
	Options  uint64
	Consumer uint64 // of a subscription
	Ref      Ref    // of an outbound exchange
	Erase    bool
	Lazy     bool // nobody waits for it, and a crash may undo it
}

// Resubscribe changes a consumer, which keeps its messages.
type Resubscribe struct {
	Header
	Consumer uint64
	Durable  string // a new name for its durable subscription, if any
	Replay   bool   // give it the retained messages
}

// Part is an MQTT client's goodbye. It names the session itself, since a closed connection resumes without its names.
type Part struct {
	Header
	ClientID, ID string
	Expiry       uint32
	KeepWill     bool
}

func (c *coder) device(d **Device) {
	present := *d != nil
	if c.flags(&present); !present {
		return
	}
	v := filled(c, d)
	hasWill := v.Will != nil
	c.flags(&v.Clean, &v.Steals, &hasWill)
	if unsigned(c, &v.Expiry); hasWill {
		unsigned(c, &v.WillDelay)
		c.message(&v.Will)
	}
}

func (c *coder) deviceCommand(command Command) {
	switch v := command.(type) {
	case *Note:
		c.text(&v.Filter)
		unsigned(c, &v.Packet)
		unsigned(c, &v.Options)
		unsigned(c, &v.Consumer)
		c.ref(&v.Ref)
		c.flags(&v.Outbound, &v.Erase, &v.Lazy)
	case *Resubscribe:
		unsigned(c, &v.Consumer)
		c.text(&v.Durable)
		c.flags(&v.Replay)
	case *Part:
		c.text(&v.ClientID)
		c.text(&v.ID)
		unsigned(c, &v.Expiry)
		c.flags(&v.KeepWill)
	}
}
