package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/weirmq/weirmq/internal/stompclient"
)

// pagingPatience is how long a paging load waits for any one frame.
const pagingPatience = 3 * time.Minute

var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 64<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
})

// noiseOf returns what follows the number in a body. It does not compress, which is the worst case for memory and reads.
func noiseOf(number, size int) []byte { return noise()[number*size%(len(noise())-size):][:size-8] }

func (p *pagingRun) dial(headers ...string) (*stompclient.Conn, error) {
	conn, err := stompclient.Dial(p.ctx, p.front().STOMP, headers...)
	if err == nil {
		context.AfterFunc(p.ctx, func() { conn.Close() })
	}
	return conn, err
}

// fill sends so many more messages, numbered on from the last, and waits for a receipt after each 400 kB.
func (p *pagingRun) fill(count, size int, headers func(number int) []string) error {
	conn, err := p.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	return p.fillOn(conn, count, size, headers)
}

func (p *pagingRun) fillOn(conn *stompclient.Conn, count, size int, headers func(number int) []string) error {
	var body []byte
	p.stored += int64(count * size)
	for end, window := p.sent+count, max(1, 400_000/size); p.sent < end; {
		body = append(binary.BigEndian.AppendUint64(body[:0], uint64(p.sent)), noiseOf(p.sent, size)...)
		own := headers(p.sent)
		if p.sent++; p.sent%window != 0 && p.sent != end {
			conn.Send(body, 0, own...)
			continue
		}
		conn.Send(body, 1, own...)
		if _, err := readSoon(conn); err != nil {
			return err
		}
	}
	return nil
}

func readSoon(conn *stompclient.Conn) (*stompclient.Frame, error) {
	if err := conn.SetReadDeadline(time.Now().Add(pagingPatience)); err != nil {
		return nil, err
	}
	return conn.Read()
}

// taker is a consumer that audits what it gets.
type taker struct {
	*stompclient.Conn
	seen    []bool
	keep    bool                        // it acknowledges nothing
	follows func(last, number int) bool // if set, the order that is promised
}

func (p *pagingRun) taker(login ...string) (*taker, error) {
	conn, err := p.dial(login...)
	return &taker{Conn: conn}, err
}

func (t *taker) subscribe(destination string, prefetch int, headers ...string) {
	t.Write("SUBSCRIBE", append(headers, "id:"+destination, "destination:"+destination, "ack:client-individual",
		fmt.Sprint("activemq.prefetchSize:", prefetch))...)
}

// take reads so many messages, each of which must be whole and new.
func (t *taker) take(count int) error {
	for got, last := 0, -1; got < count; {
		f, err := readSoon(t.Conn)
		if err != nil {
			return fmt.Errorf("after %d of %d messages: %w", got, count, err)
		}
		if !f.Is("MESSAGE") {
			continue
		}
		if len(f.Body) < 8 {
			return fmt.Errorf("a message has only %d bytes", len(f.Body))
		}
		number := int(binary.BigEndian.Uint64(f.Body) & (1<<28 - 1))
		if number >= len(t.seen) {
			t.seen = append(t.seen, make([]bool, number+1-len(t.seen))...)
		}
		switch {
		case !bytes.Equal(f.Body[8:], noiseOf(number, len(f.Body))):
			return fmt.Errorf("message %d is damaged", number)
		case t.seen[number]:
			return fmt.Errorf("message %d came twice", number)
		case t.follows != nil && last >= 0 && !t.follows(last, number):
			return fmt.Errorf("message %d came after %d", number, last)
		case !t.keep:
			t.Ack(f.Header("ack"))
		}
		t.seen[number], last, got = true, number, got+1
	}
	return t.Flush()
}

func ascending(last, number int) bool { return number > last }

// drain takes so many messages from a destination on a connection of its own.
func (p *pagingRun) drain(destination string, prefetch, count int, follows func(last, number int) bool) error {
	t, err := p.taker()
	if err != nil {
		return err
	}
	defer t.Close()
	t.follows = follows
	t.subscribe(destination, prefetch)
	if err := t.take(count); err != nil {
		return err
	}
	return t.Call(nil, "DISCONNECT")
}
