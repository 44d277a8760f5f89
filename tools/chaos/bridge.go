//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/weirmq/weirmq/internal/stompclient"
	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

// Only what the bridge's own clients use crosses, so that the others are audited as ever.
const bridgeConfig = `<broker brokerName="chaos" schedulerSupport="true"><networkConnectors>
  <networkConnector duplex="true" uri="static:(tcp://%s)?initialReconnectDelay=100&amp;maxReconnectDelay=1000">
    <dynamicallyIncludedDestinations><queue physicalName="*.bridged.>"/><topic physicalName="*.bridged.>"/></dynamicallyIncludedDestinations>
  </networkConnector>
</networkConnectors></broker>`

// farBroker is an ActiveMQ that the cluster has a bridge to. It suffers no faults.
type farBroker struct{ *rig.Broker }

// startFarBroker also returns the instances' flags. The broker must be killed unless there is an error.
func (l lab) startFarBroker(ctx context.Context) (far farBroker, flags []string, err error) {
	dir, config := filepath.Join(l.dir, "activemq"), filepath.Join(l.dir, "bridge.xml")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return far, nil, err
	}
	if far.Broker, err = rig.NewActiveMQ(dir, ""); err != nil {
		return far, nil, err
	}
	if err := os.WriteFile(config, fmt.Appendf(nil, bridgeConfig, far.OpenWire), 0o644); err != nil {
		return far, nil, err
	}
	return far, []string{"--config", config}, far.Start(ctx)
}

// cast adds these clients, of which those in brackets are ActiveMQ's:
//
//	[a producer] ─▶ inward ─▶ a transacted forwarder ─▶ outward ─▶ [an exclusive consumer]
//	[a producer] ─▶ the topic in ─▶ a durable subscriber
//	a producer ─▶ the topic out ─▶ [a durable subscriber]
//
// The forwarder shows that what comes over the bridge is kept once. ActiveMQ may reorder a queue when a bridge breaks.
func (far farBroker) cast(ctx context.Context, l *load) error {
	inward := l.queue("bridged.inward", audit.Holder{Transacted: true})
	outward := l.queue("bridged.outward", audit.Holder{Ordered: true})
	in := l.subscription("bridged.in", "near", audit.Holder{Ordered: true})
	out := l.subscription("bridged.out", "far", audit.Holder{Ordered: true})
	l.add(playSTOMP, role{from: inward, to: each(outward)}, role{to: each(out)}, role{from: in, durable: true})
	near := l.clients[len(l.clients)-1]
	l.add(far.play, role{to: each(inward)}, role{from: outward}, role{to: each(in)}, role{from: out, durable: true})
	if err := awaitDemand(ctx, near, l.instances[0].STOMP, far.STOMP); err != nil {
		return err
	}
	return awaitDemand(ctx, l.clients[len(l.clients)-1], far.STOMP, l.instances[0].STOMP)
}

func (far farBroker) play(ctx context.Context, c *client, _ cluster) error {
	return playSTOMP(ctx, c, cluster{{Broker: far.Broker}})
}

// awaitDemand makes a client's durable subscription at its own broker, and waits until the other broker has heard of it.
// News of consumers crosses in order, so that is when a later consumer gets a message from there.
func awaitDemand(ctx context.Context, subscriber *client, own, other string) error {
	if err := subscriber.register(ctx); err != nil {
		return err
	}
	from, err := stompclient.Dial(ctx, other)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := stompclient.Dial(ctx, own)
	if err != nil {
		return err
	}
	defer to.Close()
	probe, deadline := "destination:/queue/"+subscriber.from.Name+".probe", time.Now().Add(stuckAfter)
	to.Write("SUBSCRIBE", "id:0", probe)
	err = errors.Join(from.SetDeadline(deadline), to.SetDeadline(deadline), from.Call(nil, "SEND", probe, "persistent:false"))
	if err == nil {
		_, err = to.Read()
	}
	if err != nil {
		return fmt.Errorf("the bridge has not heard of %v: %w", subscriber, err)
	}
	return nil
}
