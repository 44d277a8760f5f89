package stomp_test

import (
	"bufio"
	"bytes"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/session/sessiontest"
	"github.com/weirmq/weirmq/broker/internal/stomp"
	"github.com/weirmq/weirmq/broker/internal/wire"
)

// piped serves one connection over a pipe, for tests on fake time. Its shard
// confirms every command, but each send only when release is called. Its log
// can be read once finish has returned.
func piped(t *testing.T, log *bytes.Buffer) (c *client, release, finish func()) {
	released := make(chan struct{})
	hub := sessiontest.NewHub(t, session.Options{Instance: "test", Memory: 1 << 30}, func(command link.Command) *link.Error {
		if _, isSend := command.(*link.Send); isSend {
			<-released
		}
		return nil
	})
	server, conn := net.Pipe()
	served := make(chan struct{})
	go func() {
		defer close(served)
		stomp.Protocol.Serve(t.Context(), server, wire.Options{Framed: true, Hub: hub, Logger: slog.New(slog.NewTextHandler(log, nil)), Budget: wire.NewBudget(1 << 20)})
	}()
	return &client{t, conn, bufio.NewReader(conn)}, func() { close(released) }, func() {
		conn.Close()
		<-served
		synctest.Wait()
	}
}

func TestHeartBeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _, finish := piped(t, new(bytes.Buffer))
		defer finish()
		c.send("CONNECT|accept-version:1.2|heart-beat:1000,1000")
		c.expect("CONNECTED|heart-beat:1000,1000")
		_, _ = c.in.ReadByte() // the newline that ends the frame
		for range 10 {
			last := time.Now()
			if b, err := c.in.ReadByte(); b != '\n' || time.Since(last) > time.Second {
				t.Fatalf("got %q, %v after %v", b, err, time.Since(last))
			}
			c.write([]byte("\n"))
		}
		c.expect("ERROR|message:no frame or heart-beat came for 2s")
		c.expectClosed()
	})
}

func TestClientHeldByFlowControlIsNotTakenForSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, release, finish := piped(t, new(bytes.Buffer))
		defer finish()
		c.send("CONNECT|accept-version:1.2|heart-beat:1000,0")
		c.expect("CONNECTED")
		began := time.Now()
		time.AfterFunc(time.Hour, release)
		for range 6 {
			c.send("SEND|destination:q||" + strings.Repeat("x", 1<<20))
		}
		c.call("SEND|destination:q")
		if time.Since(began) < time.Hour {
			t.Error("the client was never held")
		}
	})
}

func TestAFramedConnectionWritesOneFrameAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _, finish := piped(t, new(bytes.Buffer))
		defer finish()
		c.send("CONNECT", "BEGIN|transaction:a|receipt:1", "BEGIN|transaction:b|receipt:2", "BEGIN|transaction:c|receipt:3", "BEGIN")
		for range 5 {
			write := make([]byte, 1000)
			if n, _ := c.conn.Read(write); bytes.Count(write[:n], []byte{0}) != 1 {
				t.Fatalf("one write was %q", write[:n])
			}
			synctest.Wait()
		}
	})
}

func TestWhatIsLoggedBeforeALogin(t *testing.T) {
	for _, tc := range []struct {
		sent string
		wait time.Duration
		want string
	}{
		{"", 0, ""},
		{"", wire.LoginTimeout, ""},
		{"CONNECT\npasscode:secret", wire.LoginTimeout, "over the limit of 30s before a login"},
		{"CONNECT\npasscode secret\x00\n\n", 0, "a NUL byte"},
		{"passcode:secret\n\n\x00", 0, "unknown STOMP command"},
	} {
		synctest.Test(t, func(t *testing.T) {
			log := new(bytes.Buffer)
			c, _, finish := piped(t, log)
			began := time.Now()
			if tc.sent != "" {
				c.write([]byte(tc.sent))
				c.expect("ERROR|message:" + tc.want)
			}
			if tc.wait > 0 {
				c.expectClosed()
			}
			finish()
			got := log.String()
			if !strings.Contains(got, tc.want) || (got == "") != (tc.want == "") || strings.Contains(got, "secret") || time.Since(began) != tc.wait {
				t.Errorf("%q: after %v the log is %q", tc.sent, time.Since(began), got)
			}
		})
	}
}
