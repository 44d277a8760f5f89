package network_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/broker/internal/network"
	"github.com/weirmq/weirmq/internal/stompclient"
)

// testLimit only keeps a failing test from hanging.
const testLimit = time.Minute

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is an instance of a cluster with a name.
type site struct {
	*broker.Broker
	t          *testing.T
	name, file string
	login      string // user:password@
}

func start(t *testing.T, name, inside string, o broker.Options) *site {
	t.Helper()
	s := &site{t: t, name: name, file: filepath.Join(t.TempDir(), "activemq.xml")}
	s.write(inside)
	if o.Store == nil {
		o.StoreURL = "mem://"
	}
	o.ConfigFile, o.FreePorts = s.file, true
	o.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})).With("site", name)
	var err error
	s.Broker, err = broker.Start(t.Context(), o)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func plain(t *testing.T, name string, inside ...string) *site {
	t.Helper()
	return start(t, name, strings.Join(inside, ""), broker.Options{})
}

func (s *site) write(inside string) {
	check(s.t, os.WriteFile(s.file, fmt.Appendf(nil, `<broker brokerName="%s">%s</broker>`, s.name, inside), 0o600))
}

func (s *site) reload(inside string) {
	s.write(inside)
	check(s.t, s.Reload())
}

func connectorTo(uri, attributes string, inside ...string) string {
	return fmt.Sprintf(`<networkConnectors><networkConnector uri="%s?initialReconnectDelay=10&amp;maxReconnectDelay=100" %s>%s</networkConnector></networkConnectors>`,
		uri, attributes, strings.Join(inside, ""))
}

func connector(to *site, attributes string, inside ...string) string {
	return connectorTo("static:(tcp://"+to.OpenWireAddr()+")", attributes, inside...)
}

func (s *site) get(path string) string {
	s.t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testLimit}
	response, err := client.Get("http://" + s.login + s.HTTPAddr() + path)
	check(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(s.t, err)
	return string(body)
}

// await waits for what gives no event: an answer of the API that has all the parts.
func (s *site) await(path string, parts ...string) {
	s.t.Helper()
	s.awaitThat(path, func(page string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(page, part) })
	})
}

func (s *site) awaitThat(path string, holds func(page string) bool) {
	s.t.Helper()
	for ticks, giveUp := time.Tick(10*time.Millisecond), time.Now().Add(testLimit); ; <-ticks {
		if page := s.get(path); holds(page) {
			return
		} else if time.Now().After(giveUp) {
			s.t.Fatalf("%s at %s is still %s", path, s.name, page)
		}
	}
}

// awaitDemand waits until the bridges from here serve so many consumers of a destination.
func (s *site) awaitDemand(destination string, want int) {
	s.t.Helper()
	s.awaitThat("/api/v1/bridges", func(text string) bool {
		var page struct{ Items []network.Status }
		check(s.t, json.Unmarshal([]byte(text), &page))
		demand := 0
		for _, b := range page.Items {
			for _, share := range b.Destinations {
				if share.Destination.String() == destination {
					demand += share.Demand
				}
			}
		}
		return demand == want
	})
}

type client struct {
	*stompclient.Conn
	t     *testing.T
	early []map[string]string
}

func (s *site) connect(headers ...string) *client {
	s.t.Helper()
	if user, password, ok := strings.Cut(strings.TrimSuffix(s.login, "@"), ":"); ok {
		headers = append(headers, "login:"+user, "passcode:"+password)
	}
	conn, err := stompclient.Dial(s.t.Context(), s.STOMPAddr(), headers...)
	check(s.t, err)
	check(s.t, conn.SetDeadline(time.Now().Add(testLimit)))
	s.t.Cleanup(func() { conn.Close() })
	return &client{Conn: conn, t: s.t}
}

func (c *client) keep(f *stompclient.Frame) {
	if f.Is("MESSAGE") {
		m := f.Headers()
		m["body"], c.early = string(f.Body), append(c.early, m)
	}
}

func (c *client) call(command string, headers ...string) *client {
	c.t.Helper()
	check(c.t, c.Call(c.keep, command, headers...))
	return c
}

func (c *client) subscribe(destination string, headers ...string) *client {
	c.t.Helper()
	return c.call("SUBSCRIBE", append(headers, "id:"+destination, "destination:"+destination)...)
}

func (c *client) send(destination, body string, headers ...string) *client {
	c.t.Helper()
	c.SendText([]byte(body), 1, append(headers, "destination:"+destination, "persistent:true")...)
	for {
		f, err := c.Read()
		if check(c.t, err); f.Is("RECEIPT") {
			return c
		}
		c.keep(f)
	}
}

func (c *client) next() map[string]string {
	c.t.Helper()
	for len(c.early) == 0 {
		f, err := c.Read()
		check(c.t, err)
		c.keep(f)
	}
	m := c.early[0]
	c.early = c.early[1:]
	return m
}

func (c *client) expect(bodies ...string) *client {
	c.t.Helper()
	for _, want := range bodies {
		if got := c.next(); got["body"] != want {
			c.t.Fatalf("got %.200v, want %q", got, want)
		}
	}
	return c
}

// proxy stands before a broker, and can lose its answers.
type proxy struct {
	net.Listener
	deaf    atomic.Bool
	callers sync.Map // a starting broker may dial twice
}

// newProxy hangs up on everybody if it has no target.
func newProxy(t *testing.T, target string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	p := &proxy{Listener: listener}
	go func() {
		for caller, err := p.Accept(); err == nil; caller, err = p.Accept() {
			go p.serve(caller, target)
		}
	}()
	return p
}

func (p *proxy) serve(caller net.Conn, target string) {
	defer caller.Close()
	if target == "" {
		return
	}
	callee, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	p.callers.Store(caller, true)
	go func() {
		_, _ = io.Copy(callee, caller) // either way it has ended
		callee.Close()
	}()
	for buffer := make([]byte, 32<<10); err == nil; {
		var n int
		var writeErr error
		if n, err = callee.Read(buffer); !p.deaf.Load() {
			_, writeErr = caller.Write(buffer[:n])
		}
		err = cmp.Or(err, writeErr)
	}
}

// cut ends the connections so far, and lets later ones hear.
func (p *proxy) cut() {
	for caller := range p.callers.Range {
		caller.(net.Conn).Close()
	}
	p.deaf.Store(false)
}
