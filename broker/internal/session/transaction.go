package session

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// Tx is a transaction. Its sends and acknowledgements wait here, and reach the shard as one command.
type Tx struct {
	session  *Session
	id       uint64
	xid      string // of an XA branch
	finished bool   // it takes no more work
	doomed   *link.Error

	messages []*segment.Message
	spans    []trace.Span
	bytes    int
	acks     []enlisted
	prepared []preparedDelivery
}

// enlisted is one acknowledgement in a transaction.
type enlisted struct {
	consumer *Consumer
	tags     []Tag
	link.Settlement
}

// enlistedSize is what an acknowledgement counts for against the transaction limit.
const enlistedSize = 128

var errFinished = link.Errorf(link.Invalid, "the transaction has already ended")

// Begin opens a local transaction.
func (s *Session) Begin() (*Tx, error) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	return s.begin("")
}

func (s *Session) begin(xid string) (*Tx, error) {
	if s.closed || s.connect == nil {
		return nil, errClosed
	}
	if len(s.transactions) >= MaxTransactions {
		return nil, overLimit("open transactions on a connection", MaxTransactions)
	}
	tx := &Tx{session: s, id: s.hub.newID(), xid: xid}
	s.transactions[tx] = true
	return tx, nil
}

// SendIn adds a message to a transaction, and answers at once.
func (s *Session) SendIn(tx *Tx, m *segment.Message, reply Reply) {
	span := s.accept(m, tx.id)
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if !s.admit(reply) {
		endSpan(span, errClosed)
	} else if err := tx.add(s, m, span, reply != nil); err != nil {
		s.refuse(reply, err)
	} else {
		s.answer(reply, nil, nil)
	}
}

// Add is SendIn that returns the outcome. A failure dooms the transaction.
func (s *Session) Add(tx *Tx, m *segment.Message) error {
	span := s.accept(m, tx.id)
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if err := tx.add(s, m, span, false); err != nil {
		return err
	}
	return nil
}

func (tx *Tx) add(s *Session, m *segment.Message, span trace.Span, awaited bool) *link.Error {
	err := cmp.Or(checkMessage(m), s.mayWrite(m.Destination), tx.checkUncommitted(s.hub.options.Config().MaxUncommitted))
	if err == nil {
		err = tx.reserve(m.Size())
	}
	if err != nil {
		if endSpan(span, err); !awaited {
			tx.doomed = err // the client may commit before it hears of this
		}
	} else if tx.messages = append(tx.messages, m); span != nil {
		tx.spans = append(tx.spans, span)
	}
	return err
}

// mayWrite tells a client at the send what the shard would only tell it at the commit.
func (s *Session) mayWrite(d segment.Destination) *link.Error {
	if rights := s.hub.options.Config().Rights; rights != nil {
		for _, part := range d.Parts() {
			if !rights.Allows(s.identity(), auth.Write, part) {
				return link.Errorf(link.Forbidden, "user %q is not authorized to write to %s", s.connect.User, part)
			}
		}
	}
	return nil
}

func (tx *Tx) reserve(bytes int) *link.Error {
	h := tx.session.hub
	switch {
	case tx.finished:
		return errFinished
	case tx.doomed != nil:
	case tx.bytes+bytes > MaxTransactionBytes:
		tx.doomed = overLimit("bytes in a transaction", MaxTransactionBytes)
	case h.buffered+int64(bytes) > max(MaxTransactionBytes, h.options.Memory):
		tx.doomed = overLimit("bytes in an instance's open transactions", int(max(MaxTransactionBytes, h.options.Memory)))
	default:
		tx.bytes += bytes
		h.buffered += int64(bytes)
	}
	return tx.doomed
}

func (tx *Tx) enlist(c *Consumer, ack Ack) *link.Error {
	if tx.finished {
		return errFinished
	}
	e := enlisted{consumer: c, Settlement: c.settlement(ack)}
	for _, d := range c.unsettled.Between(uint64(ack.First), uint64(ack.Last)) {
		if d.tx == nil {
			d.tx, c.enlisted = tx, max(c.enlisted, d.tag)
			e.tags, e.Refs = append(e.tags, d.tag), append(e.Refs, d.ref)
		}
	}
	if len(e.tags) == 0 {
		return nil
	}
	tx.acks = append(tx.acks, e)
	if ack.Extend {
		c.extend(len(e.tags))
	}
	return tx.reserve(enlistedSize + len(ack.Cause) + len(ack.Amendment))
}

// Doom makes the transaction's commit fail and roll back, for the reason given.
func (tx *Tx) Doom(reason string) {
	tx.session.hub.mu.Lock()
	defer tx.session.hub.mu.Unlock()
	tx.doomed = link.Errorf(link.RolledBack, "%s", reason)
}

// Commit makes a transaction take effect, or fails and rolls it back. The producer is as for Send.
func (s *Session) Commit(tx *Tx, producer uint64, reply Reply) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if s.admitSend(producer, reply) {
		s.commit(tx, &link.Commit{Producer: producer}, reply)
	}
}

func (s *Session) commit(tx *Tx, command *link.Commit, reply Reply) {
	if tx.finished {
		s.refuse(reply, errFinished)
		return
	}
	if tx.doomed != nil {
		tx.rollBack()
		s.refuse(reply, link.Errorf(link.RolledBack, "the transaction was rolled back: %s", tx.doomed.Text))
		return
	}
	command.Messages = tx.messages
	for _, e := range tx.acks {
		command.Settlements = append(command.Settlements, e.settlement())
	}
	bytes, removals := tx.bytes, scheduleRemovals(tx.messages...)
	tx.finish()
	s.hub.submit(request{command: command, session: s, reply: reply, bytes: bytes, then: func(failed bool) {
		if failed {
			tx.rollBack()
			return
		}
		tx.endSpans(nil)
		s.audit(unschedule, removals...)
		tx.release(func(c *Consumer, d *delivery) {
			if command.XID != "" {
				tx.prepared, c.hasPrepared = append(tx.prepared, preparedDelivery{c, *d}), true
			}
			c.unsettled.Remove(uint64(d.tag))
		})
		if len(tx.prepared) == 0 {
			tx.forget()
		}
	}})
}

// Rollback discards a transaction's sends. The messages that it acknowledged stay with their consumers.
func (s *Session) Rollback(tx *Tx, reply Reply) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	switch {
	case !s.admit(reply):
	case tx.finished:
		s.refuse(reply, errFinished)
	default:
		tx.rollBack()
		if reply != nil {
			s.hub.submit(request{command: &link.Sync{}, session: s, reply: reply})
		}
	}
}

var errRolledBack = link.Errorf(link.RolledBack, "the transaction was rolled back")

func (tx *Tx) rollBack() {
	tx.finish()
	tx.endSpans(errRolledBack)
	tx.release(func(_ *Consumer, d *delivery) { d.tx = nil })
	tx.forget()
}

// abandon is called when the transaction's session closes.
func (tx *Tx) abandon() {
	if tx.finished {
		tx.forget()
	} else {
		tx.rollBack()
	}
}

func (tx *Tx) finish() {
	tx.session.hub.buffered -= int64(tx.bytes)
	tx.finished, tx.messages, tx.bytes = true, nil, 0
}

func (tx *Tx) forget() {
	delete(tx.session.transactions, tx)
	if h := tx.session.hub; h.branches[tx.xid] == tx {
		delete(h.branches, tx.xid)
	}
}

func (tx *Tx) endSpans(err *link.Error) {
	for _, span := range tx.spans {
		endSpan(span, err)
	}
	tx.spans = nil
}

// release lets go of the deliveries that the transaction acknowledged, and of
// the consumers that were only kept for it.
func (tx *Tx) release(each func(*Consumer, *delivery)) {
	var closed []*Consumer
	for _, e := range tx.acks {
		c := e.consumer
		for _, tag := range e.tags {
			each(c, c.unsettled.Get(uint64(tag)))
		}
		c.extend(-len(e.tags))
		if c.closed && !c.session.closed && !slices.Contains(closed, c) {
			closed = append(closed, c)
		}
	}
	for _, c := range closed {
		c.close(0, AllSeen, nil)
	}
	tx.acks = nil
}
