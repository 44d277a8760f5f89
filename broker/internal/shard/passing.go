package shard

import (
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// passing is the topics that exist only because MQTT clients use them. A fleet has one
// for each device, so the log does not know them, and they go when nobody holds anything for them.
type passing struct {
	topics []*destination
	kept   int // of those, how many were in use at the last sweep; only they count against the limit
	sweep  timer
}

// Idle passing topics stay for a while, so that operators see them and the next message finds them.
const (
	idlePassingTopics = 2048
	passingTime       = time.Minute
)

// ensureFor is ensure on behalf of a connection.
func (ds *destinations) ensureFor(conn *connection, name segment.Destination) (*destination, *link.Error) {
	if name.Kind == segment.Topic && !dispatch.IsPattern(name.Name) && (conn.Device != nil || ds.wasSweptAway(name)) {
		return ds.ensurePassing(name)
	}
	return ds.ensure(name)
}

// wasSweptAway reports whether a missing topic still has a retained message, or an MQTT subscription without a wildcard.
func (ds *destinations) wasSweptAway(topic segment.Destination) bool {
	return topic.Kind == segment.Topic && ds.directory.byName[topic] == nil && (ds.retained.topics.Get(topic.Name) != 0 ||
		slices.ContainsFunc(ds.directory.topicPatterns.Find(topic), func(h *holder) bool { return !h.wide && h.servesDevice() }))
}

// canPass reports whether nothing would be missed of a passing topic. Devices' subscriptions join it again when it comes back.
func (d *destination) canPass() bool {
	return d.holder.depth()+d.holder.arrivingCount+d.producers == 0 && d.recent.Size() == 0 &&
		!slices.ContainsFunc(d.subscribers.Members(), func(h *holder) bool { return !h.wide && (!h.servesDevice() || h.depth()+h.arrivingCount > 0) })
}

// ensurePassing may remove other topics, so no plan must be open.
func (ds *destinations) ensurePassing(name segment.Destination) (*destination, *link.Error) {
	if d := ds.directory.byName[name]; d != nil {
		return d, nil
	}
	p := &ds.passing
	if len(p.topics) >= p.kept+max(idlePassingTopics, p.kept/4) {
		ds.sweepPassing(0)
	}
	if err := ds.makeRoom(MaxDestinations); err != nil {
		return nil, err
	}
	if len(p.topics) == 0 {
		ds.every(&p.sweep, passingTime, func() { ds.sweepPassing(passingTime) })
	}
	name.Name = strings.Clone(name.Name)
	d := ds.add(ds.holdings.create(state.Declare{Kind: state.Destination, Destination: name}))
	p.topics = append(p.topics, d)
	return d, nil
}

// sweepPassing removes the passing topics that have been idle for so long.
func (ds *destinations) sweepPassing(idle time.Duration) {
	p := &ds.passing
	p.kept = 0
	p.topics = slices.DeleteFunc(p.topics, func(d *destination) bool {
		switch {
		case d.holder.dropped || slices.Contains(ds.config.Destinations, d.name):
		case !d.canPass():
			p.kept++
			return false
		case ds.now.Sub(d.lastUsed) < idle:
			return false
		default:
			ds.tally.passed.Add(d.counters)
			ds.remove(d)
		}
		return true
	})
}

// counted returns how many destinations count against the limit.
func (ds *destinations) counted() int {
	return len(ds.directory.byName) - len(ds.passing.topics) + ds.passing.kept
}
