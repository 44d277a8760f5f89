package load

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/weirmq/weirmq/internal/stompclient"
)

type stompConn struct {
	*stompclient.Conn
	persistent bool
}

func dialSTOMP(ctx context.Context, addr string, spec Spec) (connection, error) {
	conn, err := stompclient.Dial(ctx, addr)
	return stompConn{conn, spec.Persistent}, err
}

func (c stompConn) send(lane []string, body []byte, id uint64) { c.Send(body, id, lane...) }

func (c stompConn) receipt() (receipt, error) {
	f, err := c.Read()
	if err != nil {
		return receipt{}, err
	}
	return receipt{f.Receipt(), f.Arrived}, nil
}

func (c stompConn) consume(subscriptions [][]string, subscribed func(), see func([]byte, time.Time)) error {
	look := func(f *stompclient.Frame) { see(f.Body, f.Arrived) }
	take := func(f *stompclient.Frame) {
		if look(f); c.persistent {
			c.Ack(f.Header("ack"))
		}
	}

	// A connection's frames take effect in order, so the last receipt stands for all.
	for _, headers := range subscriptions[1:] {
		c.Write("SUBSCRIBE", headers...)
	}
	err := c.Call(take, "SUBSCRIBE", subscriptions[0]...)
	subscribed()
	for err == nil {
		var f *stompclient.Frame
		if f, err = c.Read(); err == nil {
			take(f)
		}
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	// The receipt proves that the acknowledgements arrived. A message before it is one too many.
	_ = c.SetReadDeadline(time.Time{})
	return c.Call(look, "DISCONNECT")
}
