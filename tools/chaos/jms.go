//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
)

const (
	jmsBatch  = 20 // messages that a transaction consumes at most
	dawdleFor = 5  // intervals
)

// castJMS adds the stock ActiveMQ client, with its failover transport:
//
//	a producer ─▶ resent ─▶ a STOMP consumer, which would not hide a message stored twice
//	a producer ─▶ plain ─▶ a fickle consumer
//	a transacted producer ─▶ in ─▶ 2 transacted forwarders ─▶ branches
//	branches ─▶ an XA forwarder ─▶ the topic out ─▶ a durable subscriber
//	a producer ─▶ groups ─▶ a consumer, and a fickle one
//	a producer ─▶ scheduled ─▶ a consumer
func castJMS(ctx context.Context, l *load) error {
	j, err := startJVM(ctx, filepath.Join(l.dir, l.name+"-jms"))
	if err != nil {
		return err
	}
	l.running.Go(func() { <-l.life.Done(); j.Kill() })

	resent := l.queue("jms.resent", audit.Holder{Ordered: true})
	plain := l.queue("jms.plain", audit.Holder{Ordered: true})
	in := l.queue("jms.in", audit.Holder{Transacted: true})
	branches := l.queue("jms.branches", audit.Holder{Transacted: true})
	out := l.subscription("jms.out", "plain", audit.Holder{Ordered: true})
	groups := l.queue("jms.groups", audit.Holder{Grouped: true})
	scheduled := l.queue("jms.scheduled", audit.Holder{Delay: 1500 * time.Millisecond})
	l.add(j.player(jmsStyle{}),
		role{to: each(resent)},
		role{to: each(plain)},
		role{to: each(in, in)},
		role{from: in, to: each(branches)},
		role{from: in, to: each(branches)},
		role{from: out, durable: true},
		role{to: each(groups)},
		role{from: groups, idle: true}, // either may get all the groups for a while
		role{to: each(scheduled)},
		role{from: scheduled})
	l.add(j.player(jmsStyle{xa: true}), role{from: branches, to: each(out)})
	l.add(j.player(jmsStyle{fickle: true}), role{from: plain}, role{from: groups, idle: true})
	l.add(playSTOMP, role{from: resent})
	return nil
}

type jmsStyle struct {
	xa bool
	// fickle often lets messages gather in its prefetch and then closes, and tolerates one redelivery only.
	fickle bool
}

// jmsVisit is one JMS connection of a client, which outlives its sockets.
type jmsVisit struct {
	*client
	*jmsSession
	jmsStyle
}

func (j jvm) player(style jmsStyle) player {
	return func(ctx context.Context, c *client, instances cluster) error {
		session, err := j.open(ctx)
		if err != nil {
			return err
		}
		defer session.close()
		v := jmsVisit{c, session, style}
		mode, step := v.manner()
		if err := v.do("connect", v.url(instances), mode); err != nil {
			return err
		}
		if err := v.subscribe(); err != nil {
			return err
		}
		c.ready()
		for round := 1; err == nil; round++ {
			if err = errors.Join(step(), pause.For(ctx, v.interval())); err == nil && v.fickle && round%(4*dawdleFor) == 0 {
				err = errors.Join(pause.For(ctx, dawdleFor*v.interval()), v.subscribe())
			}
		}
		return err
	}
}

// manner returns the kind of session that the role needs, and one step of its work.
func (v jmsVisit) manner() (mode string, step func() error) {
	switch {
	case v.xa:
		return "xa", v.coordinate
	case v.transacted():
		return "transacted", v.transact
	case v.from == nil:
		return "plain", v.produce
	}
	return "plain", v.consume
}

func (v jmsVisit) url(instances cluster) string {
	var addrs []string
	for _, in := range instances {
		addrs = append(addrs, "tcp://"+in.OpenWire)
	}
	options := url.Values{
		"randomize": {"false"}, "maxReconnectDelay": {"200"},
		"jms.prefetchPolicy.all": {fmt.Sprint(prefetch)}, "jms.watchTopicAdvisories": {"false"},
		"jms.redeliveryPolicy.initialRedeliveryDelay": {"10"}, "jms.redeliveryPolicy.redeliveryDelay": {"10"},
	}
	if patience := v.patience(); patience > 0 {
		options.Set("nested.wireFormat.maxInactivityDuration", fmt.Sprint(patience.Milliseconds()))
	}
	if v.fickle {
		options.Set("jms.redeliveryPolicy.maximumRedeliveries", "1")
	}
	if v.durable {
		options.Set("jms.clientID", v.from.Name)
	}
	return "failover:(" + strings.Join(addrs, ",") + ")?" + options.Encode()
}

// subscribe closes the consumer, if there is one, and makes another.
func (v jmsVisit) subscribe() error {
	switch {
	case v.from == nil:
		return nil
	case v.from.Ordered && !v.durable:
		return v.do("subscribe", v.from.Destination+"?consumer.exclusive=true")
	}
	return v.do("subscribe", v.from.Destination)
}

// receive takes what there is, up to a batch, and waits a moment for the first message.
func (v jmsVisit) receive() (held []audit.Copy, err error) {
	for wait := "200"; v.from != nil && len(held) < jmsBatch; wait = "0" {
		message, err := v.call("receive", wait)
		if err != nil || len(message) == 0 {
			return held, err
		}
		held = append(held, v.see([]byte(strings.Join(message[1:], "")), message[0] == "true"))
	}
	return held, nil
}

func (v jmsVisit) send(w *audit.Work) error {
	for i, s := range w.Sends {
		if err := v.do("send", s.Destination, string(bodyOf(s)), s.Group, fmt.Sprint(v.to[i].Delay.Milliseconds())); err != nil {
			return err
		}
	}
	return nil
}

func (v jmsVisit) produce() error {
	w := v.begin(nil)
	if w == nil {
		return nil
	}
	if err := v.send(w); err != nil {
		return err
	}
	v.settle(w, audit.Confirmed)
	return nil
}

func (v jmsVisit) consume() error {
	held, err := v.receive()
	if err != nil || len(held) == 0 {
		return err
	}
	return v.do("acknowledge")
}

// transact keeps its connection after a rollback, as a listener container does.
func (v jmsVisit) transact() error {
	held, err := v.receive()
	if err != nil {
		return err
	}
	w := v.begin(held)
	if w == nil {
		return nil
	}
	if err := v.send(w); err != nil {
		return err
	}
	if w.Outcome == audit.Aborted {
		return v.do("rollback")
	}
	err = v.do("commit")
	switch thrown, _ := errors.AsType[*exception](err); {
	case err == nil:
		v.settle(w, audit.Confirmed)
	case thrown == nil || thrown.class != "TransactionRolledBackException":
		return err
	case !strings.Contains(thrown.message, "in doubt"): // the client's word for a commit that got no answer
		v.settle(w, audit.Refused)
	}
	return nil
}
