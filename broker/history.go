package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/cluster"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// history returns what the owner is to keep. Its memory is a share of the messages'.
func (o *Options) history() (cluster.HistoryOptions, error) {
	switch {
	case o.History < 0:
		return cluster.HistoryOptions{}, errors.New("--history must not be negative")
	case o.History == 0 && len(o.HistoryBodies) > 0:
		return cluster.HistoryOptions{}, errors.New("--history-bodies needs --history")
	case o.History == 0:
		return cluster.HistoryOptions{}, nil
	}
	keepsBodies, err := bodyRule(o.HistoryBodies)
	return cluster.HistoryOptions{Keep: o.History, KeepsBodies: keepsBodies, Memory: o.Memory / 4}, err
}

// bodyRule returns what says whether the bodies sent to a destination are kept. Those sent to a list are only if each part's are.
func bodyRule(names []string) (func(segment.Destination) bool, error) {
	var kept, excepted []segment.Destination
	for _, given := range names {
		name, except := strings.CutPrefix(strings.TrimSpace(given), "!")
		pattern, word := operate.ParseDestination(strings.TrimSpace(name)), strings.ToLower(name)
		switch {
		case word == "none" && !except && len(names) == 1:
			return func(segment.Destination) bool { return false }, nil
		case word == "all" && !except:
			for _, kind := range []segment.Kind{segment.Queue, segment.Topic} {
				kept = append(kept, segment.Destination{Kind: kind, Name: ">"})
			}
		case pattern.Name == "" || word == "none" || word == "all":
			return nil, fmt.Errorf("--history-bodies has %q; give all, none alone, or patterns such as orders.>, topic://prices.* and !cards.>", given)
		case except:
			excepted = append(excepted, pattern.Parts()...)
		default:
			kept = append(kept, pattern.Parts()...)
		}
	}
	leftOut := func(d segment.Destination) bool {
		matches := func(pattern segment.Destination) bool { return dispatch.Matches(pattern, d) }
		return len(kept) > 0 && !slices.ContainsFunc(kept, matches) || slices.ContainsFunc(excepted, matches)
	}
	return func(d segment.Destination) bool {
		if !strings.Contains(d.Name, ",") {
			return !leftOut(d)
		}
		return !slices.ContainsFunc(d.Parts(), leftOut)
	}, nil
}
