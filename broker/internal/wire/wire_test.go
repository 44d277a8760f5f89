package wire

import (
	"bytes"
	"errors"
	"io"
	"os"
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
