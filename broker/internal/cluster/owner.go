package cluster

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/shard"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/objstore"
)

// owner is one epoch of this instance's ownership: the loop between the links,
// the shard and the journal.
type owner struct {
	node    *Node
	epoch   uint64
	journal *journal.Journal
	inbox   *inbox
	ended   chan struct{} // closed when the loop has returned

	lostTails     []state.LostTail
	afterHandOver bool
	annals        annals

	// These belong to the loop.
	shard       *shard.Shard
	backing     *backing
	channels    map[string]*channel // each instance's latest link
	now, wake   time.Time
	handingOver bool
	stopped     bool
	fenced      error
	broken      error // by a bug, so that the shard must be recovered afresh

	mu      sync.Mutex
	peers   map[string]*peer
	gate    formatGate
	closed  bool   // to new followers
	trouble string // with the store, as followers are told
}

// channel is one link as the loop sees it.
type channel struct {
	instance string
	peer     *peer // nil at home
	down     link.Downlink
	resigned bool // it is stopping, and is not to be the standby
	resumed  bool // the shard has had its Resume
}

// own takes the shard over and runs it until the node stops or is fenced.
func (n *Node) own(head journal.Head) {
	n.update(func() { n.claiming, n.unready = true, errors.New("this instance is taking the shard over") })
	var self atomic.Pointer[owner]
	// A takeover outlasts the start of Close, because only a finished one can be released.
	log, recovered, err := journal.Takeover(n.life, n.opts.Store, head, journal.Options{
		Instance: n.opts.Instance, Address: n.address, CommitInterval: n.opts.CommitInterval, Memory: n.opts.Memory,
		StandbyInterval: n.opts.StandbyInterval, Tail: n.custody.after,
		FullAt: n.fullAt, RaiseFormat: func(ctx context.Context, format int) error { return self.Load().requireFormat(ctx, format) },
		Logger: n.log, Tracer: n.opts.Tracer, Meter: n.opts.Meter, Yield: n.opts.Yield,
	})
	if err != nil {
		n.update(func() { n.claiming = false })
		if !n.failOn(err) && !errors.Is(err, journal.ErrFenced) && n.stopping.Err() == nil {
			n.log.Warn("cannot take the shard over; retrying", "error", err)
			n.setUnready(fmt.Errorf("cannot take the shard over: %w", err))
			_ = pause.For(n.stopping, storeRetry)
		}
		return
	}
	o := &owner{
		node: n, epoch: log.Epoch(), journal: log, inbox: newInbox(), ended: make(chan struct{}), afterHandOver: head.Released,
		channels: map[string]*channel{}, peers: map[string]*peer{},
	}
	n.departures.noteClaimant(head.Owner, head.Epoch)
	n.departures.noteOwner(n.opts.Instance, o.epoch, head.Released)
	o.backing, o.lostTails = newBacking(o, head), recovered.LostTails
	n.settleTail(o.epoch, o.lostTails)
	options := shard.Options{Epoch: o.epoch, Instance: n.opts.Instance, Memory: n.opts.Memory}
	if !head.Released && head.Owner != n.opts.Instance {
		options.Replaced = head.Owner
	}
	o.gate = formatGate{least: head.Format, awaited: map[string]time.Time{}}
	for name, progress := range recovered.Instances {
		if progress.Present && name != n.opts.Instance && name != head.Owner {
			o.gate.await(name)
		}
	}
	self.Store(o)
	o.startScribe()
	// Whatever Configure sets from here on also reaches the inbox.
	n.update(func() { n.claiming, n.owner, options.Config = false, o, n.config })
	o.shard = shard.New(options, recovered, time.Now())
	if o.afterHandOver {
		n.opts.Sessions.HandedOver(head.Epoch)
	}
	o.beginHistory(head.Format)
	home := &channel{instance: n.opts.Instance}
	o.channels[home.instance] = home
	home.down = n.opts.Sessions.Attach(o.epoch, func(c link.Commands) { o.inbox.post(input{from: home, commands: c}) })
	n.log.Info("this instance owns the shard", "epoch", o.epoch)
	n.setUnready(nil)

	o.runSafely()

	n.update(func() { n.owner, n.unready = nil, errors.New("this instance no longer owns the shard") })
	o.inbox.close()
	close(o.ended)
	n.opts.Sessions.Detach()
	o.endHistory()
	o.retire()
}

// retire releases head after a hand-over, and ends the journal and the links.
func (o *owner) retire() {
	n := o.node
	err := n.life.Err()
	switch {
	case o.fenced != nil:
		err = o.fenced
	case o.broken != nil:
		err = o.broken
		_ = pause.For(n.life, lingerLimit) // the refusal of what caused it must get through, or that would come again
	case o.stopped:
		if err = o.journal.Release(n.life); err == nil {
			n.log.Info("handed the shard over", "epoch", o.epoch, "successor", o.bidFarewell())
			return
		}
	}
	o.journal.Abandon()
	for _, p := range o.closeDoor() {
		p.close(errors.New("this instance no longer owns the shard"))
	}
	switch {
	case n.failOn(err):
	case errors.Is(err, objstore.ErrFull):
		n.fullAt = time.Now()
		n.log.Error("the store has no room for messages on their way, so the shard is recovered as after a crash, "+
			"which lets consumers free space; non-persistent messages may be lost", "epoch", o.epoch, "error", err)
	case errors.Is(err, journal.ErrFenced):
		n.log.Warn("another instance has taken the shard over", "epoch", o.epoch, "error", err)
	case o.broken != nil:
		n.log.Error("a bug in the broker has broken the shard, which is recovered as after a crash; please report it", "epoch", o.epoch, "error", err)
	case n.stopping.Err() != nil:
		n.handOverErr = fmt.Errorf("gave up handing the shard over, so non-persistent messages may be lost: %w", err)
	default:
		n.log.Warn("cannot release the shard", "epoch", o.epoch, "error", err)
	}
}

// runSafely lets a panic cost the epoch and not the process, whose clients stay connected.
func (o *owner) runSafely() {
	defer func() {
		if cause := recover(); cause != nil {
			o.broken = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	o.run()
}

// run gives the shard turns until it has stopped, is fenced or must be abandoned.
func (o *owner) run() {
	cancel := context.AfterFunc(o.node.stopping, func() { o.inbox.call(o.handOver) })
	defer cancel()
	events, abandon := o.journal.Events(), o.node.life.Done()
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	var (
		alarmAt time.Time // zero if the alarm is not set
		inputs  []input
	)
	for !o.stopped && o.broken == nil {
		var event journal.Event
		select {
		case <-o.inbox.filled:
		case event = <-events:
		case <-alarm.C:
		case <-abandon:
			return
		}
		o.node.opts.Yield("turn", o.epoch)
		o.now = time.Now()
		o.shard.Tick(o.now)
		// A turn takes all that is due, whichever of it woke the loop.
		if !o.now.Before(alarmAt) {
			alarm.Stop()
			alarmAt = time.Time{}
		}
		if event == nil {
			event = poll(events)
		}
		for ; event != nil; event = poll(events) {
			if o.hear(event); o.fenced != nil {
				return
			}
		}
		inputs = o.inbox.exchange(inputs)
		for i := range inputs {
			o.take(&inputs[i])
		}
		clear(inputs)
		o.act()
		// An alarm that rings early costs an idle turn; moving it would cost every busy one.
		if !o.wake.IsZero() && (alarmAt.IsZero() || o.wake.Before(alarmAt)) {
			alarmAt = o.wake
			alarm.Reset(time.Until(alarmAt))
		}
	}
}

func poll(events <-chan journal.Event) journal.Event {
	select {
	case event := <-events:
		return event
	default:
		return nil
	}
}

func (o *owner) hear(event journal.Event) {
	switch e := event.(type) {
	case journal.Committed:
		o.shard.Confirmed(e.Ticket, shard.Voucher{Key: e.Key, Span: e.Span, Fallback: o.backing.fallback()})
		o.shard.Stored(e.Ticket)
		o.backing.mirror.Stored(e.Ticket)
	case journal.Named:
		o.backing.named(e.Instance)
	case journal.PagedOut:
		o.shard.PagedOut(e.Ticket)
	case state.Page:
		o.shard.Loaded(e)
	case state.Usage:
		o.shard.SetUsage(e)
		o.backing.noteUsage(e)
	case journal.Permitted:
		o.shard.Permit(e.Until)
		o.backing.mirror.Permit(e.Until)
	case journal.Trouble:
		o.shard.Trouble(e.Err)
		o.reportTrouble(e.Err)
	case journal.Fenced:
		o.fenced = e.Err
	}
}

func (o *owner) take(in *input) {
	from := in.from
	switch {
	case in.call != nil:
		in.call()
	case o.channels[from.instance] != from: // a newer link has replaced it
	case in.mirrored > 0:
		o.backing.mirrored(from, in.mirrored)
	case from.resumed:
		o.shard.Handle(from.instance, in.commands)
	case in.commands.Resume != nil && !o.handingOver:
		// End the turn, so that no event from before the Resume takes the new link.
		o.act()
		o.node.opts.Yield("turn", o.epoch)
		o.shard.Tick(o.now)
		from.resumed = true
		o.shard.Handle(from.instance, in.commands)
	}
}

// act ends a turn and carries out its effects.
func (o *owner) act() {
	o.backing.confirm()
	effects := o.shard.Effects()
	wake := sooner(effects.Wake, o.backing.steer(effects.Batch))
	if effects.Batch != nil {
		o.journal.Append(effects.Batch)
	}
	for _, read := range effects.Reads {
		o.journal.Read(read)
	}
	if len(effects.Facts) > 0 && o.node.opts.Facts != nil {
		o.node.opts.Facts(effects.Facts) // first, so that whoever has an answer finds it in the trace
	}
	for instance, events := range effects.Events {
		if to := o.channels[instance]; to != nil && to.resumed {
			to.down(events)
		}
	}
	for _, notice := range effects.Notices {
		if id := trace.TraceID(notice.TraceID); id.IsValid() {
			notice.Args = append(notice.Args, "trace_id", id.String())
		}
		o.node.log.Log(o.node.life, notice.Level, notice.Text, notice.Args...)
	}
	if effects.Exhausted && !o.handingOver {
		o.inbox.call(o.handOver)
	}
	o.wake, o.stopped, o.broken = wake, o.stopped || effects.Stopped, effects.Broken
}

func (o *owner) handOver() {
	if !o.handingOver {
		o.handingOver = true
		o.closeDoor()
		o.shard.HandOver()
		o.backing.choose()
	}
}

// join makes r its instance's link.
func (o *owner) join(r *channel) {
	if old := o.channels[r.instance]; old != nil {
		o.leave(old)
	}
	o.channels[r.instance] = r
	o.backing.choose()
	o.backing.dismiss(r)
}

// leave notes that r has broken.
func (o *owner) leave(r *channel) {
	if o.channels[r.instance] != r {
		return
	}
	delete(o.channels, r.instance)
	if r.resumed {
		o.shard.Lost(r.instance)
	}
	o.backing.choose()
}
