package openwire

import (
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

// The types of ref.
const (
	codeQueue        = 100 // followed by topic, temporary queue and temporary topic, as in segment.Kind
	codeTempTopic    = 103
	codeLocalTx      = 111
	codeXID          = 112
	codeConnectionID = 120
	codeSessionID    = 121
	codeConsumerID   = 122
	codeProducerID   = 123
	codeBrokerID     = 124
)

// ref is a destination or an id: any of the small objects by which commands
// refer to things. The zero value is null.
type ref struct {
	kind byte
	// text is a destination's name, an XID as "format:global:branch" with the
	// last two in hexadecimal, or else the id of the connection or broker.
	text           string
	session, value int64
}

func (c *coder) ref(r *ref) {
	switch r.kind = c.begin(r.kind); r.kind {
	case 0:
	case codeQueue, codeQueue + 1, codeQueue + 2, codeTempTopic, codeConnectionID, codeBrokerID:
		c.str(&r.text)
	case codeSessionID:
		c.str(&r.text)
		c.long(&r.session)
	case codeConsumerID:
		c.str(&r.text)
		c.long(&r.session)
		c.long(&r.value)
	case codeProducerID:
		c.str(&r.text)
		c.long(&r.value)
		c.long(&r.session)
	case codeLocalTx:
		c.long(&r.value)
		c.transactionOwner(r)
	case codeXID:
		c.xid(&r.text)
	default:
		c.fail(fmt.Errorf("an object of type %d stands where a destination or an id belongs", r.kind))
	}
	if c.reading && r.kind > codeTempTopic && len(r.text) > session.MaxNameLength {
		c.fail(fmt.Errorf("over the limit of %d bytes in an id", session.MaxNameLength))
	}
}

func (c *coder) transactionOwner(r *ref) {
	if c.depth++; c.depth > maxNesting {
		c.fail(errTooDeep)
	}
	owner := ref{kind: codeConnectionID, text: r.text}
	c.cached(&owner)
	r.text = owner.text
	c.depth--
}

func (c *coder) xid(text *string) {
	var formatID int32
	var global, branch []byte
	if parts := strings.Split(*text, ":"); len(parts) == 3 {
		// The text was made below, so it parses.
		n, _ := strconv.ParseInt(parts[0], 10, 32)
		formatID = int32(n)
		global, _ = hex.DecodeString(parts[1])
		branch, _ = hex.DecodeString(parts[2])
	}
	c.i32(&formatID)
	for _, part := range []*[]byte{&global, &branch} {
		if !c.reading && len(*part) == 0 { // clients cannot cope with null here
			c.flag(true)
			c.skipI32()
		} else {
			c.bytes(part)
		}
	}
	*text = fmt.Sprintf("%d:%.*x:%.*x", formatID, session.MaxNameLength, global, session.MaxNameLength, branch)
}

// cache holds the refs that one direction of a connection has sent before, in slots that the writer picks.
type cache struct {
	slots []ref // for reading
	bytes int
	slot  map[ref]uint16 // for writing
}

const (
	noSlot        = math.MaxUint16
	maxCacheBytes = 1 << 20
)

func (c *coder) cached(r *ref) {
	switch {
	case c.cacheSize == 0:
		c.ref(r)
	case c.reading:
		c.readCached(r)
	default:
		slot, known := c.cache.place(*r, c.cacheSize)
		c.flag(!known)
		if c.number(2, uint64(slot)); !known {
			c.ref(r)
		}
	}
}

// place returns the slot that a ref is in, or is to be put in.
func (k *cache) place(r ref, size int) (slot uint16, known bool) {
	if r.kind == 0 || len(r.text) > maxCacheBytes/size {
		return noSlot, false
	}
	if slot, known = k.slot[r]; known {
		return slot, true
	}
	if k.slot == nil || len(k.slot) >= size {
		k.slot = map[ref]uint16{}
	}
	slot = uint16(len(k.slot))
	r.text = strings.Clone(r.text) // it may be part of a message's headers, which should not be kept
	k.slot[r] = slot
	return slot, false
}

func (c *coder) readCached(r *ref) {
	k := &c.cache
	isNew, slot := c.flag(false), int(c.read(2))
	if isNew {
		c.ref(r)
	}
	switch {
	case isNew && slot == noSlot:
	case slot >= c.cacheSize || !isNew && slot >= len(k.slots):
		c.fail(fmt.Errorf("the cache has no slot %d", slot))
	case !isNew:
		*r = k.slots[slot]
	default:
		k.slots = append(k.slots, make([]ref, max(0, slot+1-len(k.slots)))...)
		k.bytes += len(r.text) - len(k.slots[slot].text)
		if k.slots[slot] = *r; k.bytes > maxCacheBytes {
			c.fail(fmt.Errorf("over the limit of %d bytes of names in the cache", maxCacheBytes))
		}
	}
}

func destinationRef(d segment.Destination) ref {
	if d.Kind < segment.Queue || d.Kind > segment.TempTopic {
		return ref{}
	}
	return ref{kind: codeQueue + byte(d.Kind-segment.Queue), text: d.Name}
}

// destination is zero for a ref of another type.
func (r ref) destination() segment.Destination {
	if r.kind < codeQueue || r.kind > codeTempTopic {
		return segment.Destination{}
	}
	return segment.Destination{Kind: segment.Queue + segment.Kind(r.kind-codeQueue), Name: r.text}
}

// unnumbered, as the value of an id, says that its text is all of it.
const unnumbered = math.MinInt64

// numberedID returns a consumer's or producer's id as "connection:session:value".
func (r ref) numberedID() string {
	if r.value == unnumbered {
		return r.text
	}
	return r.text + ":" + strconv.FormatInt(r.session, 10) + ":" + strconv.FormatInt(r.value, 10)
}

// parseNumberedID undoes numberedID, for any text.
func parseNumberedID(kind byte, id string) ref {
	rest, value, valueOK := cutNumber(id)
	connection, inSession, sessionOK := cutNumber(rest)
	if !valueOK || !sessionOK || value == unnumbered {
		return ref{kind: kind, text: id, value: unnumbered}
	}
	return ref{kind: kind, text: connection, session: inSession, value: value}
}

// cutNumber takes a colon and a number off the end, if writing them again gives the same text.
func cutNumber(s string) (rest string, n int64, ok bool) {
	colon := strings.LastIndexByte(s, ':')
	n, err := strconv.ParseInt(s[colon+1:], 10, 64)
	var again [20]byte
	if colon < 1 || err != nil || string(strconv.AppendInt(again[:0], n, 10)) != s[colon+1:] {
		return "", 0, false
	}
	return s[:colon], n, true
}
