package httpapi

import (
	"fmt"
	"hash/maphash"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/bits-and-blooms/bitset"

	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/segment"
)

const (
	// maxPresent is how many messages an instance remembers for all its imports, at 8 bytes each.
	maxPresent = 4 << 20
	// placeWeight is what remembering a place costs, in messages.
	placeWeight = 256
	// importMemory is how long after its last request an import is remembered.
	importMemory = time.Minute
)

// place is where a line puts its message.
type place struct {
	destination            segment.Destination
	clientID, subscription string
	schedule, retained     bool
}

func placeOf(line *operate.Line, m *segment.Message) place {
	switch s := line.Subscription; {
	case line.Retained && isFromMQTT(m):
		return place{retained: true}
	case line.Retained:
		return place{retained: true, destination: m.Destination}
	case !line.Message.Due.IsZero():
		return place{schedule: true}
	case s != nil:
		return place{clientID: s.ClientID, subscription: s.Name}
	}
	return place{destination: m.Destination}
}

var markSeed = maphash.MakeSeed()

// mark tells a message from the others in a place. Dead letters of several consumers share an id, and a topic retains one message.
func (p place) mark(m *segment.Message) uint64 {
	if p.retained {
		return maphash.Comparable(markSeed, m.Destination)
	}
	client, _ := m.Properties.Get("dlqClientId")
	subscription, _ := m.Properties.Get("dlqSubscription")
	return maphash.Comparable(markSeed, [...]string{m.ID.String(), m.Destination.String(), m.Original.String(), client.Text, subscription.Text})
}

// stock is the messages that a place had when an import first came to it. Each stands for one line.
type stock struct {
	marks   []uint64 // ascending
	matched bitset.BitSet
}

func (s *stock) take(mark uint64) bool {
	for i, _ := slices.BinarySearch(s.marks, mark); i < len(s.marks) && s.marks[i] == mark; i++ {
		if !s.matched.Test(uint(i)) {
			s.matched.Set(uint(i))
			return true
		}
	}
	return false
}

type stockKey struct {
	user, run string
	place
}

// stocks keeps a file that comes in many requests from having each go through the same queue. What it forgets is read again.
type stocks struct {
	mu     sync.Mutex
	byKey  map[stockKey]*stock
	weight int
	expiry *time.Timer
}

// take reports whether a place has a message that no earlier line has matched, if the place is known.
func (ss *stocks) take(key stockKey, mark uint64) (there, known bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s := ss.byKey[key]
	return s != nil && s.take(mark), s != nil
}

// add is take for a place that has just been read.
func (ss *stocks) add(key stockKey, s *stock, mark uint64) bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if weight := len(s.marks) + placeWeight; ss.byKey == nil || ss.weight+weight > maxPresent {
		ss.byKey, ss.weight = map[stockKey]*stock{}, weight
	} else {
		ss.weight += weight
	}
	ss.byKey[key] = s
	return s.take(mark)
}

// rest follows each request.
func (ss *stocks) rest() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.expiry != nil {
		ss.expiry.Stop()
	}
	ss.expiry = time.AfterFunc(importMemory, func() {
		ss.mu.Lock()
		defer ss.mu.Unlock()
		ss.byKey = nil
	})
}

// isThere reports whether a line's message is already in its place, waiting or in flight.
func (im *importer) isThere(line *operate.Line, m *segment.Message) (bool, error) {
	if im.duplicates || line.Message.ID == "" && !line.Retained {
		return false, nil
	}
	key := stockKey{im.access.User, im.run, placeOf(line, m)}
	if there, known := im.api.stocks.take(key, key.mark(m)); known {
		return there, nil
	}
	s, err := im.takeStock(key.place)
	if err != nil {
		return false, fmt.Errorf("looking for what is already there, which --duplicates goes without: %w", err)
	}
	return im.api.stocks.add(key, s, key.mark(m)), nil
}

func (im *importer) takeStock(p place) (*stock, error) {
	s := new(stock)
	q := operate.Request{Op: operate.Browse, Destination: p.destination, ClientID: p.clientID, Subscription: p.subscription, Schedule: p.schedule}
	if p.retained {
		if q.Op = operate.Retained; p.destination.IsZero() {
			q.Op = operate.RetainedByMQTT
		}
	}
	err := im.eachMessage(q, func(described *operate.Message) error {
		if len(s.marks) >= maxPresent {
			return failure(http.StatusRequestEntityTooLarge, "over the limit of %d messages to compare with", maxPresent)
		}
		m, err := described.Decode()
		if err == nil {
			s.marks = append(s.marks, p.mark(m))
		}
		return err
	})
	slices.Sort(s.marks)
	// A place that is not there has nothing, and of one that cannot be, the import itself says why.
	if status := statusOf(err); status == http.StatusNotFound || status == http.StatusBadRequest {
		err = nil
	}
	return s, err
}
