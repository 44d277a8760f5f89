package operate

import (
	"strconv"
	"time"

	"github.com/weirmq/weirmq/segment"
)

// The requests that go with the history, and their answers.
const (
	Locate Op = "locate" // []Whereabouts
	// Replay without a Run begins one, which ends any other of the same destination, and gives its number as Through.
	Replay Op = "replay" // Step
)

// The properties that mark a replayed message, which has an id of its own.
const (
	ReplayedProperty = "weirmqReplayed"
	ReplayOfProperty = "weirmqReplayOf"
)

// ReplayedInPlace ends the origin of a message that was replayed to where it was held.
const ReplayedInPlace = " had it before, and it was replayed to where it was held"

// ReplayOrigin is the first line of the reason why a replayed message came in.
func ReplayOrigin(from segment.Destination, routed bool) string {
	if routed {
		return strconv.Quote(from.String()) + " had it before, and it was replayed from there"
	}
	return strconv.Quote(from.String()) + ReplayedInPlace
}

// Keeper is a holder as the history names it.
type Keeper struct {
	Destination  segment.Destination `json:"destination,omitzero"`
	Subscription string              `json:"subscription,omitempty"` // a holder's label
}

func (k Keeper) String() string {
	if k.Subscription == "" {
		return k.Destination.String()
	}
	return k.Destination.String() + " " + k.Subscription
}

// Whereabouts is how a holder has a message.
type Whereabouts struct {
	MessageID string `json:"messageId"`
	Keeper
	// Numbers, in a request, are those under which it may have it.
	Numbers []uint64 `json:"numbers,omitempty"`
	// State is waiting, in-flight, prepared or scheduled, and empty if it does not have it.
	State      string    `json:"state"`
	Consumer   string    `json:"consumer,omitempty"`
	Deliveries uint32    `json:"deliveries,omitempty"`
	Due        time.Time `json:"due,omitzero"`
}

// Parcel is messages of the history that go the same way again.
type Parcel struct {
	// To is the holders that get them, past all routes, or if Routed is set the one destination that they are sent to.
	To     []Keeper
	Routed bool
	Reason string
	// Messages has, for each, the number of the row that picked it and then its stored form.
	Messages []byte
}
