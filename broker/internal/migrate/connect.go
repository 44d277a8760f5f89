package migrate

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/network"
	"github.com/weirmq/weirmq/broker/internal/openwire"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/segment"
)

// Broker is how to reach a broker's OpenWire port.
type Broker struct {
	// URL is tcp://HOST:PORT or ssl://HOST:PORT.
	URL            string
	User, Password string
	// TLS is for ssl://. Nil trusts what the system does.
	TLS *tls.Config
}

const (
	// ownClientID is taken at both brokers, so that one migration runs at a time.
	ownClientID = "weirmq-migrate"
	namePrefix  = "ID:" + ownClientID + "-"

	// A migration that was killed is gone at once, or when the broker misses its heart-beats.
	lingering, lingeringPause = 45 * time.Second, 100 * time.Millisecond
)

var errAnother = errors.New("another migration is running")

func newName() string { return namePrefix + rand.Text()[:10] }

// A failure names its broker, since both speak the same protocol.
func (m *Migration) atActiveMQ(err error) error { return at("ActiveMQ", m.ActiveMQ, err) }
func (m *Migration) atWeirMQ(err error) error   { return at("WeirMQ", m.WeirMQ, err) }

func at(product string, b Broker, err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%s at %s: %w", product, b.URL, err)
}

func (m *Migration) connectBoth(ctx context.Context) (err error) {
	for product, b := range map[string]Broker{"ActiveMQ": m.ActiveMQ, "WeirMQ": m.WeirMQ} {
		if _, ok := config.ParseBridgeAddress(b.URL); !ok { // and it may hold a password, so it is not quoted
			return fmt.Errorf("the address of %s must be tcp://HOST:PORT or ssl://HOST:PORT; of a failover pair, name the active broker", product)
		}
	}
	if m.activeMQ, err = m.lock(ctx, m.ActiveMQ); err != nil {
		return m.atActiveMQ(err)
	}
	if m.activeMQ.IsWeirMQ {
		return m.atActiveMQ(errors.New("that is a WeirMQ; ActiveMQ's address comes first, with --back too"))
	}
	if m.weirMQ, err = m.lock(ctx, m.WeirMQ); err == nil && !m.weirMQ.Migrates {
		err = errors.New("that is no WeirMQ, or a release that cannot migrate")
	}
	return m.atWeirMQ(err)
}

func (m *Migration) lock(ctx context.Context, b Broker) (r *openwire.Remote, err error) {
	gone := outwait(ctx, func() bool {
		r, err = m.connect(ctx, b, ownClientID)
		return !openwire.IsClientIDInUse(err)
	})
	return r, cmp.Or(gone, err)
}

// outwait waits for what may be left of an earlier migration to go.
func outwait(ctx context.Context, gone func() bool) error {
	for giveUp := time.Now().Add(lingering); !gone(); {
		if time.Now().After(giveUp) {
			return errAnother
		}
		if err := pause.For(ctx, lingeringPause); err != nil {
			return err
		}
	}
	return nil
}

// connect makes up a client id if none is given.
func (m *Migration) connect(ctx context.Context, b Broker, clientID string) (*openwire.Remote, error) {
	address, _ := config.ParseBridgeAddress(b.URL) // it has been checked
	socket, err := network.Dial(ctx, address, func() (*tls.Config, error) { return b.TLS, nil })
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, errors.New("nothing listens there")
	} else if err != nil {
		return nil, err
	}
	id := fmt.Sprintf("%s-%d", m.name, m.connections.Add(1))
	return openwire.Connect(ctx, socket, openwire.Login{ConnectionID: id, ClientID: cmp.Or(clientID, id), User: b.User, Password: b.Password})
}

func begin(weirMQ *openwire.Remote) error {
	_, err := weirMQ.Await(weirMQ.Run(openwire.Errand{Begin: true}), nil)
	return err
}

func (m *Migration) needRights(d segment.Destination, rights ...auth.Right) error {
	_, err := m.weirMQ.Await(m.weirMQ.Run(openwire.Errand{Destination: d, Rights: rights}), nil)
	return m.atWeirMQ(err)
}

func (m *Migration) ask(q operate.Request, into any) error {
	e, err := m.weirMQ.Await(m.weirMQ.Run(openwire.Errand{Operation: &q}), nil)
	if err == nil {
		err = json.Unmarshal(e.Answer, into)
	}
	return m.atWeirMQ(err)
}

// list reads all pages of one of WeirMQ's listings.
func list[T any](m *Migration, q operate.Request) (all []T, err error) {
	for q.Limit = openwire.ErrandPage; ; q.Offset = len(all) {
		var page operate.Page[T]
		err = m.ask(q, &page)
		if all = append(all, page.Items...); err != nil || len(page.Items) == 0 || len(all) >= page.Total {
			return all, err
		}
	}
}

// holding is what WeirMQ lists of a queue.
type holding struct {
	Destination                  segment.Destination
	Waiting, InFlight, Consumers int
}

// totals is what WeirMQ says of itself.
type totals struct {
	Scheduled int
	MQTT      struct{ Retained int }
}

// pipeline makes many requests of one broker without waiting for each, and tells of every answer.
type pipeline struct {
	remote  *openwire.Remote
	waiting map[openwire.Request]func(refusal error)
}

const pipelineDepth = 1000

func newPipeline(r *openwire.Remote) *pipeline {
	return &pipeline{r, map[openwire.Request]func(error){}}
}

func (p *pipeline) add(q openwire.Request, answered func(refusal error)) error {
	p.waiting[q] = answered
	return p.waitUntil(pipelineDepth)
}

// waitUntil returns when no more than so many requests are unanswered, or the connection has ended.
func (p *pipeline) waitUntil(unanswered int) error {
	for len(p.waiting) > unanswered {
		e, err := p.remote.Next()
		if err != nil {
			return err
		}
		if answered := p.waiting[e.To]; answered != nil {
			delete(p.waiting, e.To)
			answered(e.Refusal)
		}
	}
	return nil
}
