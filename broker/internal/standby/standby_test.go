package standby

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

func batch(ticket uint64, size int) *state.Batch {
	return &state.Batch{
		Ticket: ticket, Records: []state.Record{state.Gain{Holder: 1, Numbers: []uint64{ticket}}},
		Messages: []segment.Entry{{Number: ticket, Message: &segment.Message{Body: make([]byte, size)}}},
	}
}

// crossed returns a shipment as the standby gets it.
func crossed(s *Shipment) *Shipment {
	return &Shipment{Stored: s.Stored, First: s.First, Last: s.Last, Packed: new(Packer).Pack(s)}
}

func run(stored, first, last uint64) *Shipment {
	s := &Shipment{Stored: stored, First: first, Last: last}
	for ticket := first; ticket > 0 && ticket <= last; ticket++ {
		s.Batches = append(s.Batches, batch(ticket, 1000))
	}
	return s
}

func TestAShipmentCrossesCompressedAndUnchanged(t *testing.T) {
	sent := run(0, 4, 6)
	got, err := crossed(sent).Unpack()
	if size := len(crossed(sent).Packed); err != nil || !reflect.DeepEqual(got, sent.Batches) || size > 300 {
		t.Errorf("%d bytes gave %+v, %v", size, got, err)
	}
}

func TestATailAcknowledgesAndYieldsNothingBeyondAHole(t *testing.T) {
	var tail Tail
	for _, step := range []struct {
		shipment         *Shipment
		mirrored, logged uint64
		adopted          []uint64
	}{
		{run(1, 3, 4), 0, 1, nil},
		{run(1, 5, 5), 0, 3, []uint64{4, 5}}, // the log may be ahead of what the standby has heard
		{run(2, 0, 0), 5, 0, []uint64{3, 4, 5}},
		{run(3, 7, 8), 0, 3, []uint64{4, 5}},
		{run(5, 0, 0), 0, 5, nil},
		{run(7, 9, 9), 9, 7, []uint64{8, 9}},
	} {
		mirrored := tail.Take(crossed(step.shipment))
		batches, err := tail.After(step.logged)
		var adopted []uint64
		for _, b := range batches {
			adopted = append(adopted, b.Ticket)
		}
		if err != nil || mirrored != step.mirrored || !slices.Equal(adopted, step.adopted) {
			t.Errorf("%+v: mirrored %d, adopted %v, %v", step, mirrored, adopted, err)
		}
	}
}

// pair is a mirror with its standby, which answers at once.
type pair struct {
	*Mirror
	tail   Tail
	now    time.Time
	ticket uint64
}

func newPair() *pair {
	p := &pair{Mirror: NewMirror(time.Second, 10_000, false), now: time.Unix(0, 0)}
	p.Permit(p.now.Add(time.Hour))
	p.Want("b")
	p.Named(*p.Orders(p.now).Name)
	p.Orders(p.now)
	return p
}

// send reports whether the standby confirms a new batch.
func (p *pair) send(size int) bool {
	p.ticket++
	b := batch(p.ticket, size)
	b.Urgent = true
	p.Append(b, p.now)
	if s := p.Orders(p.now).Ship; s != nil {
		p.Mirrored(p.tail.Take(crossed(s)))
	}
	confirmed, _ := p.Confirm(p.now)
	return confirmed == p.ticket
}

func TestPastABoundTheBucketConfirmsUntilItHasCaughtUp(t *testing.T) {
	for want, pass := range map[Fallback]func(*pair){
		CatchingUp: func(p *pair) { p.send(10_000) },
		TailTooOld: func(p *pair) { p.now = p.now.Add(3 * time.Second) },
		NoPermit:   func(p *pair) { p.Permit(p.now) },
	} {
		p := newPair()
		if !p.send(10) {
			t.Fatal("the standby does not confirm")
		}
		if pass(p); p.send(10) || p.Fallback(p.now) != want {
			t.Errorf("the fallback is %q, want %q", p.Fallback(p.now), want)
		}
		p.Stored(p.ticket)
		if p.Permit(p.now.Add(time.Hour)); !p.send(10) {
			t.Errorf("%s: the standby does not confirm again", want)
		}
	}
}

func TestANameChangesOnlyOnceAllIsStored(t *testing.T) {
	p := newPair()
	p.send(10)
	if p.Want("c"); p.send(10) || p.Orders(p.now).Name != nil {
		t.Error("the mirror went on with a batch confirmed and not stored")
	}
	p.Stored(1)
	if name := p.Orders(p.now).Name; name == nil || *name != "c" || p.send(10) || !p.MayName("b") {
		t.Errorf("the name is %v", name)
	}
	if p.Named("c"); p.MayName("b") {
		t.Error("the former standby may not go")
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(crossed(run(0, 1, 2)).Packed)
	f.Fuzz(func(t *testing.T, packed []byte) {
		if batches, err := (&Shipment{First: 1, Last: 2, Packed: packed}).Unpack(); err == nil && len(batches) != 2 {
			t.Errorf("%d batches", len(batches))
		}
	})
}
