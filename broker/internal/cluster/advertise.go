package cluster

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// advertised returns the address that head names while this instance owns the shard.
func advertised(given string, listening net.Addr, interfaces func() []netip.Addr) (string, error) {
	host, port, err := net.SplitHostPort(listening.String())
	if err != nil {
		return "", fmt.Errorf("the peer listener has no TCP address: %w", err)
	}
	if given = strings.TrimSpace(given); given == "" {
		if ip, err := netip.ParseAddr(host); err == nil && ip.IsUnspecified() {
			host = mostReachable(interfaces()).String()
		}
		return net.JoinHostPort(host, port), nil
	}
	if givenHost, givenPort, err := net.SplitHostPort(given); err == nil {
		host, port = givenHost, givenPort
	} else {
		host = strings.Trim(given, "[]")
	}
	ip, notIP := netip.ParseAddr(host)
	number, notNumber := strconv.ParseUint(port, 10, 16)
	if host == "" || ip.IsUnspecified() || notIP != nil && strings.ContainsAny(host, ":/ ") || notNumber != nil || number == 0 {
		return "", fmt.Errorf("--advertise %q is not an address that other instances can dial; "+
			"give HOST or HOST:PORT, such as 10.0.0.5:61617", given)
	}
	return net.JoinHostPort(host, port), nil
}

// mostReachable prefers IPv4, which a container's only network nearly always has.
func mostReachable(addresses []netip.Addr) netip.Addr {
	addresses = slices.DeleteFunc(addresses, func(ip netip.Addr) bool { return !ip.IsGlobalUnicast() })
	if len(addresses) == 0 {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return addresses[max(0, slices.IndexFunc(addresses, netip.Addr.Is4))]
}

// interfaceAddresses lists the addresses of the running interfaces, as far as the system tells.
func interfaceAddresses() []netip.Addr {
	var found []netip.Addr
	interfaces, _ := net.Interfaces()
	for _, each := range interfaces {
		if each.Flags&net.FlagRunning == 0 || each.Flags&net.FlagLoopback != 0 {
			continue
		}
		addresses, _ := each.Addrs()
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				found = append(found, prefix.Addr())
			}
		}
	}
	return found
}
