package shard

import (
	"cmp"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/segment"
)

// attemptCrossing is attempt for a message from another broker.
func (it *intake) attemptCrossing(c call, send *link.Send) *obstacle {
	m, place := send.Message, send.Crossing.Place
	// With the user in it, nobody can have another's messages taken for repeats.
	way := []string{c.conn.User, m.Destination.String(), send.Crossing.Way}
	if place != nil && place.Subscription != "" {
		way = append(way, place.ClientID, place.Subscription)
	}
	crossing := ledger.Crossing{ID: m.ID, Way: strings.Join(way, "\x00")}
	mayRepeat := m.Persistent || m.Destination.Kind == segment.Queue || place != nil
	if mayRepeat && (it.ledger.HasCrossed(crossing) || it.hasCrossedAsJob(m, crossing.Way)) {
		if m.Trace.Sampled() {
			it.traceDrop(m, "the other broker has sent it before")
		}
		it.ledger.WaitForAll(c.conn.caller) // the original may not have committed
		it.calls.finish(c, nil)
		return nil
	}
	if err := it.planCrossing(c.conn, m, send.Crossing); err != nil {
		it.calls.finish(c, err)
		return nil
	}
	if blocked := cmp.Or(it.router.obstacleToPlan(), it.router.obstacleToPace()); blocked != nil {
		return blocked
	}
	if it.enact(c.conn, send, false); mayRepeat {
		it.ledger.NoteCrossed(crossing)
	}
	it.calls.finish(c, nil)
	return nil
}

// hasCrossedAsJob recognises a job that a migration has brought, and that has then fired at ActiveMQ too.
// Only a job that fires once keeps its producer there.
func (it *intake) hasCrossedAsJob(m *segment.Message, way string) bool {
	job, fired := m.Properties.Get(jobIDProperty)
	return fired && strings.HasPrefix(job.Text, m.ID.Producer+":") &&
		it.ledger.HasCrossed(ledger.Crossing{ID: link.IDOfMovedJob(job.Text, m.Timestamp), Way: way})
}

func (it *intake) planCrossing(conn *connection, m *segment.Message, crossing *link.Crossing) *link.Error {
	place := crossing.Place
	if place == nil {
		err := it.planSend(conn, m, false)
		for i := range it.router.plan.messages {
			it.router.plan.messages[i].deliveries = crossing.Deliveries
		}
		return err
	}
	line := operate.Line{Message: &operate.Message{Deliveries: crossing.Deliveries, Repeats: place.Repeats}}
	if place.Due != 0 {
		line.Message.Due = time.UnixMilli(place.Due)
	} else if place.Subscription != "" {
		line.Subscription = &operate.Subscription{ClientID: place.ClientID, Name: place.Subscription}
	}
	h, err := it.importer.holderFor(&operation{Access: it.accessOf(conn)}, m, line)
	if err == nil {
		it.router.planInstead(m, func() { it.importer.keep(h, m, line.Message) }, h)
	}
	return err
}
