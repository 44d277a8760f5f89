//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
	"github.com/weirmq/weirmq/tools/internal/mqttclient"
)

// castMQTT adds clients with lasting sessions:
//
//	a QoS 1 publisher and a STOMP producer ─▶ the topic once ─▶ subscribers: QoS 1, and STOMP
//	2 QoS 2 publishers ─▶ the topic exactly ─▶ subscribers: QoS 2, a late one, and STOMP
//
// At QoS 2 both sides take up their exchanges on the next connection, and no repeat is excused.
func castMQTT(_ context.Context, l *load) error {
	ordered := audit.Holder{Ordered: true}
	once, exactly := l.subscription("mqtt.once", "device", ordered), l.subscription("mqtt.exactly", "device", ordered)
	for qos, roles := range [][]role{
		1: {{to: each(once)}, {from: once, durable: true}},
		2: {{to: each(exactly)}, {to: each(exactly)}, {from: exactly, durable: true},
			{from: l.subscription("mqtt.exactly", "late", ordered), durable: true, late: true}},
	} {
		for _, r := range roles {
			l.add((&device{qos: uint8(qos), received: map[uint16]bool{}}).play, r)
		}
	}
	l.add(playSTOMP,
		role{to: each(once)},
		role{from: l.subscription("mqtt.once", "stomp", ordered), durable: true},
		role{from: l.subscription("mqtt.exactly", "stomp", ordered), durable: true})
	return nil
}

// device is an MQTT client's side of its session.
type device struct {
	*client
	conn *mqttclient.Conn

	qos        uint8
	subscribed bool
	open       []*exchange     // of its publishes, oldest first
	received   map[uint16]bool // QoS 2 deliveries that have not been released
}

type exchange struct {
	work     *audit.Work
	id       uint16
	sent     time.Time
	received bool
}

func mqttTopic(destination string) string {
	return strings.ReplaceAll(strings.TrimPrefix(destination, "/topic/"), ".", "/")
}

func (d *device) play(ctx context.Context, c *client, instances cluster) error {
	dialling, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	conn, err := mqttclient.Dial(dialling, instances[0].MQTT, mqttclient.Login{ClientID: fmt.Sprint(c.load.name, "-", c.number), Lasting: true})
	if err != nil {
		return err
	}
	d.client, d.conn = c, conn
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if d.from != nil && !d.subscribed { // only once, so that a forgotten session shows as lost messages
		if err := conn.Subscribe(mqttTopic(d.from.Destination), d.qos, d.receive); err != nil {
			return err
		}
		d.subscribed = true
	}
	if d.qos == 1 {
		d.open = nil // they stay in doubt, since a repeat would be a second message
	}
	for _, e := range d.open {
		d.send(e, true)
	}
	d.ready()
	return d.work()
}

func (d *device) work() error {
	for due := time.Now(); ; {
		if now := time.Now(); !now.Before(due) {
			due = now.Add(d.interval())
			if err := errors.Join(d.act(), d.conn.SetReadDeadline(due)); err != nil {
				return err
			}
		}
		if p, err := d.conn.Read(); err == nil {
			d.receive(p)
		} else if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}

func (d *device) act() error {
	if patience := d.patience(); patience > 0 && len(d.open) > 0 && time.Since(d.open[0].sent) > patience {
		return fmt.Errorf("no answer within %v", patience)
	}
	if len(d.open) >= window {
		return nil
	}
	if w := d.begin(nil); w != nil {
		e := &exchange{work: w, id: 1} // the lowest that is free, so that each is soon used again
		for d.find(e.id) >= 0 {
			e.id++
		}
		d.open = append(d.open, e)
		d.send(e, false)
	}
	return nil
}

func (d *device) find(id uint16) int {
	return slices.IndexFunc(d.open, func(e *exchange) bool { return e.id == id })
}

func (d *device) send(e *exchange, again bool) {
	if e.sent = time.Now(); e.received {
		d.conn.Answer(mqttclient.Pubrel, e.id)
		return
	}
	s := e.work.Sends[0]
	d.conn.Publish(mqttclient.Packet{Topic: []byte(mqttTopic(s.Destination)), ID: e.id, QoS: d.qos, Dup: again, Payload: bodyOf(s)})
}

func (d *device) receive(p mqttclient.Packet) {
	switch at := d.find(p.ID); {
	case p.Type == mqttclient.Publish && p.QoS == 1:
		d.see(p.Payload, p.Dup)
		d.conn.Answer(mqttclient.Puback, p.ID)
	case p.Type == mqttclient.Publish:
		if !d.received[p.ID] {
			d.see(p.Payload, false)
		}
		d.received[p.ID] = true
		d.conn.Answer(mqttclient.Pubrec, p.ID)
	case p.Type == mqttclient.Pubrel:
		delete(d.received, p.ID)
		d.conn.Answer(mqttclient.Pubcomp, p.ID)
	case at < 0:
	case p.Type == mqttclient.Pubrec:
		d.settle(d.open[at].work, audit.Confirmed)
		d.open[at].received = true
		d.send(d.open[at], false)
	case p.Type == mqttclient.Puback:
		d.settle(d.open[at].work, audit.Confirmed)
		fallthrough
	default:
		d.open = slices.Delete(d.open, at, at+1)
	}
}
