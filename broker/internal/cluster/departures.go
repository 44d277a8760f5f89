package cluster

import (
	"slices"
	"sync"
	"time"
)

const keptDepartures = 32

// Departure is an instance that has left the cluster, or an owner that has lost the shard.
type Departure struct {
	Time     time.Time `json:"time"`
	Instance string    `json:"instance"`
	Graceful bool      `json:"graceful,omitempty"`
	// If it was the owner, Successor took over and began Epoch.
	Successor string `json:"successor,omitempty"`
	Epoch     uint64 `json:"epoch,omitempty"`
}

// departures is what one instance has witnessed. Every follower notes a takeover, so that it is known for as long as one of them runs.
type departures struct {
	mu    sync.Mutex
	seen  []Departure
	owner string
	epoch uint64
}

// Departures returns the latest that this instance has seen, oldest first.
func (n *Node) Departures() []Departure {
	n.departures.mu.Lock()
	defer n.departures.mu.Unlock()
	return slices.Clone(n.departures.seen)
}

func (ds *departures) noteLeft(instance string, graceful bool) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.add(Departure{Instance: instance, Graceful: graceful})
}

// noteOwner learns who owns an epoch, and so that the owner of the one before is gone.
func (ds *departures) noteOwner(owner string, epoch uint64, afterHandOver bool) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.owner != "" && epoch == ds.epoch+1 {
		ds.add(Departure{Instance: ds.owner, Graceful: afterHandOver, Successor: owner, Epoch: epoch})
	}
	ds.owner, ds.epoch = owner, epoch
}

// noteClaimant is for an owner that is only known from head, which does not tell how it came there.
func (ds *departures) noteClaimant(owner string, epoch uint64) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.owner, ds.epoch = owner, epoch
}

func (ds *departures) add(d Departure) {
	d.Time = time.Now().UTC()
	ds.seen = append(ds.seen[max(0, len(ds.seen)+1-keptDepartures):], d)
}

// MergeDepartures joins what several instances have seen. It gives the latest, newest first, and each takeover once.
func MergeDepartures(all []Departure) []Departure {
	slices.SortStableFunc(all, func(a, b Departure) int { return a.Time.Compare(b.Time) })
	epochs := map[uint64]bool{}
	all = slices.DeleteFunc(all, func(d Departure) bool {
		repeated := d.Epoch > 0 && epochs[d.Epoch]
		epochs[d.Epoch] = true
		return repeated
	})
	slices.Reverse(all)
	return all[:min(len(all), keptDepartures)]
}
