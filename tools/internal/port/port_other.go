//go:build !linux

package port

import "net"

// reserve can only find ports that are free now.
func reserve(addrs []*string) error {
	for _, addr := range addrs {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer listener.Close()
		*addr = listener.Addr().String()
	}
	return nil
}

func stopListening(*net.TCPListener) {}
