package broker

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// testLimit only keeps a failing test from hanging.
const testLimit = 30 * time.Second

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") || strings.HasPrefix(name, "AWS_") {
			os.Unsetenv(name)
		}
	}
	os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	m.Run()
}

// logBook is a log that a test can read while it is written.
type logBook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// forTest completes options so that they use memory and free loopback ports.
func forTest(o Options) (Options, *logBook) {
	log := &logBook{}
	if o.Store == nil && o.StoreURL == "" {
		o.StoreURL = "mem://"
	}
	o.FreePorts, o.Logger = true, slog.New(slog.NewTextHandler(log, nil))
	return o, log
}

func mustStart(t *testing.T, o Options) (*Broker, *logBook) {
	t.Helper()
	o, log := forTest(o)
	b, err := Start(t.Context(), o)
	if err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil || t.Failed() {
			t.Errorf("Close: %v\n%s", err, log)
		}
	})
	return b, log
}

// startError returns the text of the error that must stop a start.
func startError(t *testing.T, o Options) string {
	t.Helper()
	o, _ = forTest(o)
	b, err := Start(t.Context(), o)
	if err == nil {
		b.Close()
		t.Fatal("the broker started")
	}
	return err.Error()
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// eventually waits for what gives no event, such as a line in the log.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for ticks, giveUp := time.Tick(10*time.Millisecond), time.After(testLimit); !holds(); {
		select {
		case <-ticks:
		case <-giveUp:
			t.Fatal("still waiting for " + what)
		}
	}
}

// writeFile replaces a file in one step, so that a broker that watches it never reads a part.
func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(t.TempDir(), path)
	}
	if err := errors.Join(os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path)); err != nil {
		t.Fatal(err)
	}
	return path
}

func configFile(t *testing.T, inside string) string {
	return writeFile(t, "activemq.xml", "<broker>\n"+inside+"\n</broker>")
}

func dial(t *testing.T, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(testLimit))
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// stompConn is just enough of a client.
type stompConn struct {
	net.Conn
	in *bufio.Reader
}

func speak(conn net.Conn) stompConn { return stompConn{conn, bufio.NewReader(conn)} }

// ask sends a frame, and returns the next frame or why there is none.
func (c stompConn) ask(frame string) string {
	fmt.Fprint(c, frame, "\x00")
	return c.next()
}

func (c stompConn) next() string {
	frame, err := c.in.ReadString(0)
	if err != nil {
		return "closed: " + err.Error()
	}
	return strings.Trim(frame, "\n\x00")
}

func (c stompConn) logIn(user, password string) string {
	return c.ask("CONNECT\naccept-version:1.2\nhost:localhost\nlogin:" + user + "\npasscode:" + password + "\n\n")
}

func connect(t *testing.T, b *Broker) stompConn {
	t.Helper()
	c := speak(dial(t, b.STOMPAddr()))
	contains(t, c.logIn("", ""), "CONNECTED")
	return c
}

// get returns the status and the body.
func get(t *testing.T, url string) string {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testLimit}
	response, err := client.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.Status + "\n" + string(body)
}
