package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/internal/pause"
)

// The pause between two dials doubles from the first of these to the second.
const (
	redialSoonest = 10 * time.Millisecond
	redialLatest  = time.Second
)

// contact is how a follower stands with its owner.
type contact struct {
	err      error // nil while it is linked to an owner that works
	linked   bool
	dialling bool // and no dial has failed yet
	quiet    bool // the link is still waited for, but nothing has come for a while
	gone     bool // a working link has closed, and nothing listens at the owner's address any more
	farewell *farewell
}

// keepInTouch links the sessions to the owner that head names, again and again,
// until hangUp is called. The channel holds the latest news.
func (n *Node) keepInTouch(head journal.Head) (contacts <-chan contact, hangUp func()) {
	ctx, cancel := context.WithCancel(n.stopping)
	news, done := make(chan contact, 1), make(chan struct{})
	report := func(c contact) {
		n.opts.Yield("contact", head.Epoch)
		select {
		case <-news:
		default:
		}
		news <- c
	}
	go func() {
		defer close(done)
		n.redial(ctx, head, report)
	}()
	return news, func() { cancel(); <-done }
}

func (n *Node) redial(ctx context.Context, head journal.Head, report func(contact)) {
	if head.Address == "" {
		report(contact{err: fmt.Errorf("the owner, %s, takes no links because its --peer is off", head.Owner)})
		return
	}
	var closedAt time.Time
	for delay := redialSoonest; ; delay = min(2*delay, redialLatest) {
		if p, err := n.dialOwner(ctx, head); err != nil {
			report(contact{
				err:  fmt.Errorf("the owner, %s at %s, is out of reach: %w", head.Owner, head.Address, err),
				gone: errors.Is(err, syscall.ECONNREFUSED) && time.Since(closedAt) < redialLatest,
			})
		} else {
			began := time.Now()
			goodbye, err := n.serveOwner(ctx, p, head.Epoch, report)
			if goodbye != nil || ctx.Err() != nil {
				report(contact{farewell: goodbye, err: ErrStopping})
				return
			}
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				closedAt = time.Now()
			}
			n.log.Warn("lost the link to the owner", "owner", head.Owner, "error", err)
			report(contact{dialling: true, err: fmt.Errorf("lost the link to the owner, %s: %w", head.Owner, err)})
			if time.Since(began) > redialLatest {
				delay = redialSoonest
			}
		}
		if pause.For(ctx, delay) != nil {
			return
		}
	}
}

// dialOwner returns a link that the owner has accepted.
func (n *Node) dialOwner(ctx context.Context, head journal.Head) (*peer, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, handshakeLimit, fmt.Errorf("no answer within %v", handshakeLimit))
	defer cancel()
	settings, err := n.keys.load(ctx, false)
	if err != nil {
		return nil, err
	}
	raw, err := n.opts.Dial(ctx, "tcp", head.Address)
	if err != nil {
		return nil, err
	}
	secured := secure(raw, tls.Client, settings)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		if errors.Is(err, errWrongKey) {
			_, _ = n.keys.load(ctx, true) // for the next dial
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, err
	}
	p := n.newPeer(secured)
	defer context.AfterFunc(ctx, func() { p.close(context.Cause(ctx)) })()
	n.dials++
	p.tell(note{Hello: &hello{Protocol: link.Version, Owner: head.Owner, Dial: n.dials}, About: n.describe(head.Epoch, false)})
	_, said, err := p.receive()
	if err == nil && said.About == nil {
		err = fmt.Errorf("refused: %s", said.Refusal)
		p.close(err)
	}
	if err == nil {
		n.meet(p, said.About)
		n.settleTail(head.Epoch, said.LostTails)
		n.departures.noteOwner(head.Owner, head.Epoch, said.AfterHandOver)
		if said.AfterHandOver {
			n.opts.Sessions.HandedOver(head.Epoch - 1)
		}
	}
	return p, err
}

// serveOwner passes commands and events until the link ends, with a farewell or an error.
func (n *Node) serveOwner(ctx context.Context, p *peer, epoch uint64, report func(contact)) (*farewell, error) {
	defer context.AfterFunc(ctx, func() { p.closeAfter(note{Farewell: &farewell{}}) })()
	down := n.opts.Sessions.Attach(epoch, p.sendCommands)
	defer n.opts.Sessions.Detach()
	n.update(func() { n.upstream = p })
	defer n.update(func() { n.upstream = nil })
	owner := p.about.Load()
	n.log.Info("linked to the owner", "owner", owner.ID, "address", owner.Address, "epoch", epoch)
	n.compareSettings(p)
	if ours := cmp.Or(n.opts.Confirm, ByStore); ours != owner.Confirm {
		n.log.Warn("the owner has a different --confirm, and its mode is followed", "owner", owner.ID, "its_mode", owner.Confirm, "our_mode", ours)
	}
	latest := contact{linked: true}
	p.socket.onQuiet = func(quiet bool) {
		latest.quiet = quiet
		report(latest)
	}
	for {
		frame, said, err := p.receive()
		switch {
		case err != nil:
			return nil, err
		case frame.Events != nil:
			down(*frame.Events)
		case frame.Shipment != nil:
			n.keep(p, epoch, frame)
		case said.Dismissed:
			n.custody.drop()
		case said.Farewell != nil:
			n.custody.drop()
			p.close(ErrStopping)
			return said.Farewell, nil
		case said.Trouble == nil:
			n.heed(p, said)
		case *said.Trouble == "": // also follows the owner's greeting
			latest.err = nil
			report(latest)
		default:
			latest.err = fmt.Errorf("the store is out of reach for the owner, %s: %s", owner.ID, *said.Trouble)
			report(latest)
		}
	}
}
