// Package relay stands at an instance's advertised address, so that the links to it can be counted and harmed.
package relay

import (
	"net"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weirmq/tools/internal/port"
)

// Relay passes connections on to one address.
type Relay struct {
	addr, target string
	bytes        atomic.Int64

	mu       sync.Mutex
	changed  *sync.Cond
	listener net.Listener // nil while it refuses
	cut      bool
	stalled  bool
	limit    int64         // of bytes, for StallAfter
	reached  chan struct{} // nil unless the limit lies ahead
	sockets  map[net.Conn]bool
}

// Start listens on a free loopback port.
func Start(target string) (*Relay, error) {
	r := &Relay{target: target, sockets: map[net.Conn]bool{}}
	r.changed = sync.NewCond(&r.mu)
	if err := port.Reserve(&r.addr); err != nil {
		return r, err
	}
	return r, r.Mend()
}

// Addr returns the host:port that stands in for the target's.
func (r *Relay) Addr() string { return r.addr }

// Bytes returns how much has passed, in both directions.
func (r *Relay) Bytes() int64 { return r.bytes.Load() }

// Cut hangs up on every link, and on new ones until Mend.
func (r *Relay) Cut() {
	r.change(func() {
		r.cut, r.stalled = true, false
		for socket := range r.sockets {
			socket.Close()
		}
	})
}

// Refuse is Cut with the port closed, as a dead process or a rejecting firewall leaves it. It frees all that the relay holds.
func (r *Relay) Refuse() {
	r.change(func() {
		if r.listener != nil {
			_ = port.Close(r.listener) // it is open
			r.listener = nil
		}
	})
	r.Cut()
}

// Stall keeps the links open and silent until Mend, which lets their bytes through late.
func (r *Relay) Stall() { r.change(func() { r.stalled = true }) }

// StallAfter stalls the links as soon as so many bytes have passed in all, and then closes the channel.
func (r *Relay) StallAfter(bytes int64) <-chan struct{} {
	reached := make(chan struct{})
	r.change(func() { r.limit, r.reached = bytes, reached })
	return reached
}

// Mend ends every fault.
func (r *Relay) Mend() (err error) {
	r.change(func() {
		r.cut, r.stalled = false, false
		if r.listener != nil {
			return
		}
		if r.listener, err = net.Listen("tcp", r.addr); err == nil {
			go r.serve(r.listener)
		}
	})
	return err
}

func (r *Relay) serve(listener net.Listener) {
	for {
		caller, err := listener.Accept()
		if err != nil {
			return
		}
		callee, err := net.Dial("tcp", r.target)
		if err != nil {
			caller.Close()
			continue
		}
		go r.pump(caller, callee)
		go r.pump(callee, caller)
	}
}

func (r *Relay) pump(from, to net.Conn) {
	r.change(func() { r.sockets[from] = true })
	defer r.change(func() { delete(r.sockets, from) })
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := from.Read(buffer)
		if !r.passable() || readErr != nil {
			return
		}
		r.bytes.Add(int64(n))
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// passable waits for the end of a stall, which holds back hang-ups too.
func (r *Relay) passable() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reached != nil && r.bytes.Load() >= r.limit {
		close(r.reached)
		r.stalled, r.reached = true, nil
	}
	for r.stalled {
		r.changed.Wait()
	}
	return !r.cut
}

func (r *Relay) change(apply func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	apply()
	r.changed.Broadcast()
}
