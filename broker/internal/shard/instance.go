package shard

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
)

// instance is a broker process, as the shard knows it through its link.
type instance struct {
	name           string
	linked         bool
	generation     uint64 // of the link; answers meant for an older one are dropped
	connections    map[uint64]*connection
	consumers      map[uint64]*consumer
	events         link.Events
	lastDeliveries int            // how many the last events had, as a guess at the next
	backlog        []link.Command // kept while a new owner waits for the other instances
	grace          timer

	// The commands up to high have taken effect, but for the holes: those that
	// are held or unfinished, and those that failed and may yet be sent again.
	high       uint64
	holes      roaring64.Bitmap
	present    bool // as logged
	progressed bool // since the last batch, in a way that must not be repeated
}

func newInstance(p state.Progress) *instance {
	in := &instance{name: p.Instance, high: p.High, present: p.Present,
		connections: map[uint64]*connection{}, consumers: map[uint64]*consumer{}}
	in.holes.AddMany(p.Holes)
	return in
}

func (in *instance) takeEvents() (link.Events, bool) {
	events := in.events
	some := len(events.Done)+len(events.Results)+len(events.Deliveries)+len(events.Evictions) > 0 || events.HandedOver
	if some {
		in.events, in.lastDeliveries = link.Events{}, cmp.Or(len(events.Deliveries), in.lastDeliveries)
	}
	return events, some && in.linked
}

func (in *instance) hasApplied(seq uint64) bool { return seq <= in.high && !in.holes.Contains(seq) }

func (in *instance) mark(seq uint64, applied bool) {
	in.high = max(in.high, seq)
	if !applied {
		in.holes.Add(seq)
	} else if !in.holes.IsEmpty() {
		in.holes.Remove(seq)
	}
}

// logProgress puts the numbers of the commands applied into the same batch as their outcomes.
func (s *Shard) logProgress() {
	for _, in := range s.log.progressed {
		in.progressed = false
		s.log.record(in.progress())
	}
	s.log.progressed = s.log.progressed[:0]
}

func (s *Shard) noteProgress(in *instance) {
	if !in.progressed {
		in.progressed = true
		s.log.progressed = append(s.log.progressed, in)
		s.log.writes++
	}
}

func (s *Shard) setPresent(in *instance, present bool) {
	if in.present != present {
		in.present = present
		s.noteProgress(in)
		s.log.await(s.log.ticket)
	}
}

// Handle takes a batch of an instance's commands.
func (s *Shard) Handle(name string, batch link.Commands) {
	if s.handOver != serving {
		s.ignoreLink(name, batch)
		return
	}
	if batch.Resume != nil {
		s.resume(name, batch)
	}
	in := s.instances[name]
	switch {
	case in == nil || !in.linked:
	case s.gathering != nil:
		in.backlog = append(in.backlog, batch.List...)
		s.gathered(name)
	default:
		for _, command := range batch.List {
			s.execute(in, command)
		}
	}
}

// Lost says that an instance's link has broken. Its connections are kept for link.Grace.
func (s *Shard) Lost(name string) {
	in := s.instances[name]
	if in == nil || !in.linked {
		return
	}
	in.linked, in.backlog = false, nil
	if s.handOver != serving {
		return
	}
	for _, conn := range inOrder(in.connections) {
		s.forgetHeld(conn)
	}
	if len(in.connections) == 0 {
		s.dismiss(in)
		return
	}
	s.timers.set(&in.grace, s.now.Add(link.Grace), func() {
		s.notice(slog.LevelWarn, "an instance is gone; its consumers' messages return and its client ids are free",
			"instance", name, "connections", len(in.connections))
		s.dismiss(in)
	})
}

// dismiss gives up on an instance. Its command numbers stay, in case it is only slow.
func (s *Shard) dismiss(in *instance) {
	for _, conn := range inOrder(in.connections) {
		s.closeConnection(conn)
	}
	clear(in.connections)
	s.setPresent(in, false)
	s.absent = append(s.absent, in.progress())
	if len(s.absent) > state.MaxInstances {
		s.absent = s.absent[1:]
	}
	delete(s.instances, in.name)
}

func (in *instance) progress() state.Progress {
	return state.Progress{Instance: in.name, High: in.high, Holes: in.holes.ToArray(), Present: in.present}
}

// gatherPatience is how long a new owner waits for the instances named in the log.
const gatherPatience = 2 * time.Second

// gathering is a new owner's wait. Until it ends nothing is dispatched and no
// command runs, so what the instances hold goes to nobody else.
type gathering struct {
	missing  map[string]bool
	deadline timer
}

func (s *Shard) gathered(name string) {
	if delete(s.gathering.missing, name); len(s.gathering.missing) == 0 {
		s.endGathering()
	}
}

func (s *Shard) endGathering() {
	s.timers.stop(&s.gathering.deadline)
	s.gathering = nil
	for i, p := range s.absent {
		if p.Present {
			s.absent[i].Present = false
			s.log.record(s.absent[i])
		}
	}
	for _, in := range inOrder(s.instances) {
		backlog := in.backlog
		in.backlog = nil
		s.Handle(in.name, link.Commands{List: backlog})
	}
	s.armSchedule()
	s.dropOrphansLater()
}
