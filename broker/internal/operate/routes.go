package operate

import "github.com/weirmq/weirmq/segment"

// RouteTable is the routes that a user may see, and what is left out of them.
type RouteTable struct {
	Page[Route]
	// Hidden counts the routes with an end that the user may not read. HiddenFrom names those of their sources that they may.
	Hidden     int                   `json:"hidden,omitempty"`
	HiddenFrom []segment.Destination `json:"hiddenFrom,omitempty"`
}

// Route is a line of the routing table, or an edge that arises from one.
type Route struct {
	From       segment.Destination `json:"from"`
	To         segment.Destination `json:"to"`
	Rule       string              `json:"rule"`
	Selector   string              `json:"selector,omitempty"`
	Configured bool                `json:"configured,omitempty"`
	// The source keeps no message, or only those that no route takes.
	ForwardOnly    bool   `json:"forwardOnly,omitempty"`
	KeepsUnmatched bool   `json:"keepsUnmatched,omitempty"`
	Passed         uint64 `json:"passed"`
	Refused        uint64 `json:"refused"`
}

// Reach is what became of a message when it was sent.
type Reach struct {
	// Holders counts the queues and subscribers that got it.
	Holders   int  `json:"holders"`
	Scheduled bool `json:"scheduled,omitempty"`
	// Retained says that a topic keeps it for later subscribers.
	Retained bool `json:"retained,omitempty"`
}
