package broker

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/objstore"
)

func TestMessagesSurviveAGracefulStop(t *testing.T) {
	store := objstore.NewMemory()
	first, log := mustStart(t, Options{Store: store})
	contains(t, log.String(), "protocol=stomp address="+first.STOMPAddr(), "protocol=openwire address="+first.OpenWireAddr(), "msg=ready")
	c := connect(t, first)
	contains(t, c.ask("SEND\ndestination:/queue/q\npersistent:true\nreceipt:1\n\nlasting"), "RECEIPT")
	contains(t, c.ask("SEND\ndestination:/queue/q\npersistent:false\nreceipt:2\n\nfleeting"), "RECEIPT")
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	contains(t, c.next(), "ERROR", "stopping")
	if first.Ready() == nil || first.Reload() == nil {
		t.Error("a closed broker is ready, or reloads")
	}

	second, _ := mustStart(t, Options{Store: store})
	c = connect(t, second)
	contains(t, c.ask("SUBSCRIBE\nid:1\ndestination:/queue/q\n\n")+c.next(), "lasting", "fleeting")
}

func TestTwoInstancesAreOneBroker(t *testing.T) {
	store := objstore.NewMemory()
	owner, _ := mustStart(t, Options{Store: store, PeerKey: "a key of sixteen bytes or more"})
	other, _ := mustStart(t, Options{Store: store, PeerKey: "a key of sixteen bytes or more\r\n"})
	contains(t, connect(t, other).ask("SEND\ndestination:/queue/q\npersistent:true\nreceipt:1\n\nacross"), "RECEIPT")
	contains(t, connect(t, owner).ask("SUBSCRIBE\nid:1\ndestination:/queue/q\n\n"), "across")
}

func TestAMessageIsTraced(t *testing.T) {
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	b, _ := mustStart(t, Options{})
	c := connect(t, b)
	traceparent := "traceparent:00-" + traceID + "-b7ad6b7169203331-01"
	contains(t, c.ask("SEND\ndestination:/queue/q\npersistent:true\nreceipt:1\n"+traceparent+"\n\n"), "RECEIPT")
	contains(t, c.ask("SUBSCRIBE\nid:1\ndestination:/queue/q\n\n"), traceparent)
	var story string
	eventually(t, "the message to be settled", func() bool {
		story = ""
		for _, span := range b.telemetry.Find(traceID) {
			story += span.Name + ", "
		}
		return strings.Contains(story, "settle q")
	})
	contains(t, story, "accept q", "commit q", "deliver q")
}

func TestProbesAndMetrics(t *testing.T) {
	b, _ := mustStart(t, Options{Users: []string{"ann:secret"}})
	contains(t, get(t, "http://"+b.HTTPAddr()+"/healthz"), "200 OK")
	contains(t, get(t, "http://"+b.HTTPAddr()+"/readyz"), "200 OK")
	contains(t, get(t, "http://"+b.HTTPAddr()+"/metrics"), "401")
	contains(t, get(t, "http://ann:secret@"+b.HTTPAddr()+"/metrics"),
		"go_goroutines", `weirmq_store_requests_total{operation="create"}`, `weirmq_connections{protocol="stomp"} 0`)
}

func TestItServesButIsNotReadyDuringTheDrainWait(t *testing.T) {
	b, _ := mustStart(t, Options{DrainWait: time.Hour})
	defer b.end() // cuts the wait short
	go b.Close()
	eventually(t, "readiness to end", func() bool { return b.Ready() != nil })
	contains(t, get(t, "http://"+b.HTTPAddr()+"/readyz"), "503", "stopping")
	contains(t, get(t, "http://"+b.HTTPAddr()+"/healthz"), "200 OK")
	connect(t, b)
}

func TestAnInstanceThatCannotReachTheOwnerSaysWhy(t *testing.T) {
	store := objstore.NewMemory()
	mustStart(t, Options{Store: store, PeerKey: "the key that the owner has"})
	o, log := forTest(Options{Store: store, PeerKey: "another key altogether"})
	ctx, cancel := context.WithCancel(t.Context())
	started := make(chan error, 1)
	go func() {
		_, err := Start(ctx, o)
		started <- err
	}()
	var address []string
	eventually(t, "the HTTP listener", func() bool {
		address = regexp.MustCompile(`protocol=http address=(\S+)`).FindStringSubmatch(log.String())
		return address != nil
	})
	eventually(t, "the reason", func() bool { return strings.Contains(get(t, "http://"+address[1]+"/readyz"), "peer key") })
	contains(t, get(t, "http://"+address[1]+"/readyz"), "503")
	contains(t, get(t, "http://"+address[1]+"/healthz"), "200 OK")
	cancel()
	if err := <-started; !errors.Is(err, context.Canceled) {
		t.Errorf("Start returned %v", err)
	}
}

// heedless is a store that ignores If-None-Match.
type heedless struct{ objstore.Store }

func (s heedless) Create(ctx context.Context, key string, data []byte) (string, error) {
	if err := s.Delete(ctx, key); err != nil {
		return "", err
	}
	return s.Store.Create(ctx, key, data)
}

func TestBadOptionsStopTheStart(t *testing.T) {
	taken, err := net.Listen("tcp", freePort)
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for want, o := range map[string]Options{
		"write file://DIR":         {StoreURL: "./data"},
		"either Store or StoreURL": {StoreURL: "mem://", Store: objstore.NewMemory()},
		"conditional writes":       {Store: heedless{objstore.NewMemory()}},
		"at least 1MiB":            {Memory: 256},
		"or give --http off":       {HTTP: taken.Addr().String()},
		"write HOST:PORT":          {STOMP: "61613"},
		"tcp:// or tls://":         {STOMP: "amqp://127.0.0.1:0"},
		"give --tls-cert":          {STOMP: "tls://127.0.0.1:0"},
		"no listener uses TLS":     {TLSClientCA: "ca.pem"},
		"--tls-key needs":          {TLSKey: "key.pem"},
		"missing.pem":              {TLSCert: "missing.pem"},
		"missing.xml":              {ConfigFile: "missing.xml"},
		"--user: user 1 is not":    {Users: []string{"ann"}},
		"--groups-file needs":      {GroupsFile: "groups"},
		"other instances can dial": {Advertise: "0.0.0.0"},
		"always encrypted":         {Peer: "tls://127.0.0.1:0"},
	} {
		t.Run(want, func(t *testing.T) { contains(t, startError(t, o), want) })
	}
}

func TestWrongKeysStopTheStart(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		_, _ = io.WriteString(w, "<Error><Code>SignatureDoesNotMatch</Code><Message>no</Message></Error>")
	}))
	defer server.Close()
	t.Setenv("AWS_ACCESS_KEY_ID", "someone")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
	text := startError(t, Options{StoreURL: "minio://" + server.Listener.Addr().String() + "/bucket?insecure=true"})
	if contains(t, text, "AWS_SECRET_ACCESS_KEY"); strings.Contains(text, "mistyped") {
		t.Error("the error holds the key")
	}
}

func TestCommitIntervalDependsOnTheStore(t *testing.T) {
	for _, tc := range []struct {
		url         string
		given, want time.Duration
	}{
		{"s3://b", 0, 50 * time.Millisecond},
		{" S3://b", 0, 50 * time.Millisecond},
		{"s3://b", -1, 0},
		{"minio://h/b", 0, 0},
		{"", time.Second, time.Second},
	} {
		if got := (&Options{StoreURL: tc.url, CommitInterval: tc.given}).commitInterval(); got != tc.want {
			t.Errorf("%q with %v: %v, want %v", tc.url, tc.given, got, tc.want)
		}
	}
}
