package load

import (
	"context"

	"github.com/bits-and-blooms/bitset"
)

// Moment is how far a running load of the Queue shape, with persistent messages, had come. Both lists are by producer.
type Moment struct {
	confirmed []uint32
	delivered []bitset.BitSet
}

// Moment may be called while the load runs.
func (l *Load) Moment() (m Moment) {
	for i := range l.receipts {
		m.confirmed = append(m.confirmed, l.receipts[i].Load())
	}
	consumers := &l.audit.audiences[0]
	consumers.mu.Lock()
	defer consumers.mu.Unlock()
	for i := range consumers.seen {
		m.delivered = append(m.delivered, *consumers.seen[i].Clone())
	}
	return m
}

// Backup is a copy of a broker that was made between two moments of a load, and restored with so many of its messages.
type Backup struct {
	Began, Ended Moment
	Messages     int64
}

// DrainBackup consumes and audits what a restored backup has of a load that is over.
func (l *Load) DrainBackup(ctx context.Context, addr string, b Backup) (Result, error) {
	restored, err := New(l.spec)
	if err != nil {
		return Result{}, err
	}
	restored.audit.run, restored.sent, restored.backup = l.audit.run, l.sent, &b
	return restored.Drain(ctx, addr)
}

// verdict wants of each producer an unbroken run, from its first message to at least the last
// that was confirmed when the backup began, less what consumers had got when it ended.
func (b *Backup) verdict(a *audit, sent []uint32) error {
	e := a.faults()
	for producer, n := range sent {
		restored, end := &a.audiences[0].seen[producer], uint(b.Began.confirmed[producer])
		for seq := range restored.EachSet() {
			if seq >= uint(n) {
				e.Invented++
			} else {
				end = max(end, seq+1)
			}
		}
		for seq := range end {
			if !restored.Test(seq) && !b.Ended.delivered[producer].Test(seq) {
				e.Lost++
			}
		}
	}
	return e.orNil()
}
