//go:build unix

package main

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/internal/stompclient"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

// storeOfThisRelease has this release write a store with nothing that needs format 2, and crash.
// The last release must find the same messages in it, and in its backup.
func storeOfThisRelease(t *testing.T, current, old string) {
	store, backup := "file://"+filepath.Join(t.TempDir(), "store"), "file://"+filepath.Join(t.TempDir(), "backup")
	b := serveStore(t, current, store)
	do := func(line string) { command(t, current, b, strings.Fields(line)...) }
	conn, err := stompclient.Dial(t.Context(), b.STOMP, "client-id:billing")
	must(t, err)
	must(t, conn.Call(nil, "SUBSCRIBE", "id:0", "destination:/topic/events.>", "activemq.subscriptionName:all"))
	must(t, conn.Call(nil, "DISCONNECT"))
	conn.Close()
	do("send /topic/events.eu subscribed -H ActiveMQ.Retain=true")
	do("send orders plain -H priority=7 -H correlation-id=c -H region=eu -H JMSXGroupID=g")
	do("send orders late -H timestamp=1000") // its arrival is stamped
	do("send orders scheduled -H AMQ_SCHEDULED_DELAY=3600000")
	do("send a,b composite")
	do("move a moved --yes")
	must(t, b.Stop())

	must(t, b.Start(t.Context())) // so that there is log after a checkpoint
	do("send jobs rejected")
	conn, err = stompclient.Dial(t.Context(), b.STOMP)
	must(t, err)
	defer conn.Close()
	conn.Write("SUBSCRIBE", "id:0", "destination:/queue/jobs", "ack:client-individual")
	f, err := conn.Read()
	must(t, err)
	must(t, conn.Call(nil, "NACK", "id:"+string(f.Header("ack"))))
	conn.Write("BEGIN", "transaction:t")
	conn.Send([]byte("transacted"), 0, "destination:/queue/orders", "persistent:true", "transaction:t")
	must(t, conn.Call(nil, "COMMIT", "transaction:t"))
	do("purge b --yes")
	do("backup " + backup)
	want := exported(t, current, b)
	b.Kill()
	if len(want) != 7 {
		t.Fatalf("this release has %d messages, not 7:\n%s", len(want), strings.Join(want, "\n"))
	}

	for _, url := range []string{store, backup} {
		command(t, old, b, "inspect", "--store", url)
		if got := exported(t, old, serveStore(t, old, url)); !slices.Equal(got, want) {
			t.Errorf("in %s the last release finds\n%s\nand not\n%s", url, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

func serveStore(t *testing.T, binary, url string) *rig.Broker {
	b, err := rig.NewWeirMQ(binary, t.TempDir(), rig.Options{Store: rig.Store{URL: url}})
	must(t, err)
	must(t, b.Start(t.Context()))
	t.Cleanup(func() { b.Kill() })
	return b
}

func command(t *testing.T, binary string, at *rig.Broker, args ...string) string {
	t.Helper()
	var problems strings.Builder
	c := exec.CommandContext(t.Context(), binary, args...)
	c.Env, c.Stderr = []string{"WEIRMQ_URL=" + at.HTTP, "WEIRMQ_SERVER=" + at.STOMP}, &problems
	out, err := c.Output()
	if err != nil {
		t.Fatalf("weirmq %s: %v\n%s%s", strings.Join(args, " "), err, out, &problems)
	}
	return string(out)
}

// exported returns a broker's messages, with the fields that both releases write.
func exported(t *testing.T, binary string, at *rig.Broker) (messages []string) {
	for text := range strings.Lines(command(t, binary, at, "export")) {
		var line struct {
			Retained     bool
			Subscription struct{ ClientID, Name string }
			Message      struct {
				ID, Destination, CorrelationID, GroupID, Body, Due string
				Priority, Timestamp                                int64
				Properties                                         []struct{ Name, Type, Value string }
			}
		}
		must(t, json.Unmarshal([]byte(text), &line))
		if line.Message.ID != "" && !line.Retained {
			described, err := json.Marshal(line)
			must(t, err)
			messages = append(messages, string(described))
		}
	}
	slices.Sort(messages)
	return messages
}
