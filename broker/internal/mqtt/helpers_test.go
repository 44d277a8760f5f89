package mqtt_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/internal/stompclient"
)

// testLimit only keeps a failing test from hanging.
const testLimit = 30 * time.Second

// start runs an instance whose file has this inside <broker>, or else an MQTT connector with no options.
func start(t *testing.T, o broker.Options, xml string) *broker.Broker {
	t.Helper()
	if o.Store == nil {
		o.StoreURL = "mem://"
	}
	if xml == "" {
		xml = connector("mqtt://127.0.0.1:1883")
	}
	o.ConfigFile, o.FreePorts, o.Logger = filepath.Join(t.TempDir(), "activemq.xml"), true, slog.New(slog.NewTextHandler(t.Output(), nil))
	must(t, os.WriteFile(o.ConfigFile, []byte("<broker>"+xml+"</broker>"), 0o600))
	b, err := broker.Start(t.Context(), o)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

func connector(uri string) string {
	return fmt.Sprintf(`<transportConnectors><transportConnector name="devices" uri="%s"/></transportConnectors>`, uri)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func next[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(testLimit):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(testLimit)))
	return conn
}

// five is Eclipse's client for MQTT 5.
type five struct {
	*paho.Client
	t        *testing.T
	socket   net.Conn
	connack  *paho.Connack
	messages chan *paho.Publish
	farewell chan byte
}

func lasting(clientID string) paho.Connect {
	return paho.Connect{ClientID: clientID, Properties: &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600))}}
}

func tryFive(t *testing.T, b *broker.Broker, connect paho.Connect) (*five, error) {
	t.Helper()
	c := &five{t: t, socket: dial(t, b.MQTTAddr()), messages: make(chan *paho.Publish, 1000), farewell: make(chan byte, 1)}
	c.Client = paho.NewClient(paho.ClientConfig{
		Conn: c.socket, PacketTimeout: testLimit,
		OnServerDisconnect: func(d *paho.Disconnect) { c.farewell <- d.ReasonCode },
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			c.messages <- r.Packet
			return true, nil
		}},
	})
	connect.UsernameFlag, connect.PasswordFlag = connect.Username != "", connect.Username != ""
	var err error
	c.connack, err = c.Connect(context.Background(), &connect)
	return c, err
}

func connectFive(t *testing.T, b *broker.Broker, connect paho.Connect) *five {
	t.Helper()
	c, err := tryFive(t, b, connect)
	must(t, err)
	return c
}

func (c *five) subscribe(filter string, qos byte) *five {
	c.t.Helper()
	_, err := c.Subscribe(c.t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: qos}}})
	must(c.t, err)
	return c
}

func (c *five) send(p paho.Publish) {
	c.t.Helper()
	_, err := c.Publish(c.t.Context(), &p)
	must(c.t, err)
}

func (c *five) publish(topic string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.send(paho.Publish{Topic: topic, QoS: 1, Payload: []byte(body)})
	}
}

// expect takes the next messages, which must be these, and returns the last.
func (c *five) expect(bodies ...string) (p *paho.Publish) {
	c.t.Helper()
	for _, body := range bodies {
		p = next(c.t, c.messages)
		equal(c.t, "the message on "+p.Topic, string(p.Payload), body)
	}
	return p
}

// leave says goodbye, and waits until the broker has acted on that.
func (c *five) leave() {
	c.t.Helper()
	_, err := c.socket.Write([]byte{0xe0, 0})
	must(c.t, err)
	next(c.t, c.Done())
}

func connectSTOMP(t *testing.T, b *broker.Broker, subscription ...string) *stompclient.Conn {
	t.Helper()
	conn, err := stompclient.LogIn(t.Context(), dial(t, b.STOMPAddr()), "localhost")
	must(t, err)
	if len(subscription) > 0 {
		must(t, conn.Call(nil, "SUBSCRIBE", append(subscription, "id:0")...))
	}
	return conn
}

func readSTOMP(t *testing.T, conn *stompclient.Conn) (body string, headers map[string]string) {
	t.Helper()
	f, err := conn.Read()
	must(t, err)
	return string(f.Body), f.Headers()
}
