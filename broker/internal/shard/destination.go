package shard

import (
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// Limits on destinations.
const (
	MaxDestinations = 100_000
	MaxNameLength   = 1024 // bytes in one name
	MaxListLength   = 1024 // names in a comma-separated list
	MaxListPatterns = 64   // of those, with a wildcard: each may cost a walk over all destinations
)

// destination is a queue or topic that exists.
type destination struct {
	name segment.Destination
	// holder keeps a queue's messages. For a topic it only records that it exists.
	holder      *holder
	subscribers dispatch.Audience[*holder]
	history     dispatch.History
	direct      bool        // no route applies to it
	owner       *connection // of a temporary one; nil while that is expected back
	producers   int
	lastUsed    time.Time
	counters    Counters
}

func (s *Shard) configureDestination(d *destination) { d.direct = s.config.Routes.IsDirect(d.name) }

func (d *destination) consumerCount() int {
	count := len(d.holder.consumers.Members())
	for _, h := range d.subscribers.Members() {
		count += len(h.consumers.Members())
	}
	return count
}

// split returns the parts of a destination as a client gave it, if they are well formed.
func split(list segment.Destination) ([]segment.Destination, *link.Error) {
	if strings.Count(list.Name, ",") >= MaxListLength {
		return nil, link.Errorf(link.OverLimit, "over the limit of %d destinations in a list", MaxListLength)
	}
	parts := list.Parts()
	if len(parts) == 0 || list.Kind.String() == "" {
		return nil, link.Errorf(link.BadDestination, "the destination has no name")
	}
	patterns := 0
	for _, part := range parts {
		if dispatch.IsPattern(part.Name) {
			patterns++
		}
		switch {
		case patterns > MaxListPatterns:
			return nil, link.Errorf(link.OverLimit, "over the limit of %d wildcard destinations in a list", MaxListPatterns)
		case part.Name == "":
			return nil, link.Errorf(link.BadDestination, "a destination in the list has no name")
		case len(part.Name) > MaxNameLength:
			return nil, link.Errorf(link.OverLimit, "over the limit of %d bytes in a destination name", MaxNameLength)
		case !utf8.ValidString(part.Name) || strings.ContainsFunc(part.Name, unicode.IsControl):
			return nil, link.Errorf(link.BadDestination, "destination name %q has a control character or is not UTF-8", part.Name)
		case part.Kind.IsTemporary() && dispatch.IsPattern(part.Name):
			return nil, link.Errorf(link.BadDestination, "temporary destination %s cannot have a wildcard", part)
		}
	}
	return parts, nil
}

// matching returns the destinations that any of the parts match, each once.
func (s *Shard) matching(parts []segment.Destination) []*destination {
	if len(parts) == 1 {
		return s.directory.Find(parts[0])
	}
	var found []*destination
	seen := map[*destination]bool{}
	for _, part := range parts {
		for _, d := range s.directory.Find(part) {
			if !seen[d] {
				seen[d], found = true, append(found, d)
			}
		}
	}
	return found
}

func isAdvisory(d segment.Destination) bool {
	return d.Kind == segment.Topic && strings.HasPrefix(d.Name, link.AdvisoryPrefix)
}

// open checks a right to each part of a destination, and creates the parts that are missing.
func (s *Shard) open(conn *connection, right auth.Right, parts []segment.Destination) *link.Error {
	var missing []segment.Destination
	for _, part := range parts {
		if err := s.authorize(conn, right, part); err != nil {
			return err
		}
		if s.destinations[part] != nil || isAdvisory(part) || dispatch.IsPattern(part.Name) && (right == auth.Write || !s.mayStand(conn, part)) {
			continue
		}
		if part.Kind.IsTemporary() {
			return link.Errorf(link.BadDestination, "temporary destination %s does not exist", part)
		}
		if err := s.authorize(conn, auth.Admin, part); err != nil {
			return err
		}
		missing = append(missing, part)
	}
	for _, part := range missing {
		if _, err := s.ensureDestination(part); err != nil {
			return err
		}
	}
	return nil
}

// mayStand reports whether a connection's pattern is to create the queues of virtual topics from now on.
func (s *Shard) mayStand(conn *connection, pattern segment.Destination) bool {
	topics, _, _ := s.config.Routes.Source(pattern)
	return s.config.Routes.IsStanding(pattern) && s.authorize(conn, auth.Admin, pattern) == nil && s.authorize(conn, auth.Read, topics) == nil
}

func (s *Shard) openForSending(conn *connection, list segment.Destination) *link.Error {
	if s.destinations[list] != nil {
		return s.authorize(conn, auth.Write, list)
	}
	parts, err := split(list)
	if err != nil {
		return err
	}
	return s.open(conn, auth.Write, parts)
}

// ensureDestination returns a lasting destination, which it creates if need be.
func (s *Shard) ensureDestination(name segment.Destination) (*destination, *link.Error) {
	if d := s.destinations[name]; d != nil {
		return d, nil
	}
	if name.Kind.IsTemporary() || dispatch.IsPattern(name.Name) && !s.config.Routes.IsStanding(name) {
		return nil, link.Errorf(link.BadDestination, "destination %s does not exist", name)
	}
	if err := s.makeRoomForDestination(); err != nil {
		return nil, err
	}
	name.Name = strings.Clone(name.Name)
	h := s.newHolder(state.Declare{Kind: state.Destination, Destination: name})
	if len(s.log.undeclared) > 2*len(s.destinations) { // they come and go, and no batch takes them along
		s.log.undeclared = slices.DeleteFunc(s.log.undeclared, func(h *holder) bool { return h.dropped })
	}
	s.log.undeclared = append(s.log.undeclared, h)
	return s.addDestination(h), nil
}

func (s *Shard) addDestination(h *holder) *destination {
	d := &destination{name: h.Destination, holder: h, lastUsed: s.now}
	h.destination = d
	s.configureDestination(d)
	s.destinations[d.name] = d
	s.indexFor(d).Add(d.name, d)
	for _, c := range s.queuePatterns.Find(d.name) {
		if !dispatch.IsPattern(d.name.Name) || slices.Contains(c.parts, d.name) {
			s.attachToQueue(c, d)
		}
	}
	for _, subscription := range s.topicPatterns.Find(d.name) {
		subscription.join(d)
	}
	s.adviseDestination(d, false)
	return d
}

// indexFor keeps standing patterns out of the directory, so that no wildcard reaches them.
func (s *Shard) indexFor(d *destination) *dispatch.Index[*destination] {
	if dispatch.IsPattern(d.name.Name) {
		return &s.standing
	}
	return &s.directory
}

// removeDestination ends a destination with its messages. Consumers that remain wait for it to exist again.
func (s *Shard) removeDestination(d *destination) {
	for _, a := range slices.Clone(d.holder.consumers.Members()) {
		s.detach(a)
	}
	for _, h := range d.subscribers.Members() {
		delete(h.topics, d)
	}
	if d.owner != nil {
		delete(d.owner.temporary, d.name.String())
	}
	s.memory.historyBytes -= d.history.Size()
	s.dropHolder(d.holder)
	delete(s.destinations, d.name)
	s.indexFor(d).Remove(d.name, d)
	s.adviseDestination(d, true)
}

func (s *Shard) create(conn *connection, list segment.Destination) *link.Error {
	parts, err := split(list)
	if err != nil {
		return err
	}
	if !list.Kind.IsTemporary() {
		if err := s.open(conn, auth.Admin, parts); err != nil {
			return err
		}
		s.declareQueues(parts)
		return nil
	}
	if err := s.authorize(conn, auth.Admin, list); err != nil {
		return err
	}
	d := s.destinations[list]
	// With a further colon allowed, a connection named "ID" could claim the names of all others.
	own, named := strings.CutPrefix(list.Name, conn.ID+":")
	if !named || strings.Contains(own, ":") || parts[0] != list || d != nil && d.holder.Owner != conn.ID {
		return link.Errorf(link.Forbidden, "temporary destination %s is not named after this connection", list)
	}
	if d == nil {
		if err := s.makeRoomForDestination(); err != nil {
			return err
		}
	}
	s.claimTemporary(conn, list)
	return nil
}

// declareQueues makes the existence of queues durable, since a virtual topic only feeds those that exist.
func (s *Shard) declareQueues(names []segment.Destination) {
	for _, name := range names {
		if d := s.destinations[name]; d != nil && name.Kind == segment.Queue && !d.holder.declared {
			s.log.declare(d.holder)
		}
	}
}

func (s *Shard) delete(conn *connection, list segment.Destination) *link.Error {
	parts, err := split(list)
	if err != nil {
		return err
	}
	var doomed []*destination
	for _, part := range parts {
		if err := s.authorize(conn, auth.Admin, part); err != nil {
			return err
		}
		for _, standing := range s.standing.Find(part) { // or it would bring the queues back
			if !standing.hasOwnConsumers() && s.authorize(conn, auth.Admin, standing.name) == nil {
				doomed = append(doomed, standing)
			}
		}
		for _, d := range s.directory.Find(part) {
			if d.name.Kind.IsTemporary() && d.owner != conn {
				return link.Errorf(link.Forbidden, "temporary destination %s belongs to another connection", d.name)
			}
			if d.hasOwnConsumers() {
				return link.Errorf(link.Invalid, "destination %s still has an active consumer", d.name)
			}
			doomed = append(doomed, d)
		}
	}
	for _, d := range doomed {
		s.destroy(d)
	}
	return nil
}

// destroy removes a destination together with the idle durable subscriptions that name it.
func (s *Shard) destroy(d *destination) {
	if d.holder.dropped {
		return
	}
	for _, h := range slices.Clone(d.subscribers.Members()) {
		if h.Kind == state.Durable && !h.wide {
			s.dropSubscription(h)
		}
	}
	s.removeDestination(d)
}

// hasOwnConsumers reports whether any consumer names the destination, rather than reaching it by a wildcard.
func (d *destination) hasOwnConsumers() bool {
	names := func(a *attachment) bool { return slices.Contains(a.consumer.parts, d.name) }
	return slices.ContainsFunc(d.holder.consumers.Members(), names) ||
		slices.ContainsFunc(d.subscribers.Members(), func(h *holder) bool { return slices.ContainsFunc(h.consumers.Members(), names) })
}
