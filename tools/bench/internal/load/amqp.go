package load

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/weirmq/weirmq/internal/amqp/amqpclient"
	"github.com/weirmq/weirmq/internal/amqp/codec"
)

// amqpCredit is the prefetch that a STOMP consumer of a queue has.
const amqpCredit = 1000

// amqpConn does over AMQP what a plan says in STOMP's headers.
type amqpConn struct {
	*amqpclient.Conn
	persistent bool

	lanes    map[*string]*amqpLane // by their first header
	message  []byte
	awaited  map[uint32]uint64 // receipts by delivery
	receipts []receipt         // that have come
	err      error
}

type amqpLane struct {
	*amqpclient.Link
	head []byte // the sections before the body
}

func dialAMQP(ctx context.Context, addr string, spec Spec) (connection, error) {
	conn, err := amqpclient.Dial(ctx, addr, "")
	return &amqpConn{Conn: conn, persistent: spec.Persistent, lanes: map[*string]*amqpLane{}, awaited: map[uint32]uint64{}}, err
}

// translate returns the address and selector among some headers, and the others as the entries of a map.
func translate(headers []string) (address, selector string, others []byte) {
	for _, header := range headers {
		switch name, value, _ := strings.Cut(header, ":"); name {
		case "destination":
			address = strings.Replace(value[1:], "/", "://", 1)
		case "selector":
			selector = value
		case "persistent", "ack", "id":
		default:
			others = codec.AppendText(codec.AppendText(others, codec.String, name), codec.String, value)
		}
	}
	return address, selector, others
}

func (c *amqpConn) lane(headers []string) *amqpLane {
	if c.lanes[&headers[0]] == nil {
		address, _, properties := translate(headers)
		head := codec.Encode(&codec.Header{Durable: c.persistent})
		if properties != nil {
			head = append(codec.AppendDescriptor(head, codec.IsApplicationProperties), codec.Enclose(properties, codec.Map, 0)...)
		}
		c.lanes[&headers[0]] = &amqpLane{c.Attach(amqpclient.To(address)), head}
	}
	return c.lanes[&headers[0]]
}

func (c *amqpConn) send(headers []string, body []byte, id uint64) {
	lane := c.lane(headers)
	for lane.Credit() <= 0 && c.err == nil {
		_ = c.SetReadDeadline(time.Time{}) // on a closed connection, the read fails too
		c.err = c.read()
	}
	c.message = amqpclient.AppendData(append(c.message[:0], lane.head...), body)
	if delivery := lane.Send(c.message, codec.Transfer{Settled: id == 0}); id != 0 {
		c.awaited[delivery] = id
	}
}

func (c *amqpConn) read() error {
	f, err := c.Next()
	if err != nil || f.Kind != codec.IsDisposition {
		return err
	}
	var d codec.Disposition
	if err := f.Performative.Decode(&d); err != nil {
		return err
	}
	if outcome, _ := d.State.Described(); outcome != codec.IsAccepted {
		return fmt.Errorf("a message was not accepted: %q", d.State)
	}
	for delivery := d.First; delivery <= d.Last.Or(d.First); delivery++ {
		c.receipts = append(c.receipts, receipt{c.awaited[delivery], f.Arrived})
		delete(c.awaited, delivery)
	}
	return nil
}

func (c *amqpConn) receipt() (r receipt, err error) {
	for err = c.err; len(c.receipts) == 0 && err == nil; {
		err = c.read()
	}
	if err == nil {
		r, c.receipts = c.receipts[0], c.receipts[1:]
	}
	return r, err
}

func (c *amqpConn) consume(subscriptions [][]string, subscribed func(), see func([]byte, time.Time)) (err error) {
	var links []*amqpclient.Link
	var m codec.Message
	take := func(f *amqpclient.Frame) {
		if f.Kind != codec.IsTransfer {
			return
		}
		var body []byte
		if m.Read(f.Payload) == nil {
			body = m.Content().Bytes()
		}
		if see(body, f.Arrived); !f.Transfer.Settled {
			c.Settle(f.Transfer.DeliveryID.N, codec.Accepted)
		}
		if l := links[f.Transfer.Handle]; l.Credit() <= amqpCredit/2 {
			l.Flow(amqpCredit, false)
		}
	}
	for _, headers := range subscriptions {
		address, selector, _ := translate(headers)
		attach := amqpclient.From(amqpclient.Source(address, selector))
		if !c.persistent {
			attach.SendMode = codec.Some(codec.SendSettled)
		}
		links = append(links, c.Attach(attach))
		links[len(links)-1].Flow(amqpCredit, false)
	}
	for i := 0; i < len(links) && err == nil; i++ {
		err = c.Until(codec.IsAttach, take)
	}
	if subscribed(); err == nil {
		err = c.Until(codec.IsOpen, take) // which never comes
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	// The answer proves that the outcomes arrived. A message before it is one too many.
	_ = c.SetReadDeadline(time.Time{})
	c.Post(&codec.Close{})
	return c.Until(codec.IsClose, take)
}
