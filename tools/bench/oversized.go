package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// oversizedFrames never end: each is an opening and a filler to repeat.
var oversizedFrames = []struct{ name, opening, filler string }{
	{"a declared body of 2 GB", "SEND\ndestination:/queue/big\ncontent-length:2000000000\n\n", "x"},
	{"an endless header", "SEND\ndestination:/queue/big\nlong:", "x"},
	{"endless headers", "SEND\ndestination:/queue/big\n", "name:value\n"},
	{"an endless body", "SEND\ndestination:/queue/big\n\n", "x"},
}

type oversizedCheck struct {
	Connections int `default:"16" help:"Connections at once, for each of four kinds of frame."`
	Size        int `default:"256" help:"MiB that a connection sends at most."`
}

func (o oversizedCheck) Run(ctx context.Context, c *capacityCommand) error {
	return c.check(ctx, weirMQ{}, o.drive, 0)
}

func (o oversizedCheck) drive(ctx context.Context, t *target, _ time.Duration) ([]figure, error) {
	var figures []figure
	for _, frame := range oversizedFrames {
		filler := bytes.Repeat([]byte(frame.filler), 1<<20/len(frame.filler))
		var refused atomic.Int64
		var group errgroup.Group
		began := time.Now()
		for range o.Connections {
			group.Go(func() error {
				told, err := o.overfeed(ctx, t.front().STOMP, frame.opening, filler)
				if told {
					refused.Add(1)
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return figures, err
		}
		took := time.Since(began)
		usage, err := t.front().Usage()
		if err != nil {
			return figures, err
		}
		figures = append(figures,
			figure{fmt.Sprintf("%s: refused, of %d", frame.name, o.Connections), float64(refused.Load())},
			figure{frame.name + ": ms in all", millis(took)},
			figure{frame.name + ": peak RSS so far, MB", megabytes(usage.PeakRSS)})
	}
	return figures, t.stillServes(ctx)
}

// overfeed reports whether the broker answered a frame with an ERROR and hung up.
func (o oversizedCheck) overfeed(ctx context.Context, addr, opening string, filler []byte) (bool, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return false, err
	}
	answer := make(chan bool, 1)
	go func() {
		said, err := io.ReadAll(conn)
		answer <- bytes.Contains(said, []byte("ERROR\n")) && !errors.Is(err, os.ErrDeadlineExceeded)
		conn.Close()
	}()
	_, err = conn.Write([]byte("CONNECT\naccept-version:1.2\nhost:localhost\n\n\x00" + opening))
	for sent := 0; err == nil && sent < o.Size; sent++ {
		_, err = conn.Write(filler)
	}
	return <-answer, ctx.Err()
}
