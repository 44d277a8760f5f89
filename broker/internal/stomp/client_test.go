package stomp_test

import (
	"bufio"
	"errors"
	"io"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
)

// patience only bounds a test that has already failed.
const patience = 60 * time.Second

func start(t testing.TB, options broker.Options) *broker.Broker {
	t.Helper()
	options.StoreURL, options.FreePorts = "mem://", true
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	b, err := broker.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}

// client writes and reads frames in a shorthand: "COMMAND|name:value|name:value||body".
type client struct {
	t    testing.TB
	conn net.Conn
	in   *bufio.Reader
}

func dial(t testing.TB, b *broker.Broker) *client {
	t.Helper()
	conn, err := net.Dial("tcp", b.STOMPAddr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		t.Fatal(err)
	}
	return &client{t, conn, bufio.NewReader(conn)}
}

func connect(t testing.TB, b *broker.Broker, version string, headers ...string) *client {
	t.Helper()
	c := dial(t, b)
	c.send(strings.Join(append([]string{"CONNECT", "accept-version:" + version}, headers...), "|"))
	c.expect("CONNECTED|version:" + version)
	return c
}

func expand(frames ...string) []byte {
	var b []byte
	for _, f := range frames {
		head, body, _ := strings.Cut(f, "||")
		b = append(b, strings.ReplaceAll(head, "|", "\n")+"\n\n"+body+"\x00"...)
	}
	return b
}

func (c *client) send(frames ...string) {
	c.t.Helper()
	c.write(expand(frames...))
}

func (c *client) write(data []byte) {
	c.t.Helper()
	if _, err := c.conn.Write(data); err != nil {
		c.t.Fatal(err)
	}
}

// call sends a frame and waits for its receipt.
func (c *client) call(f string) {
	c.t.Helper()
	command, rest, _ := strings.Cut(f, "|")
	c.send(strings.TrimSuffix(command+"|receipt:call|"+rest, "|"))
	c.expect("RECEIPT|receipt-id:call")
}

// frame has its headers as they were on the wire.
type frame struct {
	command, body string
	headers       map[string]string
}

func (c *client) read() (f frame, err error) {
	f.headers = map[string]string{}
	for {
		line, err := c.in.ReadString('\n')
		if err != nil {
			return f, err
		}
		if line = strings.TrimSuffix(line, "\n"); f.command == "" {
			f.command = line
		} else if name, value, ok := strings.Cut(line, ":"); ok {
			f.headers[name] = value
		} else {
			break
		}
	}
	length, _ := strconv.Atoi(f.headers["content-length"])
	body := make([]byte, length)
	if _, err := io.ReadFull(c.in, body); err != nil {
		return f, err
	}
	rest, err := c.in.ReadString(0)
	f.body = string(body) + strings.TrimSuffix(rest, "\x00")
	return f, err
}

// expect reads a frame that has at least what is given. "!name" is an absent
// header, and a message header need only contain its text.
func (c *client) expect(want string) frame {
	c.t.Helper()
	f, err := c.read()
	head, body, hasBody := strings.Cut(want, "||")
	lines := strings.Split(head, "|")
	ok := err == nil && f.command == lines[0] && (!hasBody || f.body == body)
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ":")
		got, present := f.headers[strings.TrimPrefix(name, "!")]
		switch {
		case name[0] == '!':
			ok = ok && !present
		case name == "message":
			ok = ok && strings.Contains(got, value)
		default:
			ok = ok && present && got == value
		}
	}
	if !ok {
		c.t.Fatalf("got %s %q %.100q, %v\nwant %.300q", f.command, f.headers, f.body, err, want)
	}
	return f
}

func (c *client) expectClosed() {
	c.t.Helper()
	if f, err := c.read(); !errors.Is(err, io.EOF) {
		c.t.Fatalf("got %v, %v, want the end of the connection", f, err)
	}
}

// drain checks that a queue holds exactly these messages, given as for expect without the command.
func drain(t *testing.T, b *broker.Broker, queue string, messages ...string) {
	t.Helper()
	c := connect(t, b, "1.2")
	c.send("SUBSCRIBE|id:s|destination:"+queue, "SEND|persistent:true|destination:"+queue+"||end")
	for _, m := range append(messages, "||end") {
		c.expect("MESSAGE" + m)
	}
	c.call("DISCONNECT")
}
