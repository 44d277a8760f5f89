package session

import (
	"encoding/json"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// Recollection returns, once, what the shard had kept of the session of a login with a Device.
func (s *Session) Recollection() (r link.Recollection, err error) {
	err = json.Unmarshal(s.recollection, &r)
	s.recollection = nil
	return r, err
}

// SendOnce is Send, except that it notes a packet identifier in the MQTT
// session together with the message, and does nothing if that is noted already.
func (s *Session) SendOnce(m *segment.Message, packet uint16, producer uint64, reply Reply) {
	s.send(&link.Send{Producer: producer, Message: m, Once: packet}, reply)
}

// Note writes or erases a note of the MQTT session. The consumer is that of a subscription's note, or nil.
func (s *Session) Note(note link.Note, of *Consumer, reply Reply) {
	if of != nil {
		note.Consumer = of.id
	}
	note.Lazy = reply == nil && note.Filter == ""
	s.ask(&note, reply, nil)
}

// Part says how the MQTT session is to go on once the connection, which must be closed next, has ended.
func (s *Session) Part(expiry uint32, keepWill bool) {
	s.ask(&link.Part{ClientID: s.connect.ClientID, ID: s.connect.ID, Expiry: expiry, KeepWill: keepWill}, nil, nil)
}

// Resubscribe renames the consumer's subscription if that is durable, and may give it the retained messages.
func (c *Consumer) Resubscribe(durable string, replay bool, reply Reply) {
	c.session.ask(&link.Resubscribe{Consumer: c.id, Durable: durable, Replay: replay}, reply, func() {
		if durable != "" {
			renamed := *c.subscribe // the shard may be reading the original
			renamed.Durable, c.subscribe = durable, &renamed
		}
	})
}

// MayRead reports whether the session's user may read from a destination, by this instance's configuration.
func (s *Session) MayRead(d segment.Destination) bool {
	return s.hub.options.Config().Rights.Allows(s.identity(), auth.Read, d)
}
