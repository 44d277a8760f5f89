package shard

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// A number has the epoch above these bits, so no two owners give out the same.
const (
	counterBits = 42
	lastCounter = 1<<counterBits - 1<<32 // leaves room to finish a hand-over
)

// Shard owns a store's destinations for one epoch. It runs the turn, and its parts do the work.
type Shard struct {
	*turn
	ledger       *ledger.Ledger
	agenda       *agenda
	roster       *roster
	holdings     *holdings
	pager        *pager
	shedder      *shedder
	destinations *destinations
	expiry       *expiry
	marks        *marks
	dispatcher   *dispatcher
	flow         *flowControl
	connections  *connections
	cleanUp      *cleanUp
	laggards     *laggards
	gauges       *gauges
	surveyor     *surveyor
	statistics   *statistics
	instances    *instances
	handOver     *handOver
}

// New returns the shard that a recovered state describes, and keeps that state.
func New(options Options, recovered *state.State, now time.Time) *Shard {
	s, restorer := wire(&turn{options: options, config: options.Config, now: now, quiet: map[string]bool{}}, ledger.New(recovered))
	s.instances.gather()
	restorer.restore(recovered)
	s.Configure(options.Config)
	return s
}

// Tick starts a turn.
func (s *Shard) Tick(now time.Time) { s.now = now }

// Permit lets the shard dispatch until then.
func (s *Shard) Permit(until time.Time) { s.permittedUntil = until }

// Trouble says that the store keeps failing, or with nil that it works again.
func (s *Shard) Trouble(err error) { s.trouble = err }

// SetUsage says what the store holds.
func (s *Shard) SetUsage(usage state.Usage) { s.usage = usage }

// Handle takes a batch of an instance's commands.
func (s *Shard) Handle(instance string, batch link.Commands) {
	if instance == s.options.Instance {
		s.holdings.memory.overdraft = batch.Overdraft
	}
	s.instances.handle(instance, batch)
}

// Lost says that an instance's link has broken. Its connections are kept for link.Grace.
func (s *Shard) Lost(instance string) { s.instances.lost(instance) }

// Confirmed says that the batches up to a ticket survive a crash of the owner.
func (s *Shard) Confirmed(ticket uint64, by Voucher) {
	for confirmed := range s.ledger.Confirm(ticket) {
		s.holdings.confirmed(confirmed, by)
	}
}

// Stored says that the confirmed batches up to a ticket are in the bucket.
func (s *Shard) Stored(ticket uint64) {
	s.holdings.stored(ticket)
	s.ledger.Store(ticket)
}

// PagedOut says that the page-outs of the batches up to a ticket are in the bucket.
func (s *Shard) PagedOut(ticket uint64) { s.shedder.pagedOut(ticket) }

// Loaded takes the answer to a read.
func (s *Shard) Loaded(page state.Page) { s.pager.loaded(page) }

// HandOver starts a graceful stop. The shard takes no more commands, and puts
// all that it has only in memory into the store for the next owner.
func (s *Shard) HandOver() { s.handingOver = true }

// Survey calls then, now or in a later turn, once the figures have what only the store knows.
func (s *Shard) Survey(then func()) { s.surveyor.survey(segment.Destination{}, then) }

// Figures returns the current figures.
func (s *Shard) Figures() Figures { return s.gauges.figures() }

// Configure replaces the policies, routes and rights.
func (s *Shard) Configure(c *config.Config) {
	s.config = c
	for _, h := range inOrder(s.holdings.byID) {
		if s.holdings.configure(h); h.destination != nil {
			s.destinations.configure(h.destination)
		}
		s.agenda.wake(h)
	}
	for _, name := range c.Destinations {
		if _, err := s.destinations.ensure(name); err != nil {
			s.notice(slog.LevelWarn, "cannot create a start-up destination", "destination", name, "error", err)
		}
	}
	s.flow.stale = true
	s.cleanUp.plan()
	s.laggards.plan()
}

// Effects ends a turn and returns what the caller must do.
func (s *Shard) Effects() Effects {
	switch {
	case s.effects.Broken != nil:
	case s.handingOver:
		s.pager.startReads()
		s.handOver.proceed()
	default:
		s.work()
		s.effects.Wake = s.timers.next()
		s.effects.Exhausted = s.holdings.lastNumber&(1<<counterBits-1) > lastCounter
	}
	if s.effects.Broken == nil {
		s.marks.markArrivals()
		s.holdings.chronicler.endTurn()
		s.effects.Batch = s.ledger.Seal()
	}
	s.effects.Events = s.roster.takeEvents(s.options.Epoch)
	effects := s.effects
	s.effects = Effects{Broken: effects.Broken}
	return effects
}

// work does all that the turn's inputs and the time have made possible.
func (s *Shard) work() {
	s.dispatcher.dispatch()
	s.expiry.catchUp()
	s.timers.fire(s.now)
	s.dispatcher.dispatch()
	s.shedder.freeMemory()
	s.flow.releaseHeld()
	s.statistics.answerAll()
	s.dispatcher.dispatch()
	for len(s.agenda.evictions) > 0 {
		s.connections.evictAsAsked()
		s.dispatcher.dispatch()
	}
	s.expiry.catchUp()
	s.pager.startReads()
}

// inOrder returns a map's values by key, so that a replay does not depend on the map's order.
func inOrder[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
