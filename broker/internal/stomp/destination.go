package stomp

import (
	"fmt"
	"hash/maphash"
	"strconv"
	"strings"
	"sync"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

// maxTemporaries bounds a connection's temporary destinations, which STOMP cannot delete.
const maxTemporaries = 32768

// prefixes name a destination of each kind to anybody.
var prefixes = [...]string{
	segment.Queue:     "/queue/",
	segment.Topic:     "/topic/",
	segment.TempQueue: "/remote-temp-queue/",
	segment.TempTopic: "/remote-temp-topic/",
}

// temporaries maps the names that a client gives its temporary destinations to the broker's, and back.
type temporaries struct {
	mu      sync.Mutex
	byName  map[string]segment.Destination
	names   map[segment.Destination]string
	created int
}

// creating is the reply to the creation of a temporary destination.
type creating struct{ destination segment.Destination }

func (t *temporaries) nameOf(d segment.Destination) (string, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	name, ok := t.names[d]
	return name, ok
}

// find returns the destination of that name, and whether it is new.
func (t *temporaries) find(name string, kind segment.Kind, connectionID string) (segment.Destination, bool, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d, ok := t.byName[name]
	switch {
	case ok:
		return d, false, nil
	case len(name) > session.MaxNameLength:
		return d, false, overLimit("bytes in a temporary destination's name", session.MaxNameLength)
	case len(t.byName) >= maxTemporaries:
		return d, false, overLimit("temporary destinations on a connection", maxTemporaries)
	case t.byName == nil:
		t.byName, t.names = map[string]segment.Destination{}, map[segment.Destination]string{}
	}
	t.created++
	d, name = segment.Destination{Kind: kind, Name: connectionID + ":" + strconv.Itoa(t.created)}, strings.Clone(name)
	t.byName[name], t.names[d] = d, name
	return d, true, nil
}

func (t *temporaries) remove(d segment.Destination) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byName, t.names[d])
	delete(t.names, d)
}

// target is where a SEND goes.
type target struct {
	header      string
	destination segment.Destination
	// Each destination is a producer of its own, so that flow control on one holds up no other.
	producer uint64
}

var producerSeed = maphash.MakeSeed()

func (c *connection) target(header []byte) (target, error) {
	if string(header) == c.lastTarget.header && len(header) > 0 {
		return c.lastTarget, nil
	}
	t := target{header: string(header)}
	var err error
	if t.destination, _, err = c.destination(t.header); err != nil {
		return t, err
	}
	t.producer = maphash.String(producerSeed, t.destination.Name) + uint64(t.destination.Kind)
	if !strings.Contains(t.header, "/temp-") { // whose creation may yet fail
		c.lastTarget = t
	}
	return t, nil
}

// destination reads a name or a list of them, and returns the options after "?" apart.
func (c *connection) destination(header string) (d segment.Destination, options string, err error) {
	list, options, _ := strings.Cut(header, "?")
	if !strings.Contains(list, ",") {
		d, err = c.oneDestination(list)
		return d, options, err
	}
	var names []string
	for text := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(text) == "" {
			continue
		}
		part, err := c.oneDestination(text)
		if err != nil {
			return d, "", err
		}
		if d.IsZero() {
			d.Kind = part.Kind
		}
		if part.Kind != d.Kind {
			part.Name = part.String()
		}
		names = append(names, part.Name)
	}
	if d.Name = strings.Join(names, ","); d.Name == "" {
		return d, "", errNameless(header)
	}
	return d, options, nil
}

func (c *connection) oneDestination(text string) (segment.Destination, error) {
	text = strings.TrimSpace(text)
	switch {
	case strings.HasPrefix(text, "/temp-queue/"):
		return c.temporary(text, segment.TempQueue)
	case strings.HasPrefix(text, "/temp-topic/"):
		return c.temporary(text, segment.TempTopic)
	}
	d := segment.ParseDestination(text, segment.Queue)
	for kind := segment.Queue; kind <= segment.TempTopic; kind++ {
		if name, ok := strings.CutPrefix(text, prefixes[kind]); ok {
			d = segment.Destination{Kind: kind, Name: strings.TrimSpace(name)}
			break
		}
	}
	if d.Name == "" {
		return d, errNameless(text)
	}
	return d, nil
}

func errNameless(text string) error {
	return fmt.Errorf("destination %q has no name; write /queue/NAME or /topic/NAME", clip(text))
}

// temporary creates a temporary destination at its first mention.
func (c *connection) temporary(name string, kind segment.Kind) (segment.Destination, error) {
	d, isNew, err := c.temporaries.find(name, kind, c.session.ID())
	if isNew {
		c.session.Create(d, creating{d})
	}
	return d, err
}

// isAddress reports whether a reply-to header is a destination, rather than text to be passed on.
func isAddress(text string) bool {
	kind, name, _ := strings.Cut(strings.TrimPrefix(text, "/"), "/")
	switch kind {
	case "queue", "topic", "temp-queue", "temp-topic", "remote-temp-queue", "remote-temp-topic":
		return text[0] == '/' && name != ""
	}
	return false
}
