package shard_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

// client is a session whose outputs are collected for the test to look at.
type client struct {
	*session.Session
	w    *world
	sent int64

	mu      sync.Mutex
	outputs []session.Output
}

// outcome is where a request's result arrives.
type outcome struct {
	mu     sync.Mutex
	done   bool
	err    error
	answer []byte
}

func (o *outcome) reply() session.Reply {
	return session.Callback(func(answer []byte, err error) {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.done, o.err, o.answer = true, err, answer
	})
}

func (o *outcome) result() (bool, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.done, o.err
}

func (w *world) await(o *outcome) error {
	w.Helper()
	w.settle()
	for deadline := time.Now().Add(time.Minute); ; w.run(storeLatency) {
		if done, err := o.result(); done {
			return err
		}
		if time.Now().After(deadline) {
			w.Fatal("a request got no answer")
		}
	}
}

func (w *world) login(login session.Login) (*client, error) {
	w.Helper()
	c, o := &client{Session: w.hub.Open(), w: w}, new(outcome)
	go func() { o.reply().(session.Callback)(nil, c.Connect(w.Context(), login)) }()
	err := w.await(o)
	if err != nil {
		c.Close(nil)
	}
	go func() {
		for batch := c.Next(nil); len(batch) > 0; batch = c.Next(batch) {
			c.mu.Lock()
			c.outputs = append(c.outputs, batch...)
			c.mu.Unlock()
		}
	}()
	return c, err
}

func (w *world) connect(clientID ...string) *client {
	w.Helper()
	c, err := w.login(session.Login{ClientID: strings.Join(clientID, "")})
	w.must(err)
	return c
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) refused(err error, code link.Code) {
	w.Helper()
	if refusal, ok := errors.AsType[*link.Error](err); !ok || refusal.Code != code {
		w.Fatalf("got %v, want a refusal with code %d", err, code)
	}
}

// start makes a request and does not wait for its outcome.
func (c *client) start(request func(session.Reply)) *outcome {
	c.w.Helper()
	o, taken := new(outcome), new(outcome)
	go func() { // the session may make it wait for room, which takes the shard's turns
		request(o.reply())
		c.Flush()
		taken.reply().(session.Callback)(nil, nil)
	}()
	synctest.Wait()
	if done, _ := taken.result(); !done {
		_ = c.w.await(taken)
	}
	return o
}

func (c *client) try(request func(session.Reply)) error {
	c.w.Helper()
	return c.w.await(c.start(request))
}

func (c *client) do(request func(session.Reply)) {
	c.w.Helper()
	c.w.must(c.try(request))
}

// option changes a message, which is persistent unless one says otherwise.
type option func(*segment.Message)

func transient(m *segment.Message) { m.Persistent = false }

func with(name, value string) option {
	return func(m *segment.Message) { m.Properties = m.Properties.With(name, segment.StringValue(value)) }
}

func padded(size int) option {
	return func(m *segment.Message) { m.Body = append(m.Body, strings.Repeat(" ", size)...) }
}

func expiring(after time.Duration) option {
	return func(m *segment.Message) { m.Expiration = time.Now().Add(after).UnixMilli() }
}

func (c *client) message(to, body string, options ...option) *segment.Message {
	c.sent++
	m := &segment.Message{ID: segment.MessageID{Producer: c.ID() + ":1:1", Sequence: c.sent}, Destination: named(to),
		Body: []byte(body), Persistent: true, Priority: segment.DefaultPriority, Timestamp: time.Now().UnixMilli()}
	for _, change := range options {
		change(m)
	}
	return m
}

func (c *client) post(to, body string, options ...option) *outcome {
	return c.start(func(r session.Reply) { c.Send(c.message(to, body, options...), uint64(len(to)), r) })
}

// send sends a message for each word, and waits until all are confirmed.
func (c *client) send(to, words string, options ...option) {
	c.w.Helper()
	var outcomes []*outcome
	for i, word := range strings.Fields(words) {
		if outcomes = append(outcomes, c.post(to, word, options...)); i%100 == 99 {
			c.w.must(c.w.await(outcomes[i]))
		}
	}
	for _, o := range outcomes {
		c.w.must(c.w.await(o))
	}
}

func series(prefix string, count int) string {
	var words []string
	for i := range count {
		words = append(words, fmt.Sprint(prefix, i))
	}
	return strings.Join(words, " ")
}

type consumer struct {
	*session.Consumer
	client *client
}

func (c *client) trySubscribe(from string, s link.Subscribe) (*consumer, error) {
	c.w.Helper()
	s.Destination = named(from)
	if s.Prefetch == 0 {
		s.Prefetch = 10_000
	}
	s.Prefetch = max(s.Prefetch, 0)
	sub := &consumer{client: c}
	return sub, c.try(func(r session.Reply) { sub.Consumer = c.Subscribe(s, false, nil, r) })
}

// subscribe adds a consumer that acknowledges by hand. A Prefetch of -1 stands for 0.
func (c *client) subscribe(from string, s ...link.Subscribe) *consumer {
	c.w.Helper()
	sub, err := c.trySubscribe(from, append(s, link.Subscribe{})[0])
	c.w.must(err)
	return sub
}

// take returns the deliveries that have come since the last call.
func (c *consumer) take() []session.Output {
	c.client.mu.Lock()
	defer c.client.mu.Unlock()
	var taken []session.Output
	c.client.outputs = slices.DeleteFunc(c.client.outputs, func(o session.Output) bool {
		if o.Consumer == c.Consumer {
			taken = append(taken, o)
		}
		return o.Consumer == c.Consumer
	})
	return taken
}

func text(o session.Output) string {
	if o.Message == nil {
		return "(end)"
	}
	return strings.TrimRight(string(o.Message.Body), " ")
}

// expect lets a while pass, in which exactly these messages must come.
func (c *consumer) expect(words string) []session.Output {
	w := c.client.w
	w.Helper()
	w.run(aWhile)
	taken := c.take()
	var got []string
	for _, o := range taken {
		got = append(got, text(o))
	}
	if !slices.Equal(got, strings.Fields(words)) {
		w.Fatalf("got %d messages %.300q, want %.300q", len(got), strings.Join(got, " "), words)
	}
	return taken
}

func (c *consumer) settle(o session.Output, outcome link.Outcome) {
	c.client.w.Helper()
	c.client.do(func(r session.Reply) { c.Ack(session.Ack{First: o.Tag, Last: o.Tag, Outcome: outcome}, r) })
}

func (c *consumer) ackAll() {
	c.client.w.Helper()
	c.client.do(func(r session.Reply) { c.Ack(session.Ack{Last: session.AllSeen}, r) })
}

func (c *consumer) close() {
	c.client.w.Helper()
	c.client.do(func(r session.Reply) { c.Close(session.AllSeen, r) })
}

// drain consumes a queue, which must hold exactly these messages.
func (w *world) drain(queue, words string) []session.Output {
	w.Helper()
	sub := w.connect().subscribe(queue)
	taken := sub.expect(words)
	sub.ackAll()
	sub.client.do(sub.client.Close)
	return taken
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func property(o session.Output, name string) string {
	value, _ := o.Message.Properties.Get(name)
	return value.String()
}

func commaList(count int) string { return strings.ReplaceAll(series("q", count), " ", ",") }
