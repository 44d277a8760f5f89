package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/internal/pause"
)

const (
	heartBeat = 250 * time.Millisecond
	// handshakeLimit covers dialling, TLS and the greeting.
	handshakeLimit = 2 * time.Second
	// lingerLimit is how long the other end gets to read a farewell and hang up.
	lingerLimit = 500 * time.Millisecond
	// backlogLimit is how many commands or events may wait behind a write. The
	// bytes of their messages are bounded by flow control and link.Window.
	backlogLimit = 1 << 21
	// noteWeight makes notes count against that by their size.
	noteWeight = 128
)

// note is what instances say to each other beside commands and events, in JSON.
type note struct {
	// A follower opens with Hello and About. The owner replies with About or a Refusal.
	Hello   *hello    `json:"hello,omitempty"`
	Refusal string    `json:"refusal,omitempty"`
	About   *Instance `json:"about,omitempty"` // again when its settings change

	Trouble  *string   `json:"trouble,omitempty"` // of the owner with the store; empty when over
	Farewell *farewell `json:"farewell,omitempty"`
	// LostTails goes with the owner's greeting. Dismissed lets an instance that head does not name drop its tail.
	LostTails []state.LostTail `json:"lostTails,omitempty"`
	Dismissed bool             `json:"dismissed,omitempty"`

	// AfterHandOver, with the owner's greeting, says that the epoch before ended in good order.
	AfterHandOver bool `json:"afterHandOver,omitempty"`

	Request *request `json:"request,omitempty"`
	Reply   *reply   `json:"reply,omitempty"`
}

// hello must stay readable for every version, so that each can refuse the others by name.
type hello struct {
	Protocol int    `json:"protocol"`
	Owner    string `json:"owner"` // whom head names
	Dial     uint64 `json:"dial"`  // ascends, so that a link given up cannot replace a later one
}

// farewell ends a link in good order. An owner sends it once head is released.
type farewell struct {
	Successor string `json:"successor,omitempty"`
}

// peer is a link to another instance. Sending never blocks; one goroutine receives.
type peer struct {
	reader *link.Reader
	writer *link.Writer
	dial   uint64
	about  atomic.Pointer[Instance]
	calls  calls
	socket *bulkSocket

	// life ends with the link, and its cause says why.
	life   context.Context
	cancel context.CancelCauseFunc
	filled chan struct{}

	mu      sync.Mutex
	queue   []link.Frame
	backlog int
}

// newPeer takes over a connection that has finished its handshake.
func (n *Node) newPeer(s secureSocket) *peer {
	s.raw.beginBulk()
	p := &peer{reader: link.NewReader(s), writer: link.NewWriter(s), socket: s.raw, filled: make(chan struct{}, 1)}
	p.life, p.cancel = context.WithCancelCause(n.life)
	context.AfterFunc(p.life, func() { _ = s.Close() })
	n.tasks.Go(func() { p.close(p.write()) })
	return p
}

// meet takes the other end's greeting, and settles what the link carries.
func (n *Node) meet(p *peer, about *Instance) {
	about.Confirm = cmp.Or(about.Confirm, ByStore)
	p.about.Store(about)
	p.reader.Agree(about.Features & n.opts.Features)
	p.writer.Agree(about.Features & n.opts.Features)
}

// close ends the link at once. The first reason counts.
func (p *peer) close(why error) { p.cancel(why) }

// closeAfter sends a last note. Closing at once could reset the connection and lose it.
func (p *peer) closeAfter(last note) {
	p.tell(last)
	_ = pause.For(p.life, lingerLimit)
	p.close(net.ErrClosed)
}

func (p *peer) sendCommands(c link.Commands) { p.send(link.Frame{Commands: &c}, len(c.List)) }

func (p *peer) sendEvents(e link.Events) { p.send(link.Frame{Events: &e}, e.Len()) }

func (p *peer) tell(what note) {
	text, err := json.Marshal(what)
	if err != nil {
		p.close(err)
		return
	}
	p.send(link.Frame{Note: text}, len(text)/noteWeight)
}

func (p *peer) send(frame link.Frame, weight int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.life.Err() != nil:
		p.queue = nil
	case p.backlog > backlogLimit:
		p.close(fmt.Errorf("it reads too slowly: the backlog limit of %d commands or events was passed", backlogLimit))
	default:
		p.backlog += max(1, weight)
		if p.queue = append(p.queue, frame); len(p.queue) == 1 {
			signal(p.filled)
		}
	}
}

// write sends all that has gathered during its last write, or a heart-beat.
func (p *peer) write() error {
	beat := time.NewTicker(heartBeat)
	defer beat.Stop()
	var frames []link.Frame
	for idle := true; ; {
		select {
		case <-p.life.Done():
			return nil
		case <-beat.C:
			if idle {
				p.writer.HeartBeat()
			}
			idle = true
		case <-p.filled:
			p.mu.Lock()
			frames, p.queue, p.backlog = p.queue, frames[:0], 0
			p.mu.Unlock()
			for _, frame := range frames {
				if p.writer.Write(frame); frame.Events != nil {
					frame.Events.Recycle()
				}
			}
			clear(frames)
			idle = false
		}
		if err := p.writer.Flush(); err != nil {
			return err
		}
	}
}

// receive returns the next frame, with its note if it is one. An error has ended the link.
func (p *peer) receive() (frame link.Frame, said note, err error) {
	if frame, err = p.reader.Read(); err == nil && frame.Note != nil {
		err = json.Unmarshal(frame.Note, &said)
	}
	if err != nil {
		p.close(err)
	}
	return frame, said, context.Cause(p.life)
}
