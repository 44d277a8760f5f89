package shard

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// A number has the epoch above these bits, so no two owners give out the same.
const (
	counterBits = 42
	lastCounter = 1<<counterBits - 1<<32 // leaves room to finish a hand-over
)

// Shard owns a store's destinations for one epoch.
type Shard struct {
	options    Options
	config     *config.Config
	now        time.Time
	lastNumber uint64 // for messages and holders alike
	lastOwnID  int64  // for the messages that the broker itself makes

	leasedUntil time.Time
	trouble     error
	usage       state.Usage
	gathering   *gathering // set while a new owner waits for the instances
	handOver    handOverStage

	instances   map[string]*instance
	absent      []state.Progress       // of instances that are gone, oldest first
	connections map[string]*connection // by connection id
	clientIDs   map[string]*connection
	producers   producerAudit

	destinations  map[segment.Destination]*destination
	directory     dispatch.Index[*destination]
	standing      dispatch.Index[*destination] // the patterns that make virtual topics' queues; they keep no messages
	queuePatterns dispatch.Index[*consumer]    // to attach them to new queues
	topicPatterns dispatch.Index[*holder]      // likewise for subscriptions and new topics

	holders      map[state.HolderID]*holder
	durables     map[durableKey]*holder
	durableBytes int
	branches     map[string]*branch
	orphans      map[string]*holder // subscribers' holders that wait for their consumer, by Owner
	schedule     schedule
	cleanUp      cleanUp

	log     logWriter
	memory  memory
	timers  timers
	flow    flowControl
	work    dispatchWork
	tally   tally
	plan    plan // reused by each send
	moves   []*move
	buried  burials
	effects Effects

	quiet      map[string]bool // the kinds of notice that are held back
	quietUntil time.Time
}

// New returns the shard that a recovered state describes, and keeps that state.
func New(options Options, recovered *state.State, now time.Time) *Shard {
	s := &Shard{
		options:      options,
		config:       options.Config,
		now:          now,
		lastNumber:   options.Epoch << counterBits,
		instances:    map[string]*instance{},
		connections:  map[string]*connection{},
		clientIDs:    map[string]*connection{},
		destinations: map[segment.Destination]*destination{},
		holders:      map[state.HolderID]*holder{},
		durables:     map[durableKey]*holder{},
		branches:     map[string]*branch{},
		orphans:      map[string]*holder{},
		quiet:        map[string]bool{},
		log:          logWriter{ticket: 1},
		memory:       memory{reads: map[uint64]read{}},
	}
	s.restore(recovered)
	s.Configure(options.Config)
	return s
}

// Tick starts a turn.
func (s *Shard) Tick(now time.Time) { s.now = now }

// Lease lets the shard dispatch until then.
func (s *Shard) Lease(until time.Time) { s.leasedUntil = until }

// Trouble says that the store keeps failing, or with nil that it works again.
func (s *Shard) Trouble(err error) { s.trouble = err }

// SetUsage says what the store holds.
func (s *Shard) SetUsage(usage state.Usage) { s.usage = usage }

// Configure replaces the policies, routes and rights.
func (s *Shard) Configure(c *config.Config) {
	s.config = c
	for _, d := range s.destinations {
		s.configureDestination(d)
	}
	for _, h := range inOrder(s.holders) {
		s.configureHolder(h)
		s.wake(h)
	}
	for _, name := range c.Destinations {
		if _, err := s.ensureDestination(name); err != nil {
			s.notice(slog.LevelWarn, "cannot create a start-up destination", "destination", name, "error", err)
		}
	}
	s.flow.recheck()
	s.planCleanUp()
}

// Effects ends a turn and returns what the caller must do.
func (s *Shard) Effects() Effects {
	if s.handOver == serving {
		s.dispatch()
		s.timers.fire(s.now)
		s.dispatch()
		s.reclaim()
		s.releaseHeld()
		s.dispatch()
	} else {
		s.continueHandOver()
	}
	s.effects.Batch = s.sealBatch()
	for name, in := range s.instances {
		if events, ok := in.takeEvents(); ok {
			if s.effects.Events == nil {
				s.effects.Events = map[string]link.Events{}
			}
			events.Epoch = s.options.Epoch
			s.effects.Events[name] = events
		}
	}
	effects := s.effects
	s.effects = Effects{}
	if s.handOver == serving {
		effects.Wake = s.timers.next()
		effects.Exhausted = s.lastNumber&(1<<counterBits-1) > lastCounter
	}
	return effects
}

func (s *Shard) newNumber() uint64 {
	s.lastNumber++
	return s.lastNumber
}

// inOrder returns a map's values by key, so that a replay does not depend on the map's order.
func inOrder[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
