package journal

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// Report is what a store holds, as its next owner would find it after any repair.
type Report struct {
	Epoch      uint64 `json:"epoch"`
	Owner      string `json:"owner"`
	Released   bool   `json:"released"`
	Checkpoint string `json:"checkpoint"`

	Objects     int   `json:"objects"` // that hold needed messages
	StoredBytes int64 `json:"storedBytes"`

	Holders []HolderReport `json:"holders"`
	Damage  []*Damage      `json:"damage"`
}

// HolderName says which queue, subscription or other holder is meant.
type HolderName struct {
	ID          state.HolderID      `json:"id,string"`
	Kind        string              `json:"kind"`
	Destination segment.Destination `json:"destination,omitzero"`
	ClientID    string              `json:"clientId,omitempty"`
	Name        string              `json:"name,omitempty"`
}

// HolderReport is the readable messages of one holder.
type HolderReport struct {
	HolderName
	Messages uint64 `json:"messages"`
	Bytes    int64  `json:"bytes"` // as stored, estimated; a shared message counts for each holder
}

// Damage is one object that cannot be read, and what it costs to go on without it.
type Damage struct {
	Key     string `json:"key"`
	Problem string `json:"problem"`
	// Exact says that Losses is all that it costs. Otherwise Unknown says what cannot be known.
	Exact   bool   `json:"exact"`
	Unknown string `json:"unknown,omitempty"`
	Losses  []Loss `json:"losses"`
}

// Loss is the messages that one holder loses.
type Loss struct {
	HolderName
	Messages uint64 `json:"messages"`
	// Numbers has the first and last of each stretch of the shard's numbers for them.
	Numbers [][2]uint64 `json:"numbers"`
	// IDs names those whose headers can still be read.
	IDs []string `json:"ids,omitempty"`
}

var holderKinds = map[state.HolderKind]string{
	state.Destination: "destination", state.Durable: "durable subscription", state.Subscriber: "subscriber",
	state.Schedule: "schedule", state.Branch: "prepared transaction", state.Retained: "retained messages",
}

func nameOf(h *state.Holder) HolderName {
	return HolderName{h.Holder, holderKinds[h.Kind], h.Destination, h.ClientID, h.Name}
}

// String names the holder for a person.
func (n HolderName) String() string {
	text := n.Destination.String()
	switch {
	case n.Kind == holderKinds[state.Destination]:
		return text
	case n.ClientID != "":
		return n.Kind + " " + n.ClientID + ":" + n.Name + " of " + text
	case n.Name != "":
		return n.Kind + " " + n.Name
	case text != "":
		return n.Kind + " of " + text
	}
	return n.Kind
}

func newLoss(h *state.Holder, numbers *roaring64.Bitmap, ids map[uint64]string) Loss {
	loss := Loss{HolderName: nameOf(h), Messages: numbers.GetCardinality()}
	for number := range roaring64.Values(numbers) {
		if last := len(loss.Numbers) - 1; last >= 0 && loss.Numbers[last][1] == number-1 {
			loss.Numbers[last][1] = number
		} else {
			loss.Numbers = append(loss.Numbers, [2]uint64{number, number})
		}
		if id, known := ids[number]; known {
			loss.IDs = append(loss.IDs, id)
		}
	}
	return loss
}
