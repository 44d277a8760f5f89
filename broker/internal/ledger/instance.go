package ledger

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
)

// Instance is which of a broker process's commands have taken effect, and the answers that it may now be given.
type Instance struct {
	name       string
	generation uint64 // of its link; answers meant for an older one are dropped
	answers    []link.Result

	// The commands up to high have taken effect, but for the holes: those that
	// are unfinished, and those that failed and may yet be sent again.
	high       uint64
	holes      roaring64.Bitmap
	present    bool // as logged
	progressed bool // since the last batch, in a way that must not be repeated
}

// Expected returns the absent instances that had sessions when they were last logged.
func (l *Ledger) Expected() (names []string) {
	for _, p := range l.absent {
		if p.Present {
			names = append(names, p.Instance)
		}
	}
	return names
}

// StopExpecting logs that the absent instances are gone.
func (l *Ledger) StopExpecting() {
	for i := range l.absent {
		if p := &l.absent[i]; p.Present {
			p.Present = false
			l.Record(*p)
		}
	}
}

// Admit returns the books of an instance that has none open, with what is remembered of it.
func (l *Ledger) Admit(name string) *Instance {
	in := &Instance{name: name}
	if i := slices.IndexFunc(l.absent, func(p state.Progress) bool { return p.Instance == name }); i >= 0 {
		in.high, in.present = l.absent[i].High, l.absent[i].Present
		in.holes.AddMany(l.absent[i].Holes)
		l.absent = slices.Delete(l.absent, i, i+1)
	}
	return in
}

// Dismiss closes an instance's books. Its command numbers stay, in case it is only slow.
func (l *Ledger) Dismiss(in *Instance) {
	l.SetPresent(in, false)
	if l.absent = append(l.absent, in.progress()); len(l.absent) > state.MaxInstances {
		l.absent = l.absent[1:]
	}
}

// SetPresent logs whether a new owner should wait for the instance.
func (l *Ledger) SetPresent(in *Instance, present bool) {
	if in.present != present {
		l.LogProgress(in, present)
		l.Await(l.ticket)
	}
}

// LogProgress logs an instance's presence with all its command numbers, also those that had no outcome.
func (l *Ledger) LogProgress(in *Instance, present bool) {
	in.present = present
	l.noteProgress(in)
}

func (l *Ledger) noteProgress(in *Instance) {
	if !in.progressed {
		in.progressed, l.open.progressed = true, append(l.open.progressed, in)
		l.writes++
	}
}

// logProgress puts the numbers of the commands applied into the same batch as their outcomes.
func (l *Ledger) logProgress() {
	for _, in := range l.open.progressed {
		in.progressed = false
		l.Record(in.progress())
	}
}

func (in *Instance) progress() state.Progress {
	return state.Progress{Instance: in.name, High: in.high, Holes: in.holes.ToArray(), Present: in.present}
}

// IsPresent reports whether the log says that the instance has sessions.
func (in *Instance) IsPresent() bool { return in.present }

// Unlink drops the answers that are meant for the instance's links so far.
func (in *Instance) Unlink() { in.generation, in.answers = in.generation+1, nil }

// Relink takes a link's first batch. Of the numbers that it has used, only those that it lists can come again.
func (in *Instance) Relink(first link.Commands) {
	in.Unlink()
	var holes roaring64.Bitmap
	for _, command := range first.List {
		if seq := command.Head().Seq; seq != 0 && !in.hasApplied(seq) {
			holes.Add(seq)
		}
	}
	in.high, in.holes = first.Resume.High, holes
}

// Forget says that the failure of a command has been heard, so it will not come again.
func (in *Instance) Forget(seq uint64) { in.holes.Remove(seq) }

// TakeAnswers returns the answers that have become due, in order.
func (in *Instance) TakeAnswers() []link.Result {
	answers := in.answers
	in.answers = nil
	return answers
}

func (in *Instance) hasApplied(seq uint64) bool { return seq <= in.high && !in.holes.Contains(seq) }

func (in *Instance) mark(seq uint64, applied bool) {
	in.high = max(in.high, seq)
	if !applied {
		in.holes.Add(seq)
	} else if !in.holes.IsEmpty() {
		in.holes.Remove(seq)
	}
}
