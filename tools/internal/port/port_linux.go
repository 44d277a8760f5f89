package port

import (
	"fmt"
	"net"
	"os"
	"syscall"
)

// reserve leaves a socket bound to each port for the life of this process. Linux then gives the port to nobody who
// asks for any port. Since the socket does not listen, callers are refused, and a server that names the port gets it.
func reserve(addrs []*string) error {
	for _, addr := range addrs {
		socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		if err != nil {
			return os.NewSyscallError("socket", err)
		}
		if *addr, err = bind(socket); err != nil {
			syscall.Close(socket)
			return fmt.Errorf("reserving a port: %w", err)
		}
	}
	return nil
}

func bind(socket int) (string, error) {
	if err := syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return "", err
	}
	if err := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return "", err
	}
	bound, err := syscall.Getsockname(socket)
	if err != nil {
		return "", err
	}
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port), nil
}

func stopListening(listener *net.TCPListener) {
	if raw, err := listener.SyscallConn(); err == nil {
		_ = raw.Control(func(socket uintptr) { _ = syscall.Shutdown(int(socket), syscall.SHUT_RD) }) // these fail only if it is closed
	}
}
