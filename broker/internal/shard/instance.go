package shard

import (
	"maps"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
)

// roster finds the instances and their connections by name.
type roster struct {
	instances   map[string]*instance
	connections map[string]*connection
	clientIDs   map[string]*connection
	senders     *simplelru.LRU[string, *connection] // that stand for HTTP requests
}

func newRoster() *roster {
	senders, _ := simplelru.NewLRU[string, *connection](maxSenders, nil) // the size is valid
	return &roster{instances: map[string]*instance{}, connections: map[string]*connection{}, clientIDs: map[string]*connection{}, senders: senders}
}

// instance is a broker process, as the shard knows it through its link.
type instance struct {
	name        string
	books       *ledger.Instance
	linked      bool
	connections map[uint64]*connection
	consumers   map[uint64]*consumer
	events      link.Events
	backlog     []link.Command // kept while a new owner waits for the other instances
	grace       timer

	resentThrough  uint64 // the commands up to this were made before its link
	givenToCrashed uint64 // as in link.Resume
	linkedLate     bool   // it had been given up before this link
	overdue        bool   // it has ever linked late, so what it had of earlier owners may have gone elsewhere
}

func (in *instance) takeEvents() (link.Events, bool) {
	events := in.events
	events.Results = in.books.TakeAnswers()
	some := events.Len() > 0 || events.HandedOver
	if some {
		in.events = link.Events{}
	}
	return events, some && in.linked
}

// takeEvents returns what the linked instances are to be told.
func (r *roster) takeEvents(epoch uint64) (all map[string]link.Events) {
	for name, in := range r.instances {
		if events, ok := in.takeEvents(); ok {
			if all == nil {
				all = map[string]link.Events{}
			}
			events.Epoch = epoch
			all[name] = events
		}
	}
	return all
}

func (in *instance) liveConsumers() map[uint64]*consumer {
	live := maps.Clone(in.consumers)
	maps.DeleteFunc(live, func(_ uint64, c *consumer) bool { return c.stopped })
	return live
}
