package ledger

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"

	"github.com/weirmq/weirmq/segment"
)

// runLength is how many sequences share one entry among the producers, each as a bit of its number.
const runLength = 63

// Crossing is a message that comes from another broker, which sends it again if the answer is lost.
// Such messages come in any order, so their producer's highest sequence says nothing, and each is remembered by itself.
type Crossing struct {
	ID segment.MessageID
	// Way tells apart the copies of a message that are all to be kept.
	Way string
}

// entry returns the crossing's bit, and the name of its run. That is a digest, which keeps checkpoints
// small, and ends in a letter, which no JMS producer's name does.
func (c Crossing) entry() (run string, bit int64) {
	sequence := uint64(c.ID.Sequence)
	digest := sha256.Sum256(binary.AppendUvarint([]byte(c.Way+"\x00"+c.ID.Producer+"\x00"), sequence/runLength))
	return base64.RawStdEncoding.EncodeToString(digest[:15]) + "x", 1 << (sequence % runLength)
}

// HasCrossed reports whether a crossing has lately been noted.
func (l *Ledger) HasCrossed(c Crossing) bool {
	run, bit := c.entry()
	bits, known := l.producers.recent.Peek(run)
	return known && bits.Sequence&bit != 0
}

// NoteCrossed is NoteAccepted for a crossing. A run's number only gains bits, and so grows as a highest sequence does.
func (l *Ledger) NoteCrossed(c Crossing) {
	run, bits := c.entry()
	if known, ok := l.producers.recent.Peek(run); ok {
		bits |= known.Sequence
	}
	l.NoteAccepted(segment.MessageID{Producer: run, Sequence: bits})
}
