package migrate

import (
	"cmp"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/openwire"
)

const (
	// window is a drain's prefetch. Up to twice as many messages are at both
	// brokers, which must be well within what WeirMQ remembers of those that it has got.
	window = 5000
	// quiet is how long a drain with nothing to do waits before it asks whether that was all.
	quiet = 20 * time.Millisecond
	// chase is how long a drain goes on while it gets only messages that are newer than itself.
	chase = 2 * time.Second
)

// drain moves one queue's or subscription's messages to WeirMQ. Unless that refuses one,
// it gives none back, because ActiveMQ would put those behind others that were given back before.
type drain struct {
	*Migration
	item     *item
	from     *openwire.Remote
	place    link.Place
	consumer *openwire.Consumer

	// sent is what ActiveMQ has not been told of, in the order of delivery. The requests are numbered in a row from first.
	sent       []placed
	first      openwire.Request
	committing openwire.Request
	inCommit   int

	asking, stopping, ended bool
	began                   time.Time // by ActiveMQ's clock
	lastOld                 time.Time
	sawFresh                bool
}

type placed struct {
	receipt            openwire.Receipt
	answered, accepted bool
}

func (d *drain) run(s openwire.Source) error {
	var opened openwire.Request
	d.consumer, opened = d.from.Consume(s, window)
	timer := time.NewTimer(quiet)
	defer timer.Stop()
	for opened != 0 || d.isBusy() || !d.ended {
		var silence <-chan time.Time
		if len(d.weirMQ.Events()) == 0 {
			d.acknowledge()
		}
		if len(d.from.Events())+len(d.weirMQ.Events()) == 0 {
			d.weirMQ.Flush()
			d.from.Flush()
			wait := openwire.Patience
			if opened == 0 && !d.isBusy() && !d.asking {
				wait = quiet
			}
			timer.Reset(wait)
			silence = timer.C
		}
		select {
		case e, open := <-d.from.Events():
			if !open || e.Refusal != nil {
				return d.atActiveMQ(cmp.Or(e.Refusal, d.from.Err()))
			} else if e.To == opened {
				opened = 0
			}
			d.hearSource(e)
		case e, open := <-d.weirMQ.Events():
			if !open {
				return d.atWeirMQ(d.weirMQ.Err())
			}
			d.hearTarget(e)
		case <-silence:
			if err := d.rest(opened); err != nil {
				return err
			}
		}
	}
	_, err := d.from.Await(d.consumer.Close(), nil)
	return d.atActiveMQ(err)
}

func (d *drain) isBusy() bool { return len(d.sent) > 0 || d.committing != 0 }

// rest acts on a silence.
func (d *drain) rest(opening openwire.Request) error {
	switch {
	case d.committing != 0 || d.asking || opening != 0:
		return d.atActiveMQ(openwire.ErrStalled)
	case len(d.sent) > 0:
		return d.atWeirMQ(openwire.ErrStalled)
	case d.stopping:
		d.ended = true
	default:
		d.asking = true
		d.consumer.Resize(0)
		d.consumer.Pull(0)
	}
	return nil
}

func (d *drain) hearSource(e openwire.Event) {
	switch {
	case e.To != 0 && e.To == d.committing:
		d.credit(d.item, d.inCommit)
		d.committing = 0
		d.acknowledge()
	case e.Consumer != d.consumer.ID:
	case e.Parcel == nil:
		d.ended, d.asking = d.asking, false
	case d.item.Stays == "" || d.item.Stays == stillSentTo:
		if d.asking && !d.stopping {
			d.consumer.Resize(window)
		}
		d.asking, d.ended = false, false
		d.forward(e.Parcel)
	}
}

const stillSentTo = "producers still send to it there; move them first, and migrate again"

func (d *drain) forward(p *openwire.Parcel) {
	entered, left := p.Times()
	if d.began.IsZero() {
		d.began = left
	}
	if now := time.Now(); !entered.After(d.began) {
		d.lastOld = now
	} else if d.sawFresh = true; now.Sub(d.lastOld) > chase && !d.stopping {
		d.item.Stays = stillSentTo
		d.stop()
	}
	receipt := p.Receipt()
	q, err := d.weirMQ.Place(p, d.place)
	if err != nil {
		d.refused(err)
		return
	}
	if len(d.sent) == 0 {
		d.first = q
	}
	d.sent = append(d.sent, placed{receipt: receipt})
}

func (d *drain) stop() {
	d.stopping = true
	d.consumer.Resize(0)
}

func (d *drain) refused(why error) {
	if d.item.Stays == stillSentTo {
		d.item.Stays = ""
	}
	d.item.noteRefusal("WeirMQ", why)
	d.stop()
}

func (d *drain) hearTarget(e openwire.Event) {
	if i := int(e.To - d.first); e.To != 0 && i >= 0 && i < len(d.sent) {
		if d.sent[i].answered, d.sent[i].accepted = true, e.Refusal == nil; e.Refusal != nil {
			d.refused(e.Refusal)
		}
	}
}

// acknowledge consumes what WeirMQ has confirmed. In a transaction that is on ActiveMQ's disk when it answers, at one flush for all.
func (d *drain) acknowledge() {
	if d.committing != 0 {
		return
	}
	var tx openwire.Transaction
	var run []openwire.Receipt
	endRun := func() {
		if len(run) > 0 && d.inCommit == 0 {
			tx = d.from.Begin()
		}
		d.consumer.Acknowledge(tx, run)
		d.inCommit, run = d.inCommit+len(run), nil
	}
	for d.inCommit = 0; len(d.sent) > 0 && d.sent[0].answered; d.sent, d.first = d.sent[1:], d.first+1 {
		if d.sent[0].accepted {
			run = append(run, d.sent[0].receipt)
		} else {
			endRun()
		}
	}
	if endRun(); d.inCommit > 0 {
		d.committing = d.from.Commit(tx)
		d.from.Flush()
	}
}
