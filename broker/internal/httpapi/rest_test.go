package httpapi_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/objstore"
)

func TestRESTAsActiveMQHasIt(t *testing.T) {
	t.Parallel()
	in := start(t, "", broker.Options{})
	const form = "Content-Type: application/x-www-form-urlencoded"
	in.expect("GET /api/message/a.b?type=queue&readTimeout=1", "", http.StatusNoContent)
	in.try("POST /api/message/a/b?type=queue", "body=one+%26+all&colour=red&JMSPriority=7", form)
	in.try("POST /api/message?destination=queue://a.b&JMSDeliveryMode=non_persistent", `{"two": "100%"}`, form)
	in.try("POST /api/message/a.b?n=3", "\xff\x00", "Transfer-Encoding: chunked")
	in.ok("GET messages?destination=a.b&selector=JMSDeliveryMode='PERSISTENT' AND JMSPriority=7", `"body":"one & all"`)

	if got := in.try("DELETE /api/message/a.b", "", "Selector: n = '3'"); got.body != "\xff\x00" || got.header.Get("Content-Type") != "application/octet-stream" {
		t.Errorf("bytes: %+v", got)
	}
	if got := in.try("GET /api/message/a.b?readTimeout=0", ""); got.body != "one & all" || got.header.Get("colour") != "red" || got.header.Get("destination") != "queue://a.b" {
		t.Errorf("form: %+v", got)
	}
	in.ok("GET /api/message/a.b", `{"two": "100%"}`)
	in.holds("messages?destination=a.b", "")
}

// startLingering also returns a stop that keeps the sockets open until finish is called, by holding up the hand-over.
// After that, clients get only a moment to hear their last answers.
func startLingering(t *testing.T) (in instance, stop, finish func()) {
	g, store := newGate(t, func(op objstore.Op) bool { return op.Kind == objstore.OpSwap }) // of head, to release it
	in = start(t, "", broker.Options{Store: store})
	closed := make(chan error, 1)
	stop = func() {
		g.shut.Store(true)
		go func() { closed <- in.Close() }()
	}
	return in, stop, func() {
		t.Helper()
		g.open()
		if err := <-closed; err != nil {
			t.Error(err)
		}
	}
}

func TestALongPollEndsWithAMessageOrItsClient(t *testing.T) {
	t.Parallel()
	in, stop, finish := startLingering(t)
	poll := func(ctx context.Context, status chan<- int) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+in.HTTPAddr()+"/api/message/q?readTimeout=300000", nil)
		response, err := client.Do(request)
		if err != nil {
			status <- 0
			return
		}
		response.Body.Close()
		status <- response.StatusCode
	}
	left, leave := context.WithCancel(t.Context())
	status := make(chan int, 1)
	for _, tc := range []struct {
		ctx  context.Context
		end  func()
		want int
	}{{t.Context(), func() { in.send("q", "m") }, http.StatusOK}, {left, leave, 0}, {t.Context(), stop, http.StatusServiceUnavailable}} {
		in.eventually("GET consumers", `"total":0`)
		go poll(tc.ctx, status)
		in.eventually("GET consumers", `"total":1`)
		tc.end()
		if got := <-status; got != tc.want {
			t.Errorf("status %d, want %d", got, tc.want)
		}
	}
	finish()
}

func TestALeaseEndsThroughAnyInstance(t *testing.T) {
	t.Parallel()
	owner, follower := startPair(t, "")
	owner.send("q", "m")
	take := func(in instance, lease, deliveries string) string {
		t.Helper()
		got := in.expect("DELETE /api/message/q?lease="+lease, "", http.StatusOK)
		if got.header.Get("JMSXDeliveryCount") != deliveries {
			t.Errorf("want delivery %s: %v", deliveries, got.header)
		}
		return "POST leases/" + got.header.Get("Weirmq-Lease")
	}
	lapsed := take(owner, "1", "1")
	released := take(follower, "600000", "2")
	follower.expect(lapsed+"/ack", "", http.StatusGone)
	owner.expect("GET /api/message/q?readTimeout=0", "", http.StatusNoContent)
	owner.expect(released+"/release", "", http.StatusNoContent)
	acknowledged := take(owner, "600000", "3")
	follower.expect(acknowledged+"/ack", "", http.StatusNoContent)
	owner.holds("messages?destination=q", "")
	owner.expect(acknowledged+"/ack", "", http.StatusGone)

	owner.send("q", "m")
	orphaned := take(follower, "600000", "1")
	follower.Close()
	take(owner, "600000", "2")
	owner.eventually(orphaned+"/ack", "the lease has ended")
}

func TestAMessageCannotSteerItsReceiver(t *testing.T) {
	t.Parallel()
	in := start(t, "", broker.Options{})
	in.try("POST /api/message/q?Content-Type=text/html&Set-Cookie=a&refresh=0&ID=forged&note=a%0D%0AX-Evil:1", "<script>alert(1)</script>", "Content-Type: text/html")
	got := in.expect("GET /api/message/q", "", http.StatusOK).header
	for name, want := range map[string]string{
		"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff", "Set-Cookie": "", "Refresh": "", "X-Evil": "",
		"Weirmq-Properties": "Content-Type=text%2Fhtml&ID=forged&Set-Cookie=a&note=a%0D%0AX-Evil%3A1&refresh=0",
	} {
		if got.Get(name) != want {
			t.Errorf("%s is %q, want %q", name, got.Get(name), want)
		}
	}
	contains(t, got.Get("Content-Security-Policy"), "sandbox")
}

func (in instance) webSocket(origin string, protocols ...string) (*websocket.Conn, int) {
	ws, response, err := websocket.Dial(in.t.Context(), "ws://"+in.HTTPAddr()+"/stomp", //nolint:bodyclose // Dial closes it
		&websocket.DialOptions{Subprotocols: protocols, HTTPHeader: http.Header{"Origin": {origin}}})
	if response == nil {
		in.t.Fatal(err)
	}
	if ws != nil {
		ws.SetReadLimit(-1)
		in.t.Cleanup(func() { _ = ws.CloseNow() })
	}
	return ws, response.StatusCode
}

func TestSTOMPOverWebSocket(t *testing.T) {
	t.Parallel()
	in, stop, finish := startLingering(t)
	ws, _ := in.webSocket("", "v10.stomp", "v11.stomp", "v12.stomp")
	if ws.Subprotocol() != "v12.stomp" {
		t.Errorf("subprotocol %q", ws.Subprotocol())
	}
	ctx, cancel := context.WithTimeout(t.Context(), testLimit)
	defer cancel()
	write := func(kind websocket.MessageType, text string) {
		if err := ws.Write(ctx, kind, []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	read := func(want websocket.MessageType, parts ...string) {
		t.Helper()
		kind, frame, err := ws.Read(ctx)
		if err != nil || kind != want {
			t.Fatalf("%v %.100q, %v", kind, frame, err)
		}
		contains(t, string(frame), parts...)
	}
	write(websocket.MessageText, "CONNECT\naccept-ver")
	write(websocket.MessageText, "sion:1.2\n\n\x00SUBSCRIBE\nid:1\ndestination:/queue/q\n\n\x00")
	read(websocket.MessageText, "CONNECTED")
	body := strings.Repeat("\xff\x00", 100_000)
	write(websocket.MessageBinary, fmt.Sprintf("SEND\ndestination:/queue/q\ncontent-length:%d\n\n%s\x00", len(body), body))
	read(websocket.MessageBinary, "MESSAGE", body)

	stop()
	read(websocket.MessageText, "ERROR", "stopping")
	if _, _, err := ws.Read(ctx); websocket.CloseStatus(err) != websocket.StatusNormalClosure {
		t.Errorf("the socket ended with %v", err)
	}
	finish()
}

func TestAWebSocketCountsAsAConnection(t *testing.T) {
	t.Parallel()
	in := start(t, "", broker.Options{MaxConnections: 1})
	if _, status := in.webSocket(""); status != http.StatusSwitchingProtocols {
		t.Fatal(status)
	}
	second, err := net.Dial("tcp", in.HTTPAddr())
	if err != nil {
		t.Fatal(err)
	}
	defer second.Close()
	refusal, _ := io.ReadAll(second) // what came before any error is what counts
	contains(t, string(refusal), "503", "over the limit of 1 connections")
}
