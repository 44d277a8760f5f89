package operate

import (
	"time"

	"github.com/weirmq/weirmq/segment"
)

// The requests that an owner of format 1 does not know.
const (
	Connections Op = "connections" // Page[Connection]
	Kick        Op = "kick"        // Kicked
	Pause       Op = "pause"       // none
	Resume      Op = "resume"      // none
	// Rehearse answers as the order in Of would, and changes nothing. It is no flag on
	// that order, since an older owner would overlook the flag and carry the order out.
	Rehearse Op = "rehearse"
	Delete   Op = "delete" // Step; only to be rehearsed, as the order itself is a link.Delete
)

// Connection is a client. Its counts start again when its instance links to an owner, and its rates are of the last seconds.
type Connection struct {
	ID       string    `json:"id"`
	ClientID string    `json:"clientId,omitempty"`
	User     string    `json:"user,omitempty"`
	Protocol string    `json:"protocol"`
	Remote   string    `json:"remote,omitempty"`
	Instance string    `json:"instance"`
	Peer     string    `json:"peer,omitempty"`
	Since    time.Time `json:"since,omitzero"`

	Sent             uint64              `json:"sent"`
	SentBytes        uint64              `json:"sentBytes"`
	SendRate         float64             `json:"sendRate"`
	SendByteRate     float64             `json:"sendByteRate"`
	LastSentTo       segment.Destination `json:"lastSentTo,omitzero"`
	BlockedProducers int                 `json:"blockedProducers,omitempty"`

	Delivered    uint64                `json:"delivered"`
	DeliveryRate float64               `json:"deliveryRate"`
	Consumers    int                   `json:"consumers"`
	InFlight     int                   `json:"inFlight"`
	Held         float64               `json:"heldSeconds,omitempty"`
	Holds        []segment.Destination `json:"holds,omitempty"`
	Temporary    int                   `json:"temporary,omitempty"`
}

// Kicked counts the connections that a kick has closed, and describes the first. InFlight is the messages that they gave back.
type Kicked struct {
	Changed
	Connections []Connection `json:"connections"`
}

// Drops counts the messages that a durable subscription has lost unconsumed since this owner took over.
type Drops struct {
	Expired  uint64 `json:"expired"`
	Rejected uint64 `json:"rejected"`
	Deleted  uint64 `json:"deleted"`
}

// The properties that name the durable subscription whose own dead letter a message is.
const (
	ClientIDProperty     = "dlqClientId"
	SubscriptionProperty = "dlqSubscription"
)
