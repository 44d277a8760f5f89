package port

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAPortIsKeptBetweenItsServers(t *testing.T) {
	var addr string
	must(t, Reserve(&addr))
	for range 2 {
		if _, err := net.Dial("tcp", addr); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("a call with no server ended with %v", err)
		}
		caller := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(netip.MustParseAddrPort(addr))}
		if _, err := caller.Dial("tcp", addr); !errors.Is(err, syscall.EADDRINUSE) {
			t.Fatalf("a call from the port ended with %v", err)
		}
		listener, err := net.Listen("tcp", addr)
		must(t, err)
		inherited, err := listener.(*net.TCPListener).File()
		must(t, err)
		defer inherited.Close()
		must(t, Close(listener))
	}
}
