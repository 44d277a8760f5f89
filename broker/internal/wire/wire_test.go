package wire

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestReaderBorrowsOnlyWhileBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, client := connect(t)
		want := pattern(10 << 10)
		go feed(client, want)
		if got, err := r.Peek(len(want)); err != nil || !bytes.Equal(got, want) || r.borrowed == nil {
			t.Fatalf("got %d bytes, %v", len(got), err)
		}
		r.Discard(len(want))
		r.beforeWait = func() {
			if r.borrowed != nil {
				t.Error("the reader waits with the large buffer")
			}
			client.Close()
		}
		if err := r.Fill(); !errors.Is(err, io.EOF) {
			t.Errorf("got %v", err)
		}
	})
}

func TestIdleTimeoutCountsOnlyTimeSpentReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, client := connect(t)
		r.SetIdleTimeout(time.Second)
		time.AfterFunc(time.Minute+time.Second/2, func() { feed(client, []byte("x")) })
		<-time.After(time.Minute)
		if err := r.Fill(); err != nil {
			t.Fatal(err)
		}
		if err := r.Fill(); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestStuckWriteEndsOnlyOnceTheSessionHasClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := net.Pipe()
		defer client.Close()
		var closed atomic.Bool
		time.AfterFunc(time.Hour, func() { closed.Store(true) })
		w, began := NewWriter(server, closed.Load), time.Now()
		err := w.Flush(append(w.Begin(), "unread"...))
		if waited := time.Since(began); err == nil || waited < time.Hour || waited > time.Hour+2*linger {
			t.Errorf("the write ended after %v with %v", waited, err)
		}
	})
}

func TestWriterKeepsOrderAroundLargeBodiesAndBeatsWhenSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := net.Pipe()
		w, body := NewWriter(server, func() bool { return false }), pattern(maxCopiedBody+1)
		go func() {
			w.KeepAlive(time.Second, []byte("."), func() { t.Error("a beat failed") })
			for range 3 {
				<-time.After(time.Second / 2)
				if err := w.Flush(append(w.AppendBody(append(w.Begin(), '<'), body), '>')); err != nil {
					t.Error(err)
				}
			}
			<-time.After(2 * time.Second)
			w.HangUp()
		}()
		got, _ := io.ReadAll(client)
		if got := string(bytes.ReplaceAll(got, body, []byte("body"))); got != "<body><body><body>.." {
			t.Errorf("got %.100q", got)
		}
	})
}
