//go:build unix

package main

import (
	"net"
	"sync"
)

// relay stands at an instance's advertised address, so that the links to it can be cut.
type relay struct {
	listener net.Listener

	mu       sync.Mutex
	changed  *sync.Cond
	refusing bool
	stalled  bool
	sockets  map[net.Conn]bool
}

func newRelay() (*relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r := &relay{listener: listener, sockets: map[net.Conn]bool{}}
	r.changed = sync.NewCond(&r.mu)
	return r, err
}

func (r *relay) addr() string { return r.listener.Addr().String() }

// serve passes connections on to target until the relay is closed.
func (r *relay) serve(target string) {
	for {
		caller, err := r.listener.Accept()
		if err != nil {
			return
		}
		callee, err := net.Dial("tcp", target)
		if err != nil {
			caller.Close()
			continue
		}
		go r.pump(caller, callee)
		go r.pump(callee, caller)
	}
}

func (r *relay) pump(from, to net.Conn) {
	r.change(func() { r.sockets[from] = true })
	defer r.change(func() { delete(r.sockets, from) })
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := from.Read(buffer)
		if !r.passable() || readErr != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// passable waits for the end of a stall, which holds back hang-ups too.
func (r *relay) passable() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.stalled {
		r.changed.Wait()
	}
	return !r.refusing
}

func (r *relay) change(apply func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	apply()
	r.changed.Broadcast()
}

// cut closes every link, and the new ones until mend.
func (r *relay) cut() {
	r.change(func() {
		r.refusing, r.stalled = true, false
		for socket := range r.sockets {
			socket.Close()
		}
	})
}

// stall keeps the links open and silent until mend, which lets their bytes through late.
func (r *relay) stall() { r.change(func() { r.stalled = true }) }

func (r *relay) mend() { r.change(func() { r.refusing, r.stalled = false, false }) }

func (r *relay) close() {
	r.listener.Close()
	r.cut()
}
