package wire

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// connect returns a reader, and the client that feeds it.
func connect(t *testing.T) (*Reader, net.Conn) {
	server, client := net.Pipe()
	t.Cleanup(func() { server.Close(); client.Close() })
	return NewReader(server, func() {}), client
}

// feed writes to a reader that may give up first, which its own test judges.
func feed(client net.Conn, data []byte) { _, _ = client.Write(data) }

func pattern(n int) []byte {
	return bytes.Repeat([]byte("abcdefg"), n/7+1)[:n]
}

func TestFramesLargerThanTheBudgetPassInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget, began := NewBudget(256<<10), time.Now()
		var wg sync.WaitGroup
		for i, size := range []int{0, 1, freeBytes, freeBytes + 1, BufferSize, modestFrame, modestFrame, 3 << 20, 3<<20 + 1, 4 << 20, 4 << 20} {
			r, client := connect(t)
			want := pattern(size)
			go feed(client, append(pattern(size), 0))
			wg.Go(func() {
				read := func() ([]byte, error) { return budget.Read(t.Context(), r.conn, r, size) }
				if i%3 == 1 {
					read = func() ([]byte, error) { return budget.ReadUntil(t.Context(), r, 0, size) }
				}
				if got, err := read(); err != nil || !bytes.Equal(got, want) {
					t.Errorf("frame of %d bytes: got %d, %v", size, len(got), err)
				}
				if next, err := r.Peek(1); err != nil || next[0] != 0 {
					t.Errorf("after %d bytes comes %q, %v", size, next, err)
				}
			})
		}
		wg.Wait()
		if waited := time.Since(began); waited > 0 {
			t.Errorf("the frames waited %v for each other", waited)
		}
		if free := budget.modest.free + budget.large.free; free != 256<<10/BufferSize {
			t.Errorf("%d chunks are free afterwards", free)
		}
	})
}

func TestEndlessFramesHoldTheAllowancePlusOneFrame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const allowed, limit, clients = 1 << 20, 2 << 20, 20
		budget := NewBudget(allowed)
		var taken atomic.Int64
		var wg sync.WaitGroup
		resume := make(chan struct{})
		for range clients {
			r, client := connect(t)
			go func() {
				piece := pattern(1 << 10)
				for sent := 0; ; sent += len(piece) {
					if sent == limit {
						<-resume
					}
					if _, err := client.Write(piece); err != nil {
						return
					}
					taken.Add(int64(len(piece)))
				}
			}()
			wg.Go(func() {
				if _, err := budget.ReadUntil(t.Context(), r, 0, limit); !errors.Is(err, ErrTooLong) {
					t.Errorf("got %v", err)
				}
			})
		}
		synctest.Wait()
		if n := taken.Load(); n < limit || n > allowed+limit {
			t.Errorf("%d bytes were taken in", n)
		}
		close(resume)
		wg.Wait()
	})
}

func TestSlowClients(t *testing.T) {
	for _, tc := range []struct {
		name        string
		head, other int
		cutOff      bool
	}{
		{"one that only declares a length delays nobody", 0, 4 << 20, false},
		{"one that sits on the allowance does not delay a modest frame", 2 << 20, modestFrame, false},
		{"one that sits on the allowance is cut off when another needs it", 2 << 20, 4 << 20, true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				budget := NewBudget(256 << 10)
				slow, slowClient := connect(t)
				failed := make(chan error, 1)
				go func() {
					_, err := budget.Read(t.Context(), slow.conn, slow, 60<<20)
					failed <- err
				}()
				feed(slowClient, pattern(tc.head))
				go func() {
					for tick := time.Tick(time.Second); ; {
						select {
						case <-tick:
							feed(slowClient, []byte("x"))
						case <-t.Context().Done():
							return
						}
					}
				}()
				synctest.Wait()

				r, client := connect(t)
				go feed(client, pattern(tc.other))
				began := time.Now()
				if _, err := budget.Read(t.Context(), r.conn, r, tc.other); err != nil {
					t.Fatal(err)
				}
				if waited := time.Since(began); waited > 0 != tc.cutOff || waited > 2*stallTime {
					t.Errorf("the other frame waited %v", waited)
				}
				slowClient.Close()
				if err := <-failed; errors.Is(err, ErrStalled) != tc.cutOff {
					t.Errorf("the slow frame ended with %v", err)
				}
			})
		})
	}
}

func TestWaitingEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(0)
		holder, holderClient := connect(t)
		go func() { _, _ = budget.Read(t.Context(), holder.conn, holder, 1<<20) }()
		feed(holderClient, pattern(4<<10))
		synctest.Wait()

		r, client := connect(t)
		go feed(client, pattern(4<<10))
		ctx, cancel := context.WithTimeout(t.Context(), stallTime/2)
		defer cancel()
		if _, err := budget.Read(ctx, r.conn, r, 4<<10); !errors.Is(err, context.DeadlineExceeded) || len(budget.modest.waiting) > 0 {
			t.Errorf("got %v, with %d still waiting", err, len(budget.modest.waiting))
		}
	})
}
