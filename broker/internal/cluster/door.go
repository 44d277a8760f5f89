package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/internal/pause"
)

const (
	// handshakesAtOnce bounds what callers that have proved nothing can hold.
	handshakesAtOnce = 128
	acceptRetry      = 100 * time.Millisecond
	// refusalLogGap keeps a caller that tries again and again from filling the log.
	refusalLogGap = time.Minute
)

// door is the peer listener's state.
type door struct {
	handshakes chan struct{}

	mu       sync.Mutex
	loggedAt time.Time
}

// listen serves the peer listener, whether or not this instance is the owner.
func (n *Node) listen() {
	d := &door{handshakes: make(chan struct{}, handshakesAtOnce)}
	for {
		raw, err := n.opts.Listener.Accept()
		if err != nil {
			if errors.Is(err, net.ErrClosed) || pause.For(n.life, acceptRetry) != nil {
				return
			}
			d.logRefusal(n, n.opts.Listener.Addr(), err)
			continue
		}
		select {
		case d.handshakes <- struct{}{}:
			n.tasks.Go(func() { n.answerCall(d, raw) })
		default:
			_ = raw.Close()
			d.logRefusal(n, raw.RemoteAddr(), fmt.Errorf("the limit of %d handshakes at once is reached", handshakesAtOnce))
		}
	}
}

func (d *door) logRefusal(n *Node, caller net.Addr, why error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.loggedAt) >= refusalLogGap {
		d.loggedAt = time.Now()
		n.log.Warn("refused a link", "remote", caller.String(), "error", why)
	}
}

func (n *Node) answerCall(d *door, raw net.Conn) {
	ctx, cancel := context.WithTimeout(n.life, handshakeLimit)
	defer cancel()
	secured := secure(raw, tls.Server, n.keys.serverSettings())
	err := secured.HandshakeContext(ctx)
	<-d.handshakes
	if err != nil {
		_ = raw.Close()
		// Health probes hang up, or speak something else. A peer that finds our key wrong sends an alert.
		alert, _ := errors.AsType[*net.OpError](err)
		if errors.Is(err, errWrongKey) || alert != nil && alert.Op == "remote error" {
			d.logRefusal(n, raw.RemoteAddr(), errWrongKey)
		}
		return
	}
	p := n.newPeer(secured)
	_, said, err := p.receive()
	if err != nil {
		return
	}
	if err = n.checkHello(said); err != nil {
		d.logRefusal(n, raw.RemoteAddr(), err)
	} else {
		p.dial = said.Hello.Dial
		n.meet(p, said.About)
		err = n.serveFollower(ctx, p)
	}
	if err != nil {
		p.closeAfter(note{Refusal: err.Error()})
	}
}

func (n *Node) checkHello(said note) error {
	switch {
	case said.Hello == nil || said.About == nil:
		return errors.New("the link did not open with a greeting")
	case said.Hello.Protocol != link.Version:
		return fmt.Errorf("%s (WeirMQ %s) speaks version %d of the link, and %s (WeirMQ %s) version %d; run the same release on both",
			said.About.ID, said.About.Version, said.Hello.Protocol, n.opts.Instance, n.opts.Version, link.Version)
	case said.About.ID == n.opts.Instance:
		return errors.New("the owner's address leads back to this instance; give each its own with --peer and --advertise")
	case said.Hello.Owner != n.opts.Instance:
		return fmt.Errorf("the owner's address leads to %s instead", n.opts.Instance)
	}
	return nil
}

// serveFollower passes a follower's commands to the loop until the link ends.
// It returns why the link was refused. ctx bounds the wait for a takeover.
func (n *Node) serveFollower(ctx context.Context, p *peer) error {
	var o *owner
	about := p.about.Load()
	if !n.await(ctx, func() bool { o = n.owner; return !n.claiming }) {
		return errors.New("it is still recovering the shard")
	}
	n.opts.Yield("link "+about.ID, p.dial)
	if o == nil || o.epoch != about.Epoch {
		return fmt.Errorf("it does not own epoch %d of the shard", about.Epoch)
	}
	from := &channel{instance: about.ID, peer: p, down: p.sendEvents}
	if err := o.admit(p, from); err != nil {
		return err
	}
	defer o.dismiss(p, from)
	n.log.Info("an instance has linked", "peer", about.ID, "address", about.Address)
	n.compareSettings(p)
	for {
		frame, said, err := p.receive()
		switch {
		case err != nil:
			if !o.isClosed() {
				n.log.Warn("lost the link to an instance", "peer", about.ID, "error", err)
				n.departures.noteLeft(about.ID, false)
			}
			return nil
		case frame.Commands != nil:
			o.inbox.reserve(frame.Bytes)
			o.inbox.post(input{from: from, commands: *frame.Commands})
		case frame.Mirrored > 0:
			o.inbox.post(input{from: from, mirrored: frame.Mirrored})
		case said.Farewell != nil:
			n.log.Info("an instance has left", "peer", about.ID)
			n.departures.noteLeft(about.ID, true)
			p.close(ErrStopping)
			return nil
		default:
			n.heed(p, said)
		}
	}
}

// admit makes p the link of its instance, and greets it.
func (o *owner) admit(p *peer, r *channel) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.gate.admit(p.about.Load()); err != nil {
		return err
	}
	old := o.peers[r.instance]
	switch {
	case o.closed:
		return errors.New("it is handing the shard over")
	case old != nil && old.dial > p.dial:
		return errors.New("it has a later link from this instance")
	case old != nil:
		old.close(errors.New("it has linked again"))
	}
	o.peers[r.instance] = p
	p.tell(note{About: o.node.describe(o.epoch, true), LostTails: o.lostTails, AfterHandOver: o.afterHandOver})
	p.tell(note{Trouble: &o.trouble})
	o.inbox.call(func() { o.join(r) })
	return nil
}

func (o *owner) dismiss(p *peer, r *channel) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.peers[r.instance] == p {
		delete(o.peers, r.instance)
		if !errors.Is(context.Cause(p.life), ErrStopping) {
			o.gate.lose(p.about.Load())
		}
	}
	o.inbox.call(func() { o.leave(r) })
}

func (o *owner) followers() []*peer {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Values(o.peers))
}

// closeDoor refuses new followers, and returns those that there are.
func (o *owner) closeDoor() []*peer {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	return o.followers()
}

func (o *owner) isClosed() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.closed
}

// reportTrouble tells the followers, so that one that can write to the store takes over.
func (o *owner) reportTrouble(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.trouble = ""
	if err != nil {
		o.trouble = err.Error()
		err = storeOutOfReach(err)
	}
	o.node.setUnready(err)
	for _, p := range o.peers {
		p.tell(note{Trouble: &o.trouble})
	}
}

// bidFarewell tells the followers that head is released, and returns who is to take it.
func (o *owner) bidFarewell() (successor string) {
	followers := o.closeDoor()
	if o.node.stopping.Err() == nil {
		successor = o.node.opts.Instance
	} else if len(followers) > 0 {
		successor = slices.MaxFunc(followers, byFitness).about.Load().ID
	}
	for _, p := range followers {
		o.node.tasks.Go(func() { p.closeAfter(note{Farewell: &farewell{Successor: successor}}) })
	}
	if o.node.stopping.Err() != nil {
		for _, p := range followers {
			<-p.life.Done()
		}
	}
	return successor
}

// byFitness prefers an instance that can be followed, and then the youngest,
// which a rolling restart has already replaced.
func byFitness(p, q *peer) int {
	a, b := p.about.Load(), q.about.Load()
	switch {
	case a.Address != "" && b.Address == "":
		return 1
	case a.Address == "" && b.Address != "":
		return -1
	}
	return a.Started.Compare(b.Started)
}
