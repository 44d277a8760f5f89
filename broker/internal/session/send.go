package session

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// Send publishes a message, which the caller must not touch again. The
// producer is any number that tells the connection's producers apart: flow
// control holds back each on its own, and keeps its order. Send blocks while
// that producer has too much unconfirmed.
func (s *Session) Send(m *segment.Message, producer uint64, reply Reply) {
	s.send(&link.Send{Producer: producer, Message: m}, reply)
}

func (s *Session) send(command *link.Send, reply Reply) {
	m, producer := command.Message, command.Producer
	var span trace.Span
	if command.Crossing != nil {
		span = s.acceptCrossing(m, command.Crossing)
	} else {
		span = s.accept(m, 0)
	}
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if !s.admitSend(producer, reply) {
		endSpan(span, errClosed)
		return
	}
	if err := checkMessage(m); err != nil {
		endSpan(span, err)
		s.refuse(reply, err)
		return
	}
	r := request{command: command, session: s, reply: reply, bytes: m.Size(), span: span}
	if removals := scheduleRemovals(m); removals != nil {
		r.then = func(failed bool) {
			if !failed {
				s.audit(unschedule, removals...)
			}
		}
	}
	s.hub.submit(r)
}

// accept gives a message what only the broker may say of it.
func (s *Session) accept(m *segment.Message, transaction uint64) trace.Span {
	m.Properties = m.Properties.Without("JMSXUserID")
	m.UserID, m.Trace = "", segment.Trace{}
	if s.connect == nil {
		return nil
	}
	settings := s.hub.options.Config()
	if stamp(settings, m, transaction); settings.PopulateUserID {
		m.UserID = s.connect.User
	}
	return s.trace(m)
}

func (s *Session) trace(m *segment.Message) trace.Span {
	if s.hub.options.Accept == nil {
		return nil
	}
	return s.hub.options.Accept(m, s.connect.Protocol, s.connect.ClientID)
}

// AddProducer announces a producer and checks its right to the destination, which may be zero.
func (s *Session) AddProducer(id string, d segment.Destination, reply Reply) {
	s.Announce(&link.Announce{ID: id, Destination: d}, reply)
}

// Announce is AddProducer with all its options. The session fills in the header.
func (s *Session) Announce(announce *link.Announce, reply Reply) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	id := announce.ID
	switch {
	case !s.admit(reply):
	case len(s.producers) >= MaxProducers:
		s.refuse(reply, overLimit("producers on a connection", MaxProducers))
	case len(id) > MaxNameLength:
		s.refuse(reply, overLimit("bytes in a producer id", MaxNameLength))
	case s.registered+textOf(announce) > MaxRegisteredBytes:
		s.refuse(reply, errRegistered)
	default:
		s.forgetProducer(id)
		s.registered += textOf(announce)
		s.producers[id] = announce
		s.hub.submit(request{command: announce, session: s, reply: reply, then: func(failed bool) {
			if failed {
				s.forgetProducer(id)
			}
		}})
	}
}

func (s *Session) forgetProducer(id string) {
	if announce := s.producers[id]; announce != nil {
		s.registered -= textOf(announce)
		delete(s.producers, id)
	}
}

// RemoveProducer undoes AddProducer.
func (s *Session) RemoveProducer(id string, reply Reply) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if s.admit(reply) {
		s.forgetProducer(id)
		s.hub.submit(request{command: &link.Announce{ID: id, Gone: true}, session: s, reply: reply})
	}
}
