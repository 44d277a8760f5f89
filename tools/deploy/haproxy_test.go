package deploy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/internal/stompclient"
	"github.com/weirmq/weirmq/tools/internal/port"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

func (l lab) testHAProxy(t *testing.T) {
	rig.Require(t, rig.Find("haproxy", "apt-get install haproxy"))
	store := l.newStore(t)
	instances := []*rig.Broker{l.start(t, store), l.start(t, store), l.start(t, store)}
	front := startHAProxy(t, instances)

	var conns []*stompclient.Conn
	var bodies []string
	// An instance that is late with a health check gets no clients until it has passed another.
	must(t, front.Await(t.Context(), func(ctx context.Context) bool {
		if conn, err := logIn(t, front.STOMP); err == nil {
			conns, bodies = append(conns, conn), append(bodies, fmt.Sprint("message ", len(bodies)))
			send(t, conn, bodies[len(bodies)-1])
		}
		return len(conns) >= 2*len(instances) && allHaveClients(ctx, t, instances)
	}))
	wantGreeting(t, front, front.OpenWire, "", "ActiveMQ", 13)
	wantGreeting(t, front, front.AMQP, codec.SASLHeader, codec.SASLHeader, 8)
	wantGreeting(t, front, front.MQTT, "\x10\x1a\x00\x04MQTT\x04\xc2\x00\x00\x00\x01c\x00\x03app\x00\x06secret", "\x20\x02\x00\x00", 4)

	// The first instance owns the shard. Its share of the clients ends with it, and the others carry on.
	instances[0].Kill()
	survivors := 0
	for i, conn := range conns {
		if conn.Call(nil, "BEGIN", "transaction:probe") == nil {
			survivors++
			bodies = append(bodies, fmt.Sprint("after the kill ", i))
			send(t, conn, bodies[len(bodies)-1])
		}
	}
	if survivors == 0 || survivors == len(conns) {
		t.Fatalf("%d of %d connections outlived one instance, so they were not spread, or not kept", survivors, len(conns))
	}
	must(t, front.Await(t.Context(), front.Ready))
	var consumer *stompclient.Conn
	awaitAdmission(t, front, func() (err error) {
		consumer, err = logIn(t, front.STOMP)
		return err
	})
	wantMessages(t, consumer, bodies...)
}

func allHaveClients(ctx context.Context, t *testing.T, instances []*rig.Broker) bool {
	return !slices.ContainsFunc(instances, func(b *rig.Broker) bool {
		withLogin := rig.Broker{HTTP: "app:secret@" + b.HTTP}
		sessions, err := withLogin.Metric(ctx, "weirmq_instance_sessions")
		must(t, err)
		return sessions == 0
	})
}

// awaitAdmission calls until HAProxy stops hanging up, as it does while no instance has passed its latest health checks.
func awaitAdmission(t *testing.T, front *rig.Broker, call func() error) {
	t.Helper()
	var last error
	if err := front.Await(t.Context(), func(context.Context) bool { last = call(); return last == nil }); err != nil {
		t.Fatal(errors.Join(last, err))
	}
}

// startHAProxy runs haproxy.cfg as it is, with a loopback address in each of its variables.
func startHAProxy(t *testing.T, instances []*rig.Broker) *rig.Broker {
	t.Helper()
	var front rig.Broker
	var nameserver string
	must(t, port.Reserve(&front.STOMP, &front.OpenWire, &front.AMQP, &front.MQTT, &front.HTTP, &nameserver))
	env := []string{"NAMESERVER=" + nameserver}
	for i, b := range append([]*rig.Broker{&front}, instances...) {
		suffix := strings.TrimSuffix(fmt.Sprint("_", i), "_0")
		env = append(env, "STOMP"+suffix+"="+b.STOMP, "OPENWIRE"+suffix+"="+b.OpenWire, "HTTP"+suffix+"="+b.HTTP,
			"AMQP"+suffix+"="+b.AMQP, "MQTT"+suffix+"="+b.MQTT)
	}
	config, err := filepath.Abs("haproxy.cfg")
	must(t, err)
	front.Process, err = rig.Start(t.TempDir(), env, "haproxy", "-db", "-f", config)
	must(t, err)
	t.Cleanup(front.Kill)
	must(t, front.Await(t.Context(), front.Ready))
	return &front
}

// wantGreeting says a protocol's opening, and checks how the first bytes of the answer end.
func wantGreeting(t *testing.T, front *rig.Broker, addr, opening, want string, size int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	greeting := make([]byte, size)
	awaitAdmission(t, front, func() error {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { socket.Close() })
		_, writeErr := io.WriteString(socket, opening)
		_, readErr := io.ReadFull(socket, greeting)
		return errors.Join(writeErr, readErr)
	})
	if !bytes.HasSuffix(greeting, []byte(want)) {
		t.Errorf("got the greeting %q, want %q", greeting, want)
	}
}
