package wire

import (
	"sync"
	"time"

	"github.com/weirmq/weirmq/broker/internal/session"
)

const (
	// keptOutputs is the largest batch that a busy connection keeps once traffic has thinned out.
	keptOutputs = 16
	// A connection is busy after busyBatches in a row that were less than busyInterval apart.
	busyBatches  = 4
	busyInterval = 20 * time.Millisecond
)

var outputBatches = sync.Pool{New: func() any { return new([]session.Output) }}

// pump writes a session's outputs. Only a busy connection keeps a goroutine
// for that between batches, since a fleet's stacks would be much of its memory.
type pump struct {
	conn    *Conn
	session *session.Session
	write   func([]session.Output)
	done    chan struct{}
	start   func()

	last   time.Time
	streak int
}

// Pump gives the session's outputs to write, on one goroutine at a time, and hangs
// up after a fatal one. It returns a channel that is closed after the last.
func (c *Conn) Pump(write func([]session.Output)) <-chan struct{} {
	p := &pump{conn: c, session: c.session.Load(), write: write, done: make(chan struct{})}
	c.pumped, p.start = p.done, func() { c.Go(p.run) }
	p.start()
	return p.done
}

func (p *pump) run() {
	pooled := outputBatches.Get().(*[]session.Output)
	batch, resting := *pooled, false
	*pooled = nil
	defer func() {
		clear(batch)
		*pooled = batch[:0]
		outputBatches.Put(pooled)
		if !resting {
			close(p.done)
		}
	}()
	for {
		wake := p.start
		if p.streak >= busyBatches {
			wake = nil
		}
		if batch, resting = p.session.NextOrRest(batch, wake); len(batch) == 0 {
			return
		}
		now := time.Now()
		if p.streak++; now.Sub(p.last) > busyInterval {
			p.streak = 0
		}
		p.last = now
		if !p.handle(batch) {
			return
		}
		if p.streak >= busyBatches && len(batch) == 1 && cap(batch) > keptOutputs {
			batch = nil
		}
	}
}

// handle gives a batch to the protocol, unless the connection has been aborted.
func (p *pump) handle(batch []session.Output) bool {
	p.conn.pumping <- struct{}{}
	defer func() { <-p.conn.pumping }()
	if p.conn.ctx.Err() != nil {
		return false
	}
	if p.write(batch); batch[len(batch)-1].Fatal {
		p.conn.HangUp()
	}
	return true
}

// awaitPump follows Abort. It waits only for the batch in hand: the session's end takes an owner, and there may be none.
func (c *Conn) awaitPump() {
	c.pumping <- struct{}{}
	<-c.pumping
}
