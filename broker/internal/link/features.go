package link

import (
	"encoding/json"
	"slices"
)

// Features is a set of additions to version 1 of the link. Each end lists its
// own in the greeting, and a link carries only what both have listed.
type Features uint32

// The features.
const (
	// Format2 is all that storage format 2 brings: its commands, fields, events and body encodings.
	// An instance uses them only once the store has that format, which locks out those without.
	Format2 Features = 1 << iota
	// Rejoins is Sync.Rejoined and Sync.Replayed.
	Rejoins
	// CrashHorizon is Resume.GivenToCrashed.
	CrashHorizon
	// ConsumerEviction is Eviction.Consumer.
	ConsumerEviction
	// Standby is shipments and their acknowledgements.
	Standby
	// Ages is ResumedConnection.Age and ResumedConsumer.Silence.
	Ages
	// Forfeits is Events.Forfeits.
	Forfeits

	AllFeatures Features = 1<<iota - 1
)

// featureNames is what the features are called between instances, in the order of their bits.
var featureNames = []string{"format-2", "rejoins", "crash-horizon", "consumer-eviction", "standby", "ages", "forfeits"}

// Has reports whether the set includes all of another.
func (f Features) Has(other Features) bool { return f&other == other }

// Format returns the newest storage format that an instance with these features reads.
func (f Features) Format() int {
	if f.Has(Format2) {
		return 2
	}
	return 1
}

// Names lists the set.
func (f Features) Names() []string {
	names := []string{}
	for i, name := range featureNames {
		if f.Has(1 << i) {
			names = append(names, name)
		}
	}
	return names
}

// MarshalJSON implements json.Marshaler.
func (f Features) MarshalJSON() ([]byte, error) { return json.Marshal(f.Names()) }

// UnmarshalJSON implements json.Unmarshaler. It leaves out the features of later releases.
func (f *Features) UnmarshalJSON(text []byte) error {
	var names []string
	err := json.Unmarshal(text, &names)
	*f = 0
	for i, name := range featureNames {
		if slices.Contains(names, name) {
			*f |= 1 << i
		}
	}
	return err
}
