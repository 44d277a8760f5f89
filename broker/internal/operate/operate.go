// Package operate is what an operator asks of the shard, and what it answers.
// Both travel as JSON in a link.Operate, and most answers are also those of the HTTP API.
//
// Whatever could take long goes in steps. Each request looks at a bounded
// number of messages, takes effect in one commit and says where the next starts.
package operate

import (
	"time"

	"github.com/weirmq/weirmq/segment"
)

// Op names a request.
type Op string

// The requests, with their answers.
const (
	Totals        Op = "totals"        // shard.Totals
	Destinations  Op = "destinations"  // Page[shard.DestinationFigures]
	Consumers     Op = "consumers"     // Page[Consumer]
	Routes        Op = "routes"        // RouteTable
	Subscriptions Op = "subscriptions" // Page[Subscription]
	Usage         Op = "usage"         // Holdings
	Inventory     Op = "inventory"     // []Stock
	Explain       Op = "explain"       // Explanation
	Why           Op = "why"           // Diagnosis
	Browse        Op = "browse"        // Step
	Purge         Op = "purge"         // Step
	Move          Op = "move"          // Step
	Retry         Op = "retry"         // Step
	Import        Op = "import"        // none
	Unsubscribe   Op = "unsubscribe"   // none
)

// Request is a question or an order. Each Op reads the fields that concern it.
type Request struct {
	Op Op
	Of Op `json:",omitempty"` // what is rehearsed
	// Fresh has the answer wait a moment for the store, which knows the sizes and some of the ages.
	Fresh bool `json:",omitempty"`

	// Messages are those of the schedule, else of the durable subscription, else of the destination.
	Schedule               bool
	ClientID, Subscription string
	Destination            segment.Destination
	Selector, ID           string
	To                     segment.Destination

	// A step looks at the numbers above After, up to Through. An order without
	// Through only asks for it, so that no step touches what came later.
	After, Through uint64

	// Connections are named by these, by ID and by ClientID.
	Login, Protocol, Instance string `json:",omitempty"`

	Search, Kind, Sort string
	Offset, Limit      int

	Message *Message
	Lines   []Line

	Whereabouts []Whereabouts `json:",omitempty"`
	Run         uint64        `json:",omitempty"`
	Parcels     []Parcel      `json:",omitempty"`
}

// Page is a part of a listing.
type Page[T any] struct {
	Total int `json:"total"`
	Items []T `json:"items"`
}

// Step is the outcome of one step through a holder's messages.
type Step struct {
	After, Through uint64 // for the next request
	More           bool
	Depth          int
	Messages       []Message
	Changed
}

// Changed counts what an order has done.
type Changed struct {
	Count    int    `json:"count"`
	Skipped  int    `json:"skipped,omitempty"`
	Reason   string `json:"reason,omitempty"`
	InFlight int    `json:"inFlight,omitempty"`
}

// Consumer is a client's consumer.
type Consumer struct {
	ID           string              `json:"id"`
	Destination  segment.Destination `json:"destination"`
	Selector     string              `json:"selector,omitempty"`
	Subscription string              `json:"subscription,omitempty"`
	ClientID     string              `json:"clientId,omitempty"`
	User         string              `json:"user,omitempty"`
	Instance     string              `json:"instance"`
	Protocol     string              `json:"protocol"`
	Remote       string              `json:"remote,omitempty"`
	Connection   string              `json:"connection"`
	Held         float64             `json:"heldSeconds,omitempty"`
	Prefetch     int                 `json:"prefetch"`
	InFlight     int                 `json:"inFlight"`
	Priority     int                 `json:"priority,omitempty"`
	Exclusive    bool                `json:"exclusive,omitempty"`
	Browser      bool                `json:"browser,omitempty"`
}

// Subscription is a durable subscription.
type Subscription struct {
	ClientID     string              `json:"clientId"`
	Name         string              `json:"name"`
	Destination  segment.Destination `json:"destination"`
	Selector     string              `json:"selector,omitempty"`
	NoLocal      bool                `json:"noLocal,omitempty"`
	User         string              `json:"user,omitempty"`
	Active       bool                `json:"active,omitempty"`
	OfflineSince time.Time           `json:"offlineSince,omitzero"`
	Waiting      int                 `json:"waiting,omitempty"`
	InFlight     int                 `json:"inFlight,omitempty"`
	StoredBytes  int64               `json:"storedBytes,omitempty"`
	OldestAge    float64             `json:"oldestAgeSeconds,omitempty"`
	Held         float64             `json:"heldSeconds,omitempty"`
	Dropped      Drops               `json:"dropped,omitzero"`
}

// Holdings says what keeps the bucket's bytes.
type Holdings struct {
	StoredBytes int64 `json:"storedBytes"`
	Page[Holding]
}

// Holding is one holder's share of the bucket.
type Holding struct {
	Kind        string              `json:"kind"`
	Destination segment.Destination `json:"destination,omitzero"`
	ClientID    string              `json:"clientId,omitempty"`
	Name        string              `json:"name,omitempty"`
	Messages    int                 `json:"messages"`
	StoredBytes int64               `json:"storedBytes"`
	OldestAge   float64             `json:"oldestAgeSeconds,omitempty"`
}

// Explanation is where a message would go.
type Explanation struct {
	Destination segment.Destination `json:"destination"`
	Due         time.Time           `json:"due,omitzero"`
	Hops        []Hop               `json:"hops"`
	Targets     []Target            `json:"targets"`
	Copies      int                 `json:"copies"` // the targets, with those that are left out
	Notes       []string            `json:"notes"`
}

// Hop is one decision of the routing table.
type Hop struct {
	From     segment.Destination `json:"from"`
	To       segment.Destination `json:"to"`
	Rule     string              `json:"rule"`
	Selector string              `json:"selector,omitempty"`
	Refusal  string              `json:"refusal,omitempty"`
}

// Target is a destination that would get a copy.
type Target struct {
	Destination segment.Destination `json:"destination"`
	Exists      bool                `json:"exists"`
	Policy      map[string]string   `json:"policy"`
	Takers      []Taker             `json:"takers"`
}

// Taker is a consumer or subscriber, with its verdict.
type Taker struct {
	Name     string `json:"name"`
	Selector string `json:"selector,omitempty"`
	Takes    bool   `json:"takes"`
	Reason   string `json:"reason,omitempty"`
}

// Diagnosis is why a destination's messages wait.
type Diagnosis struct {
	Destination segment.Destination `json:"destination"`
	Waiting     int                 `json:"waiting"`
	InFlight    int                 `json:"inFlight"`
	Consumers   int                 `json:"consumers"`
	OldestAge   float64             `json:"oldestAgeSeconds"`
	Reasons     []Reason            `json:"reasons"`
}

// Reason is one cause of waiting.
type Reason struct {
	Code       string `json:"code"`
	Text       string `json:"text"`
	Consumer   string `json:"consumer,omitempty"`
	Connection string `json:"connection,omitempty"`
}

// Line is one line of an export. A message with a subscription is of that subscription's backlog.
type Line struct {
	Destination  segment.Destination `json:"destination,omitzero"`
	Subscription *Subscription       `json:"subscription,omitempty"`
	Message      *Message            `json:"message,omitempty"`
	Retained     bool                `json:"retained,omitempty"`
	End          *Counts             `json:"end,omitempty"`
}

// Stock is a destination or subscription to export.
type Stock struct {
	Line
	Depth int
}

// Counts is how many lines of each kind an export or import has had.
type Counts struct {
	Destinations  int `json:"destinations"`
	Subscriptions int `json:"subscriptions"`
	Messages      int `json:"messages"`
	// Skipped is the messages that an import found to be there.
	Skipped int `json:"skipped,omitempty"`
}

// Add counts a line.
func (c *Counts) Add(line Line) {
	switch {
	case line.Message != nil:
		c.Messages++
	case line.Subscription != nil:
		c.Subscriptions++
	case !line.Destination.IsZero():
		c.Destinations++
	}
}

// Percent returns how much of a limit is used, and 0 if there is no limit.
func Percent(used, limit int64) int {
	if limit <= 0 {
		return 0
	}
	return int(100 * float64(used) / float64(limit))
}
