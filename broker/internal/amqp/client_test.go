package amqp_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/internal/amqp/amqpclient"
	"github.com/weirmq/weirmq/internal/amqp/codec"
)

// patience only bounds a test that has already failed.
const patience = 30 * time.Second

// bugWatch fails a test whose broker survives a panic.
type bugWatch struct{ testing.TB }

func (w bugWatch) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("panic")) {
		w.Errorf("%s", line)
	}
	return len(line), nil
}

// start starts a broker whose file has an AMQP connector with these options, and this inside <broker>.
func start(t testing.TB, options broker.Options, connector, inside string) *broker.Broker {
	t.Helper()
	options.ConfigFile, options.FreePorts, options.Logger = filepath.Join(t.TempDir(), "activemq.xml"), true, slog.New(slog.NewTextHandler(bugWatch{t}, nil))
	if options.Store == nil {
		options.StoreURL = "mem://"
	}
	must(t, os.WriteFile(options.ConfigFile, fmt.Appendf(nil, `<beans><broker xmlns="http://activemq.apache.org/schema/core" schedulerSupport="true">%s
		<transportConnectors><transportConnector uri="amqp://127.0.0.1:5672?%s"/></transportConnectors></broker></beans>`, inside, connector), 0o600))
	b, err := broker.Start(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

func plainBroker(t testing.TB) *broker.Broker { return start(t, broker.Options{}, "", "") }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t testing.TB, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// client speaks frame by frame, for what libraries hide or will not send.
type client struct {
	*amqpclient.Conn
	t     testing.TB
	inbox []delivery // that came while something else was awaited
}

type delivery struct {
	codec.Message
	id, handle uint32
}

func (d *delivery) text() string { return string(d.Content().Bytes()) }

func connect(t testing.TB, b *broker.Broker, container ...string) *client {
	t.Helper()
	conn, err := amqpclient.Dial(t.Context(), b.AMQPAddr(), strings.Join(container, ""))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return &client{Conn: conn, t: t}
}

func (c *client) keep(f *amqpclient.Frame) {
	if f.Kind == codec.IsTransfer {
		d := delivery{id: f.Transfer.DeliveryID.N, handle: f.Transfer.Handle}
		must(c.t, d.Read(bytes.Clone(f.Payload)))
		c.inbox = append(c.inbox, d)
	}
}

// await reads up to a frame of that kind, and decodes it. It fails at an ending that is not awaited.
func (c *client) await(into codec.Composite) {
	c.t.Helper()
	for {
		f, err := c.Next()
		if f.Kind == into.Descriptor() {
			must(c.t, codec.Value(bytes.Clone(f.Performative)).Decode(into))
			return
		}
		must(c.t, err)
		c.keep(&f)
	}
}

// ends reads up to the next detach, end or close, which must be of that kind and have that condition.
func (c *client) ends(kind codec.Descriptor, condition string) {
	c.t.Helper()
	for {
		f, err := c.Next()
		if reason, ok := errors.AsType[*codec.Error](err); ok {
			equal(c.t, reason.Description, []any{f.Kind, reason.Condition}, []any{kind, condition})
			return
		}
		must(c.t, err)
	}
}

func (c *client) attach(attach codec.Attach) *amqpclient.Link {
	c.t.Helper()
	l := c.Attach(attach)
	if c.await(&attach); attach.Source == nil || attach.Target == nil {
		c.t.Fatalf("the link was refused: %v", c.Until(codec.IsOpen, nil))
	}
	return l
}

func (c *client) refused(attach codec.Attach, condition string) {
	c.t.Helper()
	l := c.Attach(attach)
	c.ends(codec.IsDetach, condition)
	c.Post(&codec.Detach{Handle: l.Handle, Closed: true})
}

func from(address string) codec.Attach { return amqpclient.From(amqpclient.Source(address, "")) }

func durable(name, address, selector string, capabilities ...string) codec.Attach {
	source := amqpclient.Source(address, selector)
	source.Durable, source.Capabilities = 2, capabilities
	attach := amqpclient.From(source)
	attach.Name = name
	return attach
}

func (c *client) detach(l *amqpclient.Link, closed bool) {
	c.t.Helper()
	c.Post(&codec.Detach{Handle: l.Handle, Closed: closed})
	var answer codec.Detach
	c.await(&answer)
	equal(c.t, "the answer to a detach", answer, codec.Detach{Handle: l.Handle, Closed: closed})
}

func text(body string) []byte {
	return amqpclient.AppendData(codec.Encode(&codec.Header{Durable: true}), []byte(body))
}

// outcome sends a message and returns the state in which the broker settles it.
func (c *client) outcome(l *amqpclient.Link, message []byte, state codec.Value) codec.Value {
	c.t.Helper()
	id := l.Send(message, codec.Transfer{State: state})
	var d codec.Disposition
	for !d.Receiver {
		c.await(&d)
	}
	equal(c.t, "the delivery that is settled", []any{d.First, d.Settled}, []any{id, true})
	return d.State
}

// condition returns the condition of a rejection, and otherwise the kind of state.
func condition(state codec.Value) string {
	var rejected codec.Rejected
	var reason codec.Error
	if state.Decode(&rejected) == nil && rejected.Error.Decode(&reason) == nil {
		return reason.Condition
	}
	kind, _ := state.Described()
	return kind.String()
}

func (c *client) sendEncoded(address string, messages ...[]byte) {
	c.t.Helper()
	l := c.attach(amqpclient.To(address))
	for _, message := range messages {
		equal(c.t, "outcome", condition(c.outcome(l, message, nil)), codec.IsAccepted)
	}
	c.detach(l, true)
}

func (c *client) send(address, words string) {
	c.t.Helper()
	for word := range strings.FieldsSeq(words) {
		c.sendEncoded(address, text(word))
	}
}

// drain returns all that there is for a receiver.
func (c *client) drain(l *amqpclient.Link) (got []delivery) {
	c.t.Helper()
	l.Flow(1000, true)
	for flow := new(codec.Flow); !flow.Drain || flow.Handle.N != l.Handle; {
		c.await(flow)
	}
	got, c.inbox = c.inbox, nil
	return got
}

// expect drains a receiver, which must have these messages. A word has a + for each earlier delivery.
func (c *client) expect(l *amqpclient.Link, words string) []delivery {
	c.t.Helper()
	got := c.drain(l)
	var seen []string
	for _, d := range got {
		seen = append(seen, d.text()+strings.Repeat("+", int(d.Header.DeliveryCount.N)))
	}
	equal(c.t, "messages", strings.Join(seen, " "), words)
	return got
}

// holds checks what a queue has for a new receiver, and leaves it there.
func (c *client) holds(queue, words string) {
	c.t.Helper()
	l := c.attach(from(queue))
	c.expect(l, words)
	c.detach(l, true)
}
