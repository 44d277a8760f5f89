package auth

import (
	"hash/maphash"
	"net/netip"
	"sync"
	"time"
)

const (
	throttleSlots = 4096
	// forgiveEvery is how long one failure is remembered; they are forgotten one after another.
	forgiveEvery = 6 * time.Second
	maxFailures  = 60
	freeFailures = 20 // before logins that may be right have to wait too

	firstDelay, maxDelay = 25 * time.Millisecond, 3 * time.Second
	waitStep, maxWait    = 50 * time.Millisecond, 2 * time.Second
)

// Throttle slows down the guessing of passwords. Hosts share a fixed number of
// counters, so that no flood of addresses can grow the table or flush a host
// from it. The zero value is ready, and it is safe for concurrent use.
type Throttle struct {
	mu       sync.Mutex
	forgiven [throttleSlots]time.Time // when the last of a counter's failures will be forgotten
}

// Failed records a failed login and returns how long to hold back the refusal.
func (t *Throttle) Failed(host string, now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	forgiven := &t.forgiven[slot(host)]
	earlier := failures(*forgiven, now)
	*forgiven = now.Add(min(max(forgiven.Sub(now), 0), (maxFailures-1)*forgiveEvery) + forgiveEvery)
	return min(firstDelay<<min(earlier, 10), maxDelay)
}

// Wait returns how long any login from the host must wait before it is
// checked. It stays short, since all clients may share a balancer's address.
func (t *Throttle) Wait(host string, now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return min(time.Duration(max(failures(t.forgiven[slot(host)], now)-freeFailures, 0))*waitStep, maxWait)
}

func failures(forgiven, now time.Time) int {
	return int((max(forgiven.Sub(now), 0) + forgiveEvery - 1) / forgiveEvery)
}

var slotSeed = maphash.MakeSeed()

// slot counts an IPv6 network as one host, since a host can take any address in it.
func slot(host string) uint64 {
	if addr, err := netip.ParseAddr(host); err == nil {
		if host = addr.Unmap().String(); addr.Unmap().Is6() {
			host = netip.PrefixFrom(addr, 64).Masked().String()
		}
	}
	return maphash.String(slotSeed, host) % throttleSlots
}
