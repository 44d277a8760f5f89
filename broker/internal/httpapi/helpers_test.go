package httpapi_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/objstore"
)

// testLimit only keeps a failing test from hanging.
const testLimit = 30 * time.Second

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			os.Unsetenv(name)
		}
	}
	m.Run()
}

// instance is a running broker, as one user sees it.
type instance struct {
	*broker.Broker
	t    *testing.T
	user string // also the password
}

func start(t *testing.T, xml string, o broker.Options) instance {
	t.Helper()
	if o.Store == nil {
		o.Store = objstore.NewMemory()
	}
	if xml != "" {
		o.ConfigFile = filepath.Join(t.TempDir(), "activemq.xml")
		if err := os.WriteFile(o.ConfigFile, []byte(`<broker schedulerSupport="true">`+xml+"</broker>"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	o.FreePorts, o.Logger = true, slog.New(slog.DiscardHandler)
	b, err := broker.Start(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	return instance{Broker: b, t: t}
}

func startPair(t *testing.T, xml string) (owner, follower instance) {
	o := broker.Options{Store: objstore.NewMemory()}
	return start(t, xml, o), start(t, xml, o)
}

const orderRoutes = `<destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>
	<compositeQueue name="orders"><forwardTo>
		<filteredDestination selector="region = 'eu'" queue="orders.eu"/>
		<filteredDestination selector="region = 'us'" queue="orders.us"/>
	</forwardTo></compositeQueue>
	<virtualTopic name="VirtualTopic.>" prefix="Consumer.*."/>
</virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>`

func (in instance) as(user string) instance {
	in.user = user
	return in
}

type reply struct {
	status int
	header http.Header
	body   string
}

var client = http.Client{Timeout: testLimit}

// try makes a request such as "GET why?destination=q". A path without a slash in front is of /api/v1.
func (in instance) try(line, body string, headers ...string) reply {
	in.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/api/v1/" + path
	}
	request, err := http.NewRequest(method, "http://"+in.HTTPAddr()+strings.ReplaceAll(path, " ", "%20"), strings.NewReader(body))
	if err != nil {
		in.t.Fatal(err)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		switch request.Header.Set(name, value); name {
		case "Host":
			request.Host = value
		case "Transfer-Encoding":
			request.ContentLength = -1
		}
	}
	if in.user != "" {
		request.SetBasicAuth(in.user, in.user)
	}
	response, err := client.Do(request)
	if err != nil {
		in.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		in.t.Fatal(err)
	}
	return reply{response.StatusCode, response.Header, string(text)}
}

// expect checks the status, and that the answer has all the parts.
func (in instance) expect(line, body string, status int, parts ...string) reply {
	in.t.Helper()
	got := in.try(line, body)
	if got.status != status {
		in.t.Fatalf("%s: %d %.500s, want %d", line, got.status, got.body, status)
	}
	contains(in.t, got.body, parts...)
	return got
}

func (in instance) ok(line string, parts ...string) string {
	in.t.Helper()
	return in.expect(line, "", http.StatusOK, parts...).body
}

// send takes a name with parameters, and returns the id.
func (in instance) send(to, body string) string {
	in.t.Helper()
	return in.expect("POST /api/message/"+to, body, http.StatusOK).header.Get("messageID")
}

type page struct {
	Items []operate.Message
	Next  string
}

// holds checks the bodies that a browse with this query shows, through all its pages.
func (in instance) holds(query, want string) {
	in.t.Helper()
	var bodies []string
	for after := ""; ; {
		p := decode[page](in.t, in.ok("GET "+query+"&after="+after))
		for _, m := range p.Items {
			bodies = append(bodies, m.Body)
		}
		if after = p.Next; after == "" {
			break
		}
	}
	if got := strings.Join(bodies, " "); got != want {
		in.t.Errorf("%s shows %q, want %q", query, got, want)
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %s in:\n%.3000s", part, text)
		}
	}
}

func lacks(t *testing.T, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Errorf("%s is in:\n%.3000s", part, text)
	}
}

// eventually waits for what gives no event, such as a figure.
func (in instance) eventually(line, part string) {
	in.t.Helper()
	in.eventuallyHas(line, func() string { return part })
}

// eventuallyHas is eventually for a part that may change meanwhile.
func (in instance) eventuallyHas(line string, current func() string) {
	in.t.Helper()
	for ticks, giveUp := time.Tick(10*time.Millisecond), time.After(testLimit); ; {
		got, part := in.try(line, "").body, current()
		if strings.Contains(got, part) {
			return
		}
		select {
		case <-ticks:
		case <-giveUp:
			in.t.Fatalf("%s: still no %s in:\n%.3000s", line, part, got)
		}
	}
}

// awaitOwner returns once the instance has reached the next owner, or is it. A question about the history does not wait for that.
func (in instance) awaitOwner() {
	in.t.Helper()
	in.ok("GET consumers")
}

// stompClient is just enough of a client.
type stompClient struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func (in instance) stomp(headers string) stompClient {
	in.t.Helper()
	conn, err := net.Dial("tcp", in.STOMPAddr())
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(testLimit))
	}
	if err != nil {
		in.t.Fatal(err)
	}
	in.t.Cleanup(func() { conn.Close() })
	c := stompClient{conn, in.t, bufio.NewReader(conn)}
	fmt.Fprintf(c, "CONNECT\naccept-version:1.2\nhost:localhost\nlogin:%s\npasscode:%[1]s\n%s\n\x00", in.user, headers)
	contains(in.t, c.next(), "CONNECTED")
	return c
}

func (c stompClient) next() string {
	c.t.Helper()
	frame, err := c.in.ReadString(0)
	if err != nil {
		c.t.Fatal(err)
	}
	return frame
}

// ask sends a command with its headers, and returns the answer. It drops the messages that come first.
func (c stompClient) ask(head string) string {
	c.t.Helper()
	fmt.Fprint(c, head, "\nreceipt:1\n\n\x00")
	for {
		if frame := c.next(); !strings.HasPrefix(strings.TrimSpace(frame), "MESSAGE") {
			return frame
		}
	}
}

func (c stompClient) do(head string) {
	c.t.Helper()
	contains(c.t, c.ask(head), "RECEIPT")
}

func headerOf(frame, name string) string {
	return regexp.MustCompile("\n" + name + ":(.*)").FindStringSubmatch(frame + "\n" + name + ":")[1]
}
