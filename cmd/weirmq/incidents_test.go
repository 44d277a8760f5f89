package main

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/weirmq/weirmq/internal/stompclient"
)

// nightShift is three instances on one folder. The first is the owner, clients use the second, and the operator the third.
type nightShift struct {
	store     string
	instances []server
}

func (n *nightShift) start(t *testing.T) {
	t.Helper()
	for len(n.instances) < 3 {
		n.instances = append(n.instances, serve(t, "--store", n.store, "--amqp=127.0.0.1:0", "--mqtt=127.0.0.1:0",
			"--user=ops:ops", "--user=app:app", "--user=flood:flood"))
	}
	t.Setenv("WEIRMQ_SERVER", n.address(t, 1, "stomp"))
	t.Setenv("WEIRMQ_URL", n.address(t, 2, "http"))
	t.Setenv("WEIRMQ_USER", "ops:ops")
}

func (n *nightShift) restart(t *testing.T) {
	for _, in := range slices.Backward(n.instances) {
		in.stop()
	}
	n.instances = nil
	n.start(t)
}

func (n *nightShift) address(t *testing.T, instance int, protocol string) string {
	return n.instances[instance].log.await(t, protocol+`\W+address\W+([\d.:]+)`)
}

func (n *nightShift) stomp(t *testing.T, instance int, user, clientID string) *stompclient.Conn {
	t.Helper()
	c, err := stompclient.Dial(t.Context(), n.address(t, instance, "stomp"), "login:"+user, "passcode:"+user, "client-id:"+clientID)
	must(t, err)
	t.Cleanup(func() { c.Close() })
	must(t, c.SetDeadline(time.Now().Add(time.Minute)))
	return c
}

// subscribe is for a destination that has nothing to deliver yet.
func subscribe(t *testing.T, c *stompclient.Conn, destination string, headers ...string) {
	t.Helper()
	must(t, c.Call(nil, "SUBSCRIBE", append(headers, "id:"+destination, "destination:"+destination, "ack:client-individual")...))
}

// take returns the id by which each of the next messages is acknowledged.
func take(t *testing.T, c *stompclient.Conn, messages int) (acks []string) {
	t.Helper()
	for range messages {
		f, err := c.Read()
		must(t, err)
		acks = append(acks, string(f.Header("ack")))
	}
	return acks
}

func awaitHangUp(t *testing.T, c *stompclient.Conn) {
	t.Helper()
	for {
		if _, err := c.Next(); hungUp(err) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

func (n *nightShift) metrics(t *testing.T) string {
	t.Helper()
	response, err := http.Get("http://ops:ops@" + n.address(t, 0, "http") + "/metrics")
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return string(text)
}

func lines(count int) string { return strings.Repeat("m\n", count) }

type figures struct {
	StoredBytes      int
	OldestAgeSeconds float64
}

// awaitFigures asks again, since a store that is slow to answer is only heard in the next figures.
func awaitFigures(t *testing.T, queue string, areTrue func(f figures, asked time.Time) bool) {
	t.Helper()
	for ticks, giveUp := time.Tick(10*time.Millisecond), time.After(30*time.Second); ; {
		asked := time.Now()
		f := answers[struct{ Destinations struct{ Items []figures } }](t, "stats "+queue)[0].Destinations.Items[0]
		if areTrue(f, asked) {
			return
		}
		select {
		case <-ticks:
		case <-giveUp:
			t.Fatalf("%s still shows %+v", queue, f)
		}
	}
}

func TestIncidentsOnThreeInstances(t *testing.T) {
	n := &nightShift{store: "file://" + filepath.ToSlash(t.TempDir())}
	n.start(t)
	shows(t, words("stats"), "3 instances")
	t.Run("a consumer hangs", n.hungConsumer)
	t.Run("AMQP and MQTT consumers hang", n.hungInOtherProtocols)
	t.Run("a producer floods", n.flood)
	t.Run("one scheduled message is wrong", n.wrongSchedule)
	t.Run("two consumers of a virtual topic reject a message", n.twoDeadLetters)
	t.Run("one subscription rejects a message", n.rejectingSubscription)
	t.Run("a wildcard subscription falls behind", n.wildcardBacklog)
	t.Run("large messages hide among small ones", n.unevenBacklog)
	t.Run("all instances restart", n.restartWhilePaused)
}

func (n *nightShift) hungConsumer(t *testing.T) {
	hung := n.stomp(t, 1, "app", "billing-1")
	subscribe(t, hung, "/queue/invoices")
	run(t, exitOK, lines(500), "send", "invoices")
	take(t, hung, 500)

	shows(t, words("why invoices"), "0 waiting, 500 in flight for up to", "client billing-1", "has 500 messages", "weirmq kick")
	shows(t, words("purge invoices"), "Deleted 0 messages.", "left alone: 500")
	shows(t, words("connections --sort held --limit 1"), "billing-1 app stomp 127.0.0.1:", " 500 ", "queue://invoices")
	id := answers[struct{ Reasons []struct{ Connection string } }](t, "why invoices")[0].Reasons[0].Connection
	shows(t, words("consumers invoices"), id+"\n")
	shows(t, words("kick --dry-run "+id), "billing-1", "Would close 1 connection, with 500 messages in flight.")
	_, asked := run(t, exitFailed, "no\n", "kick", id)
	contains(t, asked, "billing-1", "Close 1 connection, with 500 messages in flight?")

	out, _ := run(t, exitOK, "yes\n", "kick", id)
	contains(t, out, "Closed 1 connection")
	awaitHangUp(t, hung)
	if out, _ = run(t, exitOK, "", words("receive invoices --count 500")...); out != lines(500) {
		t.Errorf("the next consumer got %q", out)
	}
}

func (n *nightShift) hungInOtherProtocols(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	conn, err := amqp.Dial(ctx, "amqp://"+n.address(t, 0, "amqp"), &amqp.ConnOptions{ContainerID: "proton", SASLType: amqp.SASLTypePlain("app", "app")})
	must(t, err)
	defer conn.Close()
	session, err := conn.NewSession(ctx, nil)
	must(t, err)
	receiver, err := session.NewReceiver(ctx, "jobs", nil)
	must(t, err)
	run(t, exitOK, "", words("send jobs job")...)
	_, err = receiver.Receive(ctx, nil)
	must(t, err)

	got, lost := make(chan struct{}, 1), make(chan struct{})
	device := mqtt.NewClient(mqtt.NewClientOptions().AddBroker(n.address(t, 2, "mqtt")).SetClientID("meter").SetUsername("app").SetPassword("app").
		SetCleanSession(false).SetAutoAckDisabled(true).SetAutoReconnect(false).SetConnectionLostHandler(func(mqtt.Client, error) { close(lost) }))
	await := func(event <-chan struct{}) {
		t.Helper()
		select {
		case <-event:
		case <-ctx.Done():
			t.Fatal(ctx.Err())
		}
	}
	await(device.Connect().Done())
	await(device.Subscribe("tariffs", 1, func(mqtt.Client, mqtt.Message) { got <- struct{}{} }).Done())
	run(t, exitOK, "", words("send /topic/tariffs night")...)
	await(got)

	shows(t, words("connections --user app"), "proton app amqp", "queue://jobs\n", "meter app mqtt", "topic://tariffs\n")
	shows(t, words("why topic://tariffs"), "client meter", "has 1 message")
	shows(t, words("kick -y --client-id proton"), "Closed 1 connection, with 1 message in flight.")
	await(conn.Done())
	shows(t, words("kick -y --client-id meter"), "Closed 1 connection, with 1 message in flight.")
	await(lost)
	shows(t, words("receive jobs --count 1"), "job")
	shows(t, words("why topic://tariffs"), "1 waiting", "Offline with 1 message")
}

func (n *nightShift) flood(t *testing.T) {
	bystander := n.stomp(t, 1, "app", "bystander")
	floods := []*stompclient.Conn{n.stomp(t, 0, "flood", "loop-0"), n.stomp(t, 1, "flood", "loop-1")}
	for range 300 {
		floods[1].Send([]byte("junk"), 0, "destination:/queue/orders", "junk:yes")
	}
	must(t, floods[1].Call(nil, "SEND", "destination:/queue/orders", "junk:yes"))
	must(t, bystander.Call(nil, "SEND", "destination:/queue/orders"))

	shows(t, words("connections orders --sort sends --limit 1"), "loop-1 flood stomp", "/s) queue://orders", "1 of 2 connections")
	shows(t, words("kick -y --user flood"), "Closed 2 connections")
	for _, c := range floods {
		awaitHangUp(t, c)
	}
	shows(t, words("purge orders --dry-run --selector junk='yes'"), "Would delete 301 messages.")
	shows(t, words("purge orders -y --selector junk='yes'"), "Deleted 301 messages.")
	must(t, bystander.Call(nil, "SEND", "destination:/queue/orders"))
	shows(t, words("why orders"), "2 waiting")
}

func (n *nightShift) wrongSchedule(t *testing.T) {
	run(t, exitOK, "right\nwrong\nalso right\n", words("send reminders -H AMQ_SCHEDULED_DELAY=3600000")...)
	jobs := browse(t, "--scheduled reminders")
	shows(t, words("browse --scheduled --full --id "+jobs[1].ID), "Entry "+jobs[1].Entry, "Due "+jobs[1].Due.Format(time.RFC3339), "\n wrong\n")
	shows(t, words("delete -y --scheduled --id "+jobs[1].ID), "Deleted 1 message.")
	shows(t, words("delete -y --scheduled --entry "+jobs[0].Entry), "Deleted 1 message.")
	if left := browse(t, "--scheduled"); len(left) != 1 || left[0].Body != "also right" {
		t.Errorf("the schedule has %+v", left)
	}
}

func (n *nightShift) twoDeadLetters(t *testing.T) {
	const a, b = "Consumer.A.VirtualTopic.sales", "Consumer.B.VirtualTopic.sales"
	c := n.stomp(t, 1, "app", "both")
	subscribe(t, c, "/queue/"+a)
	subscribe(t, c, "/queue/"+b)
	run(t, exitOK, "", words("send /topic/VirtualTopic.sales sale")...)
	for _, ack := range take(t, c, 2) {
		must(t, c.Call(nil, "NACK", "id:"+ack))
	}
	must(t, c.Call(nil, "DISCONNECT"))

	letters := browse(t, "ActiveMQ.DLQ")
	slices.SortFunc(letters, func(x, y listedMessage) int { return strings.Compare(x.Original, y.Original) })
	shows(t, words("browse ActiveMQ.DLQ"), "ID ENTRY FROM", letters[0].Entry+" queue://"+a, letters[1].Entry+" queue://"+b)
	fails(t, "delete ActiveMQ.DLQ -y --id "+letters[0].ID, "entry "+letters[0].Entry+" from queue://"+a, "--entry or --all-copies")
	shows(t, words("delete ActiveMQ.DLQ --dry-run --all-copies --id "+letters[0].ID), "Would delete 2 messages.")
	shows(t, words("delete ActiveMQ.DLQ -y --entry "+letters[0].Entry), "Deleted 1 message.")
	shows(t, words("retry -y"), "Retried 1 message.")
	shows(t, words("browse "+a), "No messages.")
	shows(t, words("browse "+b), " sale\n")
}

func (n *nightShift) rejectingSubscription(t *testing.T) {
	const durable = "activemq.subscriptionName:all"
	happy, picky := n.stomp(t, 0, "app", "happy"), n.stomp(t, 1, "app", "picky")
	subscribe(t, happy, "/topic/news", durable)
	subscribe(t, picky, "/topic/news", durable)
	run(t, exitOK, "", words("send /topic/news flash")...)
	for c, verdict := range map[*stompclient.Conn]string{happy: "ACK", picky: "NACK"} {
		must(t, errors.Join(c.Call(nil, verdict, "id:"+take(t, c, 1)[0]), c.Call(nil, "DISCONNECT")))
	}
	shows(t, words("browse ActiveMQ.DLQ --full"), "From topic://news", "dlqClientId=picky")
	shows(t, words("retry -y"), "Retried 1 message.")
	shows(t, words("browse --client-id picky --subscription all"), " flash\n")
	shows(t, words("browse --client-id happy --subscription all"), "No messages.")
}

func (n *nightShift) wildcardBacklog(t *testing.T) {
	c := n.stomp(t, 1, "app", "archive")
	subscribe(t, c, "/topic/ev.>", "activemq.subscriptionName:events")
	must(t, c.Call(nil, "DISCONNECT"))
	run(t, exitOK, lines(2), "send", "/topic/ev.a")
	run(t, exitOK, lines(3), "send", "/topic/ev.b")
	const labels = `{client_id="archive",destination="ev.>",`
	contains(t, n.metrics(t), "weirmq_subscription_waiting"+labels+`subscription="events"} 5`, `weirmq_destination_waiting{destination="ev.>",kind="topic"} 5`)
	shows(t, words("subscriptions --sort waiting --limit 1"), "archive events topic://ev.> offline")
	shows(t, words("purge -y --client-id archive --subscription events"), "Deleted 5 messages.")
	contains(t, n.metrics(t), "weirmq_subscription_dropped_total"+labels+`reason="deleted",subscription="events"} 5`)
}

func (n *nightShift) unevenBacklog(t *testing.T) {
	const large = 1 << 20
	c, body := n.stomp(t, 1, "app", "scanner"), make([]byte, large)
	for i := range 2000 {
		if c.Send([]byte("small"), 0, "destination:/queue/scans", "persistent:true"); i%700 == 1 {
			rand.Read(body)
			c.Send(body, 0, "destination:/queue/scans", "persistent:true")
		}
	}
	must(t, c.Call(nil, "DISCONNECT"))
	awaitFigures(t, "scans", func(f figures, _ time.Time) bool { return f.StoredBytes > 3*large && f.StoredBytes < 3*large*12/10 })
	shows(t, words("usage --limit 1"), "queue queue://scans - 2003 3.")
}

func (n *nightShift) restartWhilePaused(t *testing.T) {
	run(t, exitOK, lines(3), "send", "payments")
	sent := time.Now()
	shows(t, words("pause payments"), "Paused payments.")
	offlineSince := func() time.Time {
		return answers[struct {
			Items []struct{ OfflineSince time.Time }
		}](t, "subscriptions ev.>")[0].Items[0].OfflineSince
	}
	before := offlineSince()
	n.restart(t)

	awaitFigures(t, "payments", func(f figures, asked time.Time) bool { return f.OldestAgeSeconds >= asked.Sub(sent).Seconds() })
	if after := offlineSince(); before.IsZero() || !after.Equal(before) {
		t.Errorf("offline since %v, and after the restart since %v", before, after)
	}
	c := n.stomp(t, 1, "app", "cashier")
	subscribe(t, c, "/queue/payments")
	shows(t, words("why payments"), "3 waiting", "0 in flight, 1 consumer", "paused since")
	shows(t, words("stats payments"), "queue://payments is paused.")
	contains(t, n.metrics(t), `weirmq_destination_paused{destination="payments",kind="queue"} 1`)
	shows(t, words("resume payments"), "Resumed payments.")
	take(t, c, 3)
}
