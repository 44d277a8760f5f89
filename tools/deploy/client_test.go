package deploy

import (
	"testing"
	"time"

	"github.com/weirmq/weirmq/internal/stompclient"
)

func dial(t *testing.T, addr string, headers ...string) *stompclient.Conn {
	t.Helper()
	conn, err := logIn(t, addr, headers...)
	must(t, err)
	return conn
}

func logIn(t *testing.T, addr string, headers ...string) (*stompclient.Conn, error) {
	conn, err := stompclient.Dial(t.Context(), addr, append(headers, "login:app", "passcode:secret")...)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { conn.Close() })
	return conn, conn.SetDeadline(time.Now().Add(time.Minute))
}

func send(t *testing.T, conn *stompclient.Conn, body string) {
	t.Helper()
	conn.Send([]byte(body), 1, "destination:/queue/orders", "persistent:true")
	f, err := conn.Read()
	must(t, err)
	if f.Receipt() != 1 {
		t.Fatalf("the send of %q got no receipt", body)
	}
}

func wantMessages(t *testing.T, conn *stompclient.Conn, bodies ...string) {
	t.Helper()
	conn.Write("SUBSCRIBE", "id:0", "destination:/queue/orders")
	for _, want := range bodies {
		f, err := conn.Read()
		must(t, err)
		if string(f.Body) != want {
			t.Fatalf("received %q, want %q", f.Body, want)
		}
	}
}
