package shard

import (
	"net"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// A rate is that of the current window and the one before it.
const rateWindow = int64(5 * time.Second)

// meter counts, and knows its recent rate. Its times are nanoseconds since 1970.
type meter struct {
	total, current, previous uint64
	first, windowStart       int64
}

func (m *meter) add(now time.Time, count int) {
	m.advance(now.UnixNano())
	m.total, m.current = m.total+uint64(count), m.current+uint64(count)
}

func (m *meter) advance(now int64) {
	switch elapsed := now - m.windowStart; {
	case elapsed < rateWindow:
	case elapsed < 2*rateWindow:
		m.windowStart, m.previous, m.current = m.windowStart+rateWindow, m.current, 0
	case m.total == 0:
		m.windowStart, m.first = now, now
	default:
		m.windowStart, m.previous, m.current = now, 0, 0
	}
}

// perSecond spreads a first burst over at least a second.
func (m meter) perSecond(now time.Time) float64 {
	m.advance(now.UnixNano())
	covered := time.Duration(now.UnixNano() - max(m.first, m.windowStart-rateWindow))
	return float64(m.previous+m.current) / max(covered, time.Second).Seconds()
}

// sending is what a client has sent, whatever became of it.
type sending struct {
	messages, bytes meter
	lastTo          segment.Destination
	lastAt          time.Time
}

// countSent notes a connection's messages. Those of a quiet one count for its user and host.
func (r *roster) countSent(conn *connection, now time.Time, messages ...*segment.Message) {
	if len(messages) == 0 {
		return
	}
	if conn.Quiet {
		conn = r.senderOf(conn, now)
	}
	if conn.sending == nil {
		conn.sending = new(sending)
	}
	s, bytes := conn.sending, 0
	for _, m := range messages {
		bytes += len(m.Body) + len(m.Properties)
	}
	s.messages.add(now, len(messages))
	s.bytes.add(now, bytes)
	if to := messages[len(messages)-1].Destination; to != s.lastTo && len(to.Name) <= MaxNameLength {
		to.Name = strings.Clone(to.Name) // or it keeps all of the message's headers alive
		s.lastTo = to
	}
	s.lastAt = now
}

// The senders over HTTP are known up to this number, and listed for so long after their last message.
const (
	maxSenders   = 1024
	senderMemory = time.Minute
)

// senderOf returns what stands for all the requests of one user from one host, each of which is a connection too brief to be seen.
func (r *roster) senderOf(request *connection, now time.Time) *connection {
	host, _, _ := net.SplitHostPort(request.Remote)
	id := request.Protocol + ":" + request.User + "@" + host
	sender, known := r.senders.Get(id)
	if !known {
		sender = &connection{Connect: &link.Connect{ID: id, User: request.User, Protocol: request.Protocol, Remote: host}, since: now, closed: true}
		r.senders.Add(id, sender)
	}
	sender.instance = request.instance
	return sender
}

// watch starts the clock on the first of a consumer's messages, which runs until that one is settled.
func (a *attachment) watch(since time.Time) {
	a.watched, _ = a.flights.Next(0)
	a.watchedSince = since
}

// heldFor returns how long the consumer has been at the same message. One that works through a large prefetch is at each only briefly.
func (a *attachment) heldFor(now time.Time) time.Duration {
	if a.flights.Len() == 0 {
		return 0
	}
	return now.Sub(a.watchedSince)
}

func (h *holder) heldFor(now time.Time) (longest time.Duration) {
	for _, a := range h.attachments() {
		longest = max(longest, a.heldFor(now))
	}
	return longest
}

// holding returns how many messages a consumer has, and the longest that it has been at one.
func (c *consumer) holding(now time.Time) (count int, longest time.Duration) {
	for _, a := range c.attachments {
		count, longest = count+a.flights.Len(), max(longest, a.heldFor(now))
	}
	return count, longest
}
