package httpapi

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/network"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/segment"
)

// bridgeQuery asks what an instance's bridges do with one destination or, without one, how they are.
type bridgeQuery struct {
	Destination segment.Destination `json:",omitzero"`
}

func (a *API) ownBridges(q bridgeQuery) answer {
	if q.Destination.IsZero() {
		return answer{Bridges: a.Network.Statuses()}
	}
	return answer{Reasons: a.Network.Diagnose(q.Destination)}
}

func (a *API) bridges(r *request) error {
	answers, err := a.gather(r.Context(), question{Bridges: &bridgeQuery{}})
	all := []network.Status{}
	for _, one := range answers {
		for _, b := range one.Bridges {
			b.Destinations = slices.DeleteFunc(b.Destinations, func(s network.Share) bool { return !r.access.Reads(s.Destination) })
			all = append(all, b)
		}
	}
	slices.SortFunc(all, func(a, b network.Status) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.Address, b.Address))
	})
	return r.answer(struct {
		operate.Page[network.Status]
		Warning string `json:"warning,omitempty"`
	}{operate.Page[network.Status]{Total: len(all), Items: all}, textOf(err)})
}

// bridgeReasons leaves out the bridges of an instance that does not answer, for which the shard has a reason of its own.
func (r *request) bridgeReasons(d segment.Destination) (reasons []operate.Reason) {
	answers, _ := r.api.gather(r.Context(), question{Bridges: &bridgeQuery{d}})
	for _, instance := range slices.Sorted(maps.Keys(answers)) {
		reasons = append(reasons, answers[instance].Reasons...)
	}
	return reasons
}
