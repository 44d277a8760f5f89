package state

// LostAndFound is the queue, or the start of the queues, for messages that are found after their holder has lost track of them.
const LostAndFound = "lost+found"

// LostTail says that an owner took over without the standby's tail, so that
// what an epoch confirmed after one of its batches may have been lost.
type LostTail struct {
	Epoch     uint64 `json:"epoch"`
	Standby   string `json:"standby"`
	LastBatch uint64 `json:"lastBatch"` // that the log has
	Noticed   int64  `json:"noticed"`   // milliseconds since 1970
}

// maxLostTails is how many are remembered, the latest.
const maxLostTails = 8

func (LostTail) record() {}

func (s *State) addLostTail(r LostTail) {
	// A fresh array each time lets clones share the old one.
	kept := s.LostTails[max(0, len(s.LostTails)+1-maxLostTails):]
	s.LostTails = append(kept[:len(kept):len(kept)], r)
}

func appendLostTail(b []byte, r LostTail) []byte {
	return AppendBytes(AppendUints(b, tagLostTail, r.Epoch, r.LastBatch, uint64(r.Noticed)), r.Standby)
}

func (d *Decoder) lostTail() LostTail {
	return LostTail{Epoch: d.Uint(), LastBatch: d.Uint(), Noticed: int64(d.Uint()), Standby: d.text()}
}
