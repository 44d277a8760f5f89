package shard

import (
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// connection is a client of any instance.
type connection struct {
	*link.Connect
	instance  *instance
	caller    *ledger.Caller
	consumers map[uint64]*consumer
	producers map[string]*link.Announce
	temporary map[string]*destination // by kind and name
	since     time.Time               // zero if an instance of an older release has brought it from the last owner
	closed    bool
	actor     string // as the history names it, once it has

	unflushed int         // bytes of deliveries that the client has not been sent
	delivered int64       // bytes in all
	narrow    bool        // its window is narrowWindow
	throttled []*consumer // that wait for unflushed to fall

	sending    *sending // nil until it sends
	deliveries meter

	held    map[uint64]*heldProducer
	leaving *call // a Disconnect that waits for the held sends
}

func newConnection(in *instance, connect *link.Connect) *connection {
	return &connection{Connect: connect, instance: in, caller: in.books.NewCaller(),
		consumers: map[uint64]*consumer{}, producers: map[string]*link.Announce{}, temporary: map[string]*destination{}}
}

// sent reports whether a message came from this connection.
func (conn *connection) sent(m *segment.Message) bool {
	rest, ok := strings.CutPrefix(m.ID.Producer, conn.ID)
	return ok && strings.HasPrefix(rest, ":")
}

func (conn *connection) tellEvicted(reason *link.Error) {
	conn.instance.events.Evictions = append(conn.instance.events.Evictions, link.Eviction{Conn: conn.Conn, Err: reason})
}
