package interop

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/weirmq/weirmq/internal/stompclient"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

// bridges has a second WeirMQ dial ActiveMQ, which needs no change for that.
func (p *pair) bridges(t *testing.T) {
	const count = 1500
	dir := t.TempDir()
	near := required[*rig.Broker](t)(rig.NewWeirMQ(p.binary, dir, rig.Options{Store: rig.Store{URL: "file://" + filepath.Join(dir, "data")},
		Policy: fmt.Sprintf(`<networkConnectors><networkConnector uri="static:(tcp://%s)?initialReconnectDelay=100" duplex="true"/></networkConnectors>`, p.old.OpenWire)}))
	keep(t, near)

	fill(t, near, "/queue/outward", count)
	far := stomp(t, p.old)
	far.Write("SUBSCRIBE", "id:1", "destination:/queue/outward")
	expectInOrder(t, far, count)

	// What WeirMQ has stored and not confirmed when it is killed comes again, and is recognised.
	fill(t, p.old, "/queue/inward", count)
	first := stomp(t, near)
	first.Write("SUBSCRIBE", "id:1", "destination:/queue/inward", "ack:client")
	expectInOrder(t, first, 20)
	near.Kill()
	rig.Require(t, near.Start(t.Context()))
	second, seen := stomp(t, near), map[string]bool{}
	second.Write("SUBSCRIBE", "id:1", "destination:/queue/inward")
	for len(seen) < count {
		body := string(bytes.TrimSpace(required[*stompclient.Frame](t)(second.Read()).Body))
		if seen[body] {
			t.Fatalf("message %s came twice", body)
		}
		seen[body] = true
	}

	// ActiveMQ does not tell whose a STOMP subscription is, and these two have one name.
	for _, name := range []string{"left", "right"} {
		away := stomp(t, p.old, "client-id:"+name)
		rig.Require(t, away.Call(nil, "SUBSCRIBE", "id:1", "destination:/topic/"+name, "activemq.subscriptionName:same"))
		rig.Require(t, away.Call(nil, "DISCONNECT"))
	}
	fill(t, near, "/queue/heard", 1)
	late := stomp(t, p.old)
	late.Write("SUBSCRIBE", "id:1", "destination:/queue/heard")
	expectInOrder(t, late, 1)
	fill(t, near, "/topic/left", 3)
	left := stomp(t, p.old, "client-id:left")
	left.Write("SUBSCRIBE", "id:1", "destination:/topic/left", "activemq.subscriptionName:same")
	expectInOrder(t, left, 3)

	// With the bridge open, a migration is no demand: it takes ActiveMQ's messages, and draws none from WeirMQ.
	fill(t, near, "/queue/both", 5)
	fill(t, p.old, "/queue/both", 7)
	beside := &pair{binary: p.binary, old: p.old, weirMQ: near}
	expect(t, beside.summary(t, 1, "--destination=both"), map[string]string{"both": "7 7 0 12"})
	expect(t, beside.summary(t, 0, "--destination=both", "--back"), map[string]string{"both": "12 12 0 12"})
}

func expectInOrder(t *testing.T, c *stompclient.Conn, count int) {
	t.Helper()
	for i := range count {
		if got := bytes.TrimSpace(required[*stompclient.Frame](t)(c.Read()).Body); string(got) != fmt.Sprint(i) {
			t.Fatalf("got message %s, want %d", got, i)
		}
	}
}
