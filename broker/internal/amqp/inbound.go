package amqp

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/segment"
)

const (
	// senderWindow is how many bytes of a link's messages its credit is meant to let be unconfirmed.
	senderWindow = 4 << 20
	// partCost is what each part of an unfinished message counts for besides its bytes.
	partCost = 32
)

// inbound is a link on which the client sends.
type inbound struct {
	linkBase
	to            segment.Destination // zero for the anonymous relay
	coordinates   bool
	settlesSecond bool // the client settles before the broker does
	number        uint64
	lastID        segment.MessageID

	unconfirmed int
	usualSize   int
	listed      bool // in the connection's senders

	arriving    bool // a message has begun
	current     arrival
	within      *transaction // of that, if it is open
	parts       [][]byte
	size, spent int // of the parts, without and with their cost
}

// arrival is a delivery from the client. It is the reply to its send.
type arrival struct {
	from        *inbound
	id, format  uint32
	settled     bool
	transaction string // its id, if it has one
}

func (l *inbound) start(asked *codec.Attach, size int) error {
	c := l.c
	l.number, l.count, l.credit = c.newNumber(), asked.InitialDeliveryCount.N, uint32(l.window())
	l.settlesSecond = asked.ReceiveMode.N == codec.ReceiveSecond
	if kind, _ := asked.Target.Described(); kind == codec.IsCoordinator {
		l.coordinates = true
		c.inTurn(size, func() { answerAttach(l, asked, &codec.Coordinator{Capabilities: coordinatorCapabilities}, nil) })
		return nil
	}
	var target codec.Target
	var failure error
	if asked.Target != nil {
		if err := decode(asked.Target, &target); err != nil {
			return err
		}
	}
	if target.Dynamic {
		l.to = l.createNode(&target.Terminus, &failure)
	} else {
		l.to, _ = parseAddress(target.Address)
	}
	l.lastID.Producer = fmt.Sprintf("%s:%d:%d", c.session.ID(), l.ch.number, l.number)
	c.session.Announce(&link.Announce{ID: l.lastID.Producer, Destination: l.to, Strict: true},
		c.newTurn(size, func(err error) { answerAttach(l, asked, &target, cmp.Or(failure, err)) }))
	return nil
}

func (l *inbound) started() { l.sayFlow(false) }

func (l *inbound) flow(flow *codec.Flow) {
	if flow.Echo {
		l.sayFlow(false)
	}
}

func (l *inbound) release(ending) {
	if l.arriving {
		l.c.doom(l.current.transaction, errCutShort)
	}
	l.dropParts()
	if l.coordinates {
		l.c.rollBackAllOf(l)
	} else if l.lastID.Producer != "" {
		l.c.session.RemoveProducer(l.lastID.Producer, nil)
	}
}

// window returns how many messages may be unconfirmed or yet to come.
func (l *inbound) window() int {
	return max(1, min(cmp.Or(l.c.Connector.AMQP.Credit, defaultCredit), senderWindow/(l.usualSize+1)))
}

// replenish gives credit for the sends that have ended. One that flow control holds thus stops only its own link.
func (c *connection) replenish() {
	for _, l := range c.senders {
		l.listed = false
		window, credit := l.window(), int(l.credit)
		if free := window - l.unconfirmed - credit; !l.stopped && free > 0 && (2*free >= window || 4*credit < window) {
			l.credit += uint32(free)
			l.sayFlow(false)
		}
	}
	clear(c.senders)
	c.senders = c.senders[:0]
}

func (l *inbound) transfer(t *codec.Transfer, payload []byte) error {
	var named string
	if kind, _ := t.State.Described(); kind == codec.IsTransactional {
		var state codec.Transactional
		if err := decode(t.State, &state); err != nil {
			return err
		}
		named = transactionKey(state.Transaction)
	}
	if !l.arriving && l.credit == 0 {
		fail(l, faultf(transferLimit, "a message came without credit"))
	}
	if l.stopped {
		l.c.doom(named, errCutShort) // the client may commit before it hears of the link's end
		return nil
	}
	if !l.arriving {
		if !t.DeliveryID.Set {
			return faultf(invalidField, "the first transfer of a message has no delivery-id")
		}
		l.count, l.credit = l.count+1, l.credit-1
		l.arriving, l.current = true, arrival{from: l, id: t.DeliveryID.N, format: t.Format.N}
	}
	if l.current.settled = l.current.settled || t.Settled; l.current.transaction == "" && named != "" {
		l.current.transaction, l.within = named, l.c.transactions[named]
		l.within.countUnfinished(1)
	}
	switch limit := l.c.FrameLimit(); {
	case t.Aborted:
		l.dropParts()
		l.review()
	case l.size+len(payload) > limit:
		fail(l, faultf(messageTooLarge, "over the limit of %d bytes in a message (wireFormat.maxFrameSize)", limit))
	case t.More && l.c.partial > limit+limit/8:
		fail(l, faultf(resourceLimit, "over the limit of %d bytes in a connection's unfinished messages", limit))
	case t.More:
		l.parts, l.size = append(l.parts, owned(payload)), l.size+len(payload)
		l.spent, l.c.partial = l.spent+len(payload)+partCost, l.c.partial+len(payload)+partCost
	case l.parts == nil:
		l.complete(owned(payload))
	default:
		l.complete(bytes.Join(append(l.parts, payload), nil))
	}
	return nil
}

// owned returns a payload in memory of its own, which that of a frame too large for the reader's buffer is.
func owned(payload []byte) []byte {
	if len(payload) > wire.BufferSize {
		return payload
	}
	return bytes.Clone(payload)
}

func (l *inbound) dropParts() {
	l.c.partial -= l.spent
	l.within.countUnfinished(-1)
	l.arriving, l.within, l.parts, l.size, l.spent = false, nil, nil, 0, 0
}

func (l *inbound) review() {
	if !l.listed {
		l.listed, l.c.senders = true, append(l.c.senders, l)
	}
}

func (l *inbound) complete(encoded []byte) {
	c, a := l.c, new(l.current)
	l.dropParts()
	l.usualSize += (len(encoded) - l.usualSize) / 4
	l.unconfirmed++
	c.unconfirmed++
	if l.coordinates {
		c.coordinate(a, encoded)
		return
	}
	switch m, err := l.message(encoded); {
	case a.transaction != "":
		c.sendIn(a, m, err)
	case err != nil:
		a.conclude(nil, err)
	default:
		c.session.Send(m, l.number, a)
	}
}

func (l *inbound) message(encoded []byte) (*segment.Message, error) {
	if l.current.format != 0 {
		return nil, faultf(notImplemented, "message format %#x is not supported", l.current.format)
	}
	l.lastID.Sequence++
	m := &segment.Message{ID: l.lastID, Destination: l.to, Body: encoded}
	return m, l.c.mapper.fromClient(m, l.c.Connector.AMQP.Transformer, l.c.user)
}

func (a *arrival) answer(o *session.Output) { a.conclude(nil, o.Err) }

// conclude tells the client the outcome of its delivery: rejected if there is an error, else the one given, else accepted.
func (a *arrival) conclude(outcome codec.Value, err error) {
	l := a.from
	l.unconfirmed--
	l.c.unconfirmed--
	l.review()
	if a.settled {
		if err != nil {
			fail(l, err) // there is no other way to say it
		}
		return
	}
	if err != nil {
		outcome = codec.Encode(&codec.Rejected{Error: encodeFault(faultFor(err))})
	}
	if outcome == nil && a.transaction == "" && !l.settlesSecond {
		l.c.out.accept(l.ch, a.id)
		return
	}
	if outcome == nil {
		outcome = codec.Accepted
	}
	if a.transaction != "" && l.c.transactions[a.transaction] != nil {
		outcome = codec.Encode(&codec.Transactional{Transaction: []byte(a.transaction), Outcome: outcome})
	}
	l.ch.post(&codec.Disposition{Receiver: true, First: a.id, Settled: !l.settlesSecond, State: outcome})
}
