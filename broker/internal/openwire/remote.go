package openwire

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/broker/internal/wire"
	"github.com/weirmq/weirmq/segment"
)

const (
	// Patience is how long a Remote waits for a broker that is alive and does not go on.
	Patience = 2 * time.Minute

	greetingLimit    = 10 * time.Second
	remoteFrameLimit = 1 << 30
	remoteBuffer     = 64 << 10
	// Messages are read ahead while they are small.
	eventsAhead, smallFrame = 128, 256 << 10
)

// Remote is a client's connection to a broker, ActiveMQ or WeirMQ. One goroutine drives it.
// Requests are buffered until Flush or Await, and a failure to write shows as the end of the events.
type Remote struct {
	// What the broker says of itself.
	BrokerID, BrokerName string
	IsWeirMQ, Migrates   bool

	socket     net.Conn
	in         *bufio.Reader
	decoder    coder
	frameLimit frameLimit // the broker's
	events     chan Event
	life       context.Context
	end        context.CancelCauseFunc

	writing sync.Mutex
	encoder coder

	id                     ref
	lastRequest            Request
	lastConsumer, lastSend int64
	lastTransaction        int64
}

// Request numbers what a Remote has asked, from 1 on.
type Request int32

// Event is an answer, a delivery or a list of durable subscriptions.
type Event struct {
	To       Request // that it answers
	Refusal  error
	Answer   []byte   // to an errand
	Branches []string // that are prepared
	ReadOnly bool     // the vote of a branch that needs no commit

	Consumer ConsumerID
	Parcel   *Parcel // nil for a consumer that has had all there is

	Durables []Source // not nil for a list
}

// Login is who a Remote says that it is.
type Login struct{ ConnectionID, ClientID, User, Password string }

// Connect takes over a socket and logs in. The end of the context breaks the connection.
func Connect(ctx context.Context, socket net.Conn, login Login) (*Remote, error) {
	r := &Remote{socket: socket, in: bufio.NewReaderSize(socket, remoteBuffer), events: make(chan Event, eventsAhead),
		id: ref{kind: codeConnectionID, text: login.ConnectionID}}
	r.decoder.reading = true
	r.life, r.end = context.WithCancelCause(ctx)
	context.AfterFunc(r.life, func() { socket.Close() })
	if err := r.greet(); err != nil {
		r.end(err)
		return nil, r.Err()
	}
	go r.read()
	go r.keepAlive()
	_, err := r.Await(r.ask(&connectionInfo{connection: r.id, clientID: login.ClientID, user: login.User, password: login.Password}), nil)
	if err != nil {
		r.end(err)
		return nil, err
	}
	r.add(&sessionInfo{session: ref{kind: codeSessionID, text: r.id.text, session: 1}})
	r.add(&producerInfo{producer: r.producer()})
	return r, nil
}

var errNoGreeting = errors.New("it does not speak OpenWire; is it another port, or does it need ssl://?")

// greet agrees on a format, and waits for the broker to name itself.
func (r *Remote) greet() error {
	r.add((&connection{Conn: &wire.Conn{Options: wire.Options{MaxFrameSize: remoteFrameLimit, Version: "migrate"}}}).offer())
	r.Flush()
	first, err := r.readObject(greetingLimit, wire.MaxLoginBytes)
	theirs, _ := first.(*wireFormatInfo)
	if err != nil || theirs == nil {
		return errNoGreeting
	}
	options, err := jmsbody.DecodeProperties(theirs.options)
	if err != nil {
		return errNoGreeting
	}
	if theirs.version < oldestBridgeVersion {
		return fmt.Errorf("it speaks OpenWire %d, and %d is needed, which came with ActiveMQ 5.9", theirs.version, oldestBridgeVersion)
	}
	name, _ := options.Get(optionName)
	_, r.Migrates = options.Get(optionMigration)
	r.IsWeirMQ, r.frameLimit = name.Text == "WeirMQ", frameLimitIn(options)
	r.decoder.format = agreeOnFormat(theirs.version, options)
	r.encoder.format = r.decoder.format
	for {
		next, err := r.readObject(usualSilence, wire.MaxLoginBytes)
		if err != nil {
			return err
		}
		if info, ok := next.(*brokerInfo); ok {
			r.BrokerID, r.BrokerName = info.broker.text, info.name
			return nil
		}
	}
}

func (r *Remote) readObject(patience time.Duration, limit int) (object, error) {
	if r.in.Buffered() < 4 {
		_ = r.socket.SetReadDeadline(time.Now().Add(patience)) // a closed socket fails the read too
	}
	var prefix [4]byte
	if _, err := io.ReadFull(r.in, prefix[:]); err != nil {
		return nil, explainRead(err, patience)
	}
	size := int(int32(binary.BigEndian.Uint32(prefix[:])))
	if size < 1 || size > limit {
		return nil, fmt.Errorf("a frame claims a size of %d bytes", size)
	}
	if size > r.in.Buffered() {
		_ = r.socket.SetReadDeadline(time.Now().Add(patience + time.Duration(size/remoteBuffer)*time.Second)) // likewise
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(r.in, frame); err != nil {
		return nil, explainRead(err, patience)
	}
	o := newObject(frame[0])
	if frame[0] == codeWireFormatInfo {
		o = &wireFormatInfo{}
	} else if o == nil {
		return nil, fmt.Errorf("unknown command of type %d", frame[0])
	}
	return o, r.decoder.decode(frame[1:], o)
}

func explainRead(err error, patience time.Duration) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("the broker was silent for %v", patience)
	}
	return errors.New("the broker closed the connection")
}

func (r *Remote) read() {
	defer close(r.events)
	for {
		o, err := r.readObject(2*usualSilence, remoteFrameLimit)
		if err != nil {
			r.end(err)
			return
		}
		e, matters := r.eventOf(o)
		if !matters {
			continue
		}
		weight := 1
		if e.Parcel != nil { // events that say nothing fill the room that a large message takes
			weight = min(1+e.Parcel.Size()/smallFrame, eventsAhead)
		}
		for ; weight > 0; weight, e = weight-1, (Event{}) {
			select {
			case r.events <- e:
			case <-r.life.Done():
				return
			}
		}
	}
}

func (r *Remote) eventOf(o object) (e Event, matters bool) {
	switch o := o.(type) {
	case *response:
		if e.To = Request(o.to); o.kind == codeExceptionResponse {
			e.Refusal = o.exception
		}
		e.ReadOnly = o.number == voteReadOnly
		for _, xid := range o.list {
			e.Branches = append(e.Branches, xid.text)
		}
	case *errandAnswer:
		e.To, e.Answer = Request(o.to), o.text
	case *messageDispatch:
		e.Consumer = ConsumerID(o.consumer.value)
		if m, ok := o.message.(*message); ok {
			m.redeliveries = o.redeliveries
			e.Parcel = &Parcel{From: o.destination.destination(), message: m}
		}
	case *durableList:
		e.Durables = o.sources()
	case *connectionError:
		r.end(o.exception)
		return e, false
	case *consumerControl:
		if o.close {
			r.end(errors.New("the broker has aborted the consumer as too slow"))
		}
		return e, false
	default:
		return e, false
	}
	return e, true
}

func (r *Remote) keepAlive() {
	for beats := time.Tick(time.Second); ; { // well within any maxInactivityDuration that is of use
		select {
		case <-beats:
			r.add(&keepAliveInfo{})
			r.Flush()
		case <-r.life.Done():
			return
		}
	}
}

// Events is closed when the connection has ended, and Err then says why. An event may be empty.
func (r *Remote) Events() <-chan Event { return r.events }

// Err returns why the connection has ended, or nil.
func (r *Remote) Err() error { return context.Cause(r.life) }

// ErrStalled is why a Remote gives up after its Patience.
var ErrStalled = fmt.Errorf("the broker has not gone on for %v; flow control may be holding it", Patience)

// Await waits for the answer to a request, and gives other events to take, which may be nil.
func (r *Remote) Await(q Request, take func(Event)) (Event, error) {
	for {
		e, err := r.Next()
		switch {
		case err != nil:
			return e, err
		case e.To == q:
			return e, e.Refusal
		case take != nil:
			take(e)
		}
	}
}

// Next waits for an event.
func (r *Remote) Next() (e Event, err error) {
	if len(r.events) == 0 {
		defer time.AfterFunc(Patience, func() { r.end(ErrStalled) }).Stop()
	}
	r.Flush()
	e, open := <-r.events
	if !open {
		err = r.Err()
	}
	return e, err
}

// Close logs out, and waits until the broker has let go of the client id.
func (r *Remote) Close() {
	defer time.AfterFunc(greetingLimit, func() { r.end(ErrStalled) }).Stop()
	_, _ = r.Await(r.ask(&removeInfo{target: r.id, lastDelivered: -1}), nil) // the end of the socket says the same
	r.add(&shutdownInfo{})
	r.Flush()
	r.end(net.ErrClosed)
}

// ask buffers a command that is to be answered.
func (r *Remote) ask(c interface {
	object
	number(Request)
}) Request {
	r.lastRequest++
	c.number(r.lastRequest)
	r.add(c)
	return r.lastRequest
}

func (h *header) number(q Request) { *h = header{int32(q), true} }

func (r *Remote) add(o object) {
	r.writing.Lock()
	defer r.writing.Unlock()
	e := &r.encoder
	if e.encode(o); e.large != nil {
		r.write(e.buf[:e.largeAt])
		r.write(e.large)
		e.buf, e.large = append(e.buf[:0], e.buf[e.largeAt:]...), nil
	} else if len(e.buf) >= remoteBuffer {
		r.write(e.buf)
		e.buf = e.buf[:0]
	}
}

// Flush sends what is buffered.
func (r *Remote) Flush() {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.write(r.encoder.buf)
	r.encoder.buf = r.encoder.buf[:0]
}

func (r *Remote) write(b []byte) {
	if len(b) == 0 {
		return
	}
	_ = r.socket.SetWriteDeadline(time.Now().Add(Patience + time.Duration(len(b)/remoteBuffer)*time.Second)) // a closed socket fails the write too
	// Of any other failure the reader hears too, after what the broker has said about it.
	if _, err := r.socket.Write(b); errors.Is(err, os.ErrDeadlineExceeded) {
		r.end(ErrStalled)
	}
}

func (r *Remote) producer() ref {
	return ref{kind: codeProducerID, text: r.id.text, session: 1, value: 1}
}

// IsForbidden reports whether a refusal is for want of a login or a right.
func IsForbidden(err error) bool { return hasClass(err, "java.lang.SecurityException") }

// IsClientIDInUse reports whether a login was refused for its client id.
func IsClientIDInUse(err error) bool {
	return hasClass(err, "javax.jms.InvalidClientIDException") || hasClass(err, "jakarta.jms.InvalidClientIDException")
}

func hasClass(err error, class string) bool {
	e, ok := errors.AsType[exception](err)
	return ok && e.class == class
}

// Parcel is a message as a broker has delivered it.
type Parcel struct {
	From    segment.Destination
	message *message
}
