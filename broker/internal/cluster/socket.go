package cluster

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// quietLimit is a little more than the longest gap between heart-beats. With the
	// patience for a challenge, it is how long a frozen owner holds the others up.
	quietLimit = 2*heartBeat + 75*time.Millisecond
	// silenceLimit ends a link on which nothing has come.
	silenceLimit = 1500 * time.Millisecond
	// stallLimit ends a link that has not taken one buffer.
	stallLimit = 3 * time.Second
	// socketBuffer spares TLS a system call for each record of 16 KiB.
	socketBuffer = 128 << 10
)

// secureSocket is TLS over a bulkSocket.
type secureSocket struct {
	*tls.Conn
	raw *bulkSocket
}

// secure takes tls.Client or tls.Server as the side.
func secure(conn net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, settings *tls.Config) secureSocket {
	raw := &bulkSocket{Conn: conn}
	return secureSocket{side(raw, settings), raw}
}

func (s secureSocket) Write(b []byte) (int, error) {
	n, err := s.Conn.Write(b)
	if err == nil {
		err = s.raw.flush()
	}
	return n, err
}

// Close goes under TLS, whose own Close could wait for the other end.
func (s secureSocket) Close() error { return s.raw.Close() }

// bulkSocket gets buffers and time limits once the other end has proved itself.
type bulkSocket struct {
	net.Conn
	in *bufio.Reader
	// onQuiet is called by the reader when nothing has come for quietLimit, and when something does after all.
	onQuiet func(quiet bool)

	mu  sync.Mutex // TLS may write an alert while it reads
	out *bufio.Writer
}

func (s *bulkSocket) beginBulk() {
	s.onQuiet = func(bool) {}
	watched := watchedSocket{s.Conn, s}
	s.in, s.out = bufio.NewReaderSize(watched, socketBuffer), bufio.NewWriterSize(watched, socketBuffer)
}

func (s *bulkSocket) Read(b []byte) (int, error) {
	if s.in == nil {
		return s.Conn.Read(b)
	}
	return s.in.Read(b)
}

func (s *bulkSocket) Write(b []byte) (int, error) {
	if s.out == nil {
		return s.Conn.Write(b)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.Write(b)
}

func (s *bulkSocket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.Flush()
}

// watchedSocket times out when bytes stop moving, however long a frame takes.
type watchedSocket struct {
	net.Conn
	bulk *bulkSocket
}

func (s watchedSocket) Read(b []byte) (int, error) {
	n, err := s.readWithin(quietLimit, b)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	s.bulk.onQuiet(true)
	switch n, err = s.readWithin(silenceLimit-quietLimit, b); {
	case err == nil:
		s.bulk.onQuiet(false)
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("it was silent for %v: %w", silenceLimit, os.ErrDeadlineExceeded)
	}
	return n, err
}

func (s watchedSocket) readWithin(limit time.Duration, b []byte) (int, error) {
	_ = s.SetReadDeadline(time.Now().Add(limit)) // a closed socket fails the read as well
	return s.Conn.Read(b)
}

func (s watchedSocket) Write(b []byte) (int, error) {
	_ = s.SetWriteDeadline(time.Now().Add(stallLimit))
	n, err := s.Conn.Write(b)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("it read nothing for %v: %w", stallLimit, os.ErrDeadlineExceeded)
	}
	return n, err
}
