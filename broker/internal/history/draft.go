package history

import (
	"slices"
	"time"
)

const maxGroupRows = 16384

// draft is the file that is being made. Only the scribe changes it, and does so under its mu.
type draft struct {
	file
	from time.Time // of its first row

	// The finished row groups, each a file of its own, and their keys.
	groups [][]byte
	keys   [][]uint64
	bytes  int

	rows   []fullRow // of the next group
	weight int
}

// takes reports whether a row belongs in this file, which has one date and one span.
func (d *draft) takes(r *fullRow, limit int) bool {
	const day = 24 * 3600 * 1_000_000
	return d.bytes+d.weight+r.weight() <= limit && r.Time/day == d.from.UnixMicro()/day && r.Time-d.from.UnixMicro() < fileSpan.Microseconds()
}

func (d *draft) openKeys() []uint64 {
	return keysOf(len(d.rows), func(i int) *brief { return &d.rows[i].brief })
}

func (d *draft) count() int { return len(d.groups) + min(1, len(d.rows)) }

func (d *draft) find(wanted []uint64) (hits []hit) {
	for group, keys := range append(slices.Clip(d.keys), d.openKeys()) {
		for _, key := range wanted {
			if _, has := slices.BinarySearch(keys, key); has {
				hits = append(hits, hit{key, place{d.first, group}})
			}
		}
	}
	return hits
}

// Question is what a view asks of the scribe. Without a Draft it asks how the history stands.
type Question struct {
	Draft string   `json:",omitempty"` // its key
	Keys  []uint64 `json:",omitempty"` // asks which groups have them
	Group int      `json:",omitempty"` // without Keys, asks for this group
	// Settle has all that has happened so far stored in the log and read, before the answer.
	Settle bool `json:",omitempty"`
}

// Answer is the scribe's answer. If the draft is not the one that was asked about, that one has been stored.
type Answer struct {
	Status Status
	Time   time.Time // by the owner's clock, before which all has been read unless it is behind
	Behind bool      `json:",omitempty"` // it has not read all of the log
	Draft  string    `json:",omitempty"`
	Groups int       `json:",omitempty"`
	Hits   []hit     `json:",omitempty"`
	Group  []byte    `json:",omitempty"`
}

func (d *draft) answer(q Question, a *Answer) (err error) {
	a.Draft, a.Groups = d.key, d.count()
	switch {
	case q.Draft != d.key:
	case len(q.Keys) > 0:
		a.Hits = d.find(q.Keys)
	case q.Group >= 0 && q.Group < len(d.groups):
		a.Group = d.groups[q.Group]
	case q.Group == len(d.groups) && len(d.rows) > 0:
		a.Group, err = encodeGroup(newWriter(nil), d.rows)
	}
	return err
}
