package session

import (
	"strings"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/internal/retain"
	"github.com/weirmq/weirmq/segment"
)

// Reply is whatever a protocol needs in order to answer a request. It comes
// back in an Output. With a nil Reply, only a failure comes back.
type Reply any

// Sized is a Reply that holds text of the client's, which counts against the session until it is written.
type Sized interface{ Size() int }

// SizeOf returns the size of a reply that is Sized, and otherwise 0.
func SizeOf(reply Reply) int {
	if sized, ok := reply.(Sized); ok {
		return sized.Size()
	}
	return 0
}

// Callback is a Reply that is called instead. It runs under the hub's lock, so
// it must not block or use a session.
type Callback func(answer []byte, err error)

// Output is something to tell the client: a delivery if Consumer is set, and
// otherwise the outcome of a request.
type Output struct {
	Reply  Reply
	Answer []byte
	Err    error // a *link.Error
	Fatal  bool  // the broker is closing the connection, for the reason in Err

	Consumer *Consumer
	Tag      Tag
	Ref      link.Ref
	// Message is nil at the end of a browse or a drain, and for a pull whose time is up.
	Message     *segment.Message
	Destination segment.Destination // to be shown in place of the message's own
	Deliveries  uint32              // how many times it has been delivered before
	GroupFirst  bool
}

// Original returns where the message was first sent, if that is not where it is delivered from.
func (o *Output) Original() segment.Destination {
	if o.Message.Original.IsZero() && o.Message.Destination != o.Destination {
		return o.Message.Destination
	}
	return o.Message.Original
}

// text returns the bytes that an outcome keeps in memory.
func (o *Output) text() int {
	size := SizeOf(o.Reply) + len(o.Answer)
	if o.Err != nil {
		size += len(o.Err.Error())
	}
	return size
}

// maxTake bounds what Next hands out at once, and so what a broken socket can
// cost a consumer that acknowledges automatically.
const maxTake = 256 << 10

// Next waits for outputs and appends some to batch[:0]. The caller writes them
// all before it calls again. An empty result means that the session has ended.
func (s *Session) Next(batch []Output) []Output {
	batch, _ = s.NextOrRest(batch, nil)
	return batch
}

// NextOrRest is Next, except that with a wake function it rests where Next would wait.
// That function is then called once, under the hub's lock, when there is more.
func (s *Session) NextOrRest(batch []Output, wake func()) (_ []Output, resting bool) {
	clear(batch)
	batch = batch[:0]
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.release(s.taken)
	s.taken = 0
	for len(batch) == 0 {
		if s.outputs.length == 0 {
			if s.ended {
				if s.told != nil {
					close(s.told)
					s.told = nil
				}
				return batch, false
			}
			if s.hub.flush(); wake != nil {
				s.wake = wake
				return batch, true
			}
			s.ready.Wait()
		}
		batch = s.take(batch)
	}
	s.room.Broadcast()
	s.hub.flush()
	return batch, false
}

// rouse tells whoever takes the outputs that there are some, or that none will come.
func (s *Session) rouse() {
	s.ready.Broadcast()
	if wake := s.wake; wake != nil {
		s.wake = nil
		wake()
	}
}

func (s *Session) take(batch []Output) []Output {
	for s.outputs.length > 0 && s.taken < maxTake {
		o := s.outputs.pop()
		switch {
		case o.Consumer == nil:
			s.text -= o.text()
		case o.Consumer.closed:
			s.release(sizeOf(o.Message))
			continue
		case o.Message != nil:
			s.taken += o.Message.Size()
			if o.Consumer.handedOut(o.Tag); s.connect.Device == nil && o.Destination.Kind == segment.Topic {
				o.Message = withoutRetainFlag(o.Message)
			}
		}
		batch = append(batch, o)
	}
	return batch
}

// withoutRetainFlag returns a message as subscribers of other protocols get it, so that one that forwards it retains nothing.
func withoutRetainFlag(m *segment.Message) *segment.Message {
	if !strings.Contains(string(m.Properties), retain.RequestProperty) || !retain.IsRequested(m) {
		return m
	}
	shown := *m
	shown.Properties = m.Properties.Without(retain.RequestProperty)
	return &shown
}

// Withhold says how many bytes of deliveries, by Message.Size, the protocol has had from Next and
// cannot write yet. They go on counting against the link's window, which bounds them.
func (s *Session) Withhold(bytes int) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.taken, s.withheld = s.taken+s.withheld-bytes, bytes
}

func sizeOf(m *segment.Message) int {
	if m == nil {
		return 0
	}
	return m.Size()
}

// release frees bytes of the link's window, in steps large enough to be worth a command.
func (s *Session) release(bytes int) {
	s.unflushed -= bytes
	if s.flushed += bytes; s.flushed >= link.Window/8 {
		s.hub.post(&link.Flushed{Header: link.Header{Conn: s.id}, Bytes: s.flushed})
		s.flushed = 0
	}
}

// Emit puts a reply of the protocol's own among the outputs, at once.
func (s *Session) Emit(reply Reply) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.waitWhile(s.backedUp)
	if !s.closed {
		s.answer(reply, nil, nil)
	}
}

func (s *Session) answer(reply Reply, answer []byte, failure *link.Error) {
	var err error
	if failure != nil {
		err = failure
	}
	if callback, ok := reply.(Callback); ok {
		callback(answer, err)
	} else if reply != nil || err != nil {
		s.output(Output{Reply: reply, Answer: answer, Err: err})
	}
}

func (s *Session) output(o Output) {
	if s.ended {
		return
	}
	if o.Consumer == nil {
		s.text += o.text()
	}
	if s.outputs.push(o); s.outputs.length == 1 {
		s.rouse()
	}
}
