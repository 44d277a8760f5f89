// Package port keeps loopback ports for servers that start later, or stop and start again.
// Only on Linux can it keep other processes from taking them meanwhile.
package port

import "net"

// Reserve fills in distinct loopback addresses that nothing listens on.
func Reserve(addrs ...*string) error { return reserve(addrs) }

// Close closes a listener so that its port can be listened on at once,
// even if a child process that is just starting has a copy of the socket.
func Close(listener net.Listener) error {
	if tcp, ok := listener.(*net.TCPListener); ok {
		stopListening(tcp)
	}
	return listener.Close()
}
