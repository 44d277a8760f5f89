package stomp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
)

// fastestHeartBeat is the least interval that the broker agrees to, in milliseconds.
const fastestHeartBeat = 50

var heartBeat = []byte{'\n'}

// loginError is why a CONNECT failed.
type loginError struct{ error }

var errNoCommonVersion = loginError{errors.New("no common protocol version: the broker speaks 1.0, 1.1 and 1.2")}

// logIn reads frames up to a CONNECT, and answers that. With an error it returns the frame at fault.
func (c *connection) logIn(ctx context.Context) (*frame, error) {
	p := &c.parser
	p.limit, p.limitName = min(wire.MaxLoginBytes, c.FrameLimit()), "bytes before the login"
	for {
		f, err := p.next(ctx)
		if err == nil && p.consumed > wire.MaxLoginBytes {
			err = p.tooLong()
		}
		if err != nil {
			return f, err
		}
		switch string(f.command) {
		case "CONNECT", "STOMP":
			return f, c.connect(ctx, f)
		case "DISCONNECT":
			return f, errDisconnected
		case "SEND", "SUBSCRIBE", "UNSUBSCRIBE", "ACK", "NACK", "BEGIN", "COMMIT", "ABORT":
			c.writeRefusal(refuse(f, errors.New("not connected: the first frame must be CONNECT")))
		default:
			return f, unknownCommand(f)
		}
	}
}

func unknownCommand(f *frame) error {
	name, _, _ := bytes.Cut(f.command, []byte(":")) // a stray header's value stays out of the log
	return malformed(fmt.Sprintf("unknown STOMP command %q", clip(name)))
}

func (c *connection) connect(ctx context.Context, f *frame) error {
	v, ok := chooseVersion(f)
	if !ok {
		return errNoCommonVersion
	}
	sends, wants, err := heartBeats(f)
	if err != nil {
		return err
	}
	login := session.Login{Protocol: "stomp", User: f.text("login"), Password: f.text("passcode"), ClientID: f.text("client-id")}
	switch err := c.Admit(login); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return loginError{err}
	}
	c.hasClientID = login.ClientID != ""
	c.lastID.Producer = c.session.ID() + ":-1:1"
	c.Write(func(b []byte) []byte { return c.appendConnected(b, f, v, fmt.Sprintf("%d,%d", wants, sends)) })

	c.encoder.version, c.parser.version = v, v
	c.parser.limit, c.parser.limitName = c.FrameLimit(), "bytes in a frame (maxFrameSize)"
	// ActiveMQ looks once in each period, and so puts up with as much as two.
	c.silence = time.Duration(min(2*max(c.HeartBeatGrace, 1)*float64(sends), 1<<40)) * time.Millisecond
	c.parser.in.SetIdleTimeout(c.silence)
	if wants > 0 {
		c.KeepAlive(time.Duration(wants)*time.Millisecond, heartBeat)
	}
	return nil
}

// appendConnected runs while the encoder is still at 1.0, since no version escapes this frame.
func (c *connection) appendConnected(b []byte, f *frame, v version, beats string) []byte {
	e := &c.encoder
	b = append(b, "CONNECTED\n"...)
	b = e.appendHeader(b, "server:", "WeirMQ/"+c.Version)
	b = e.appendHeader(b, "version:", versionNames[v])
	b = e.appendHeader(b, "heart-beat:", beats)
	if c.hasClientID {
		b = e.appendHeader(b, "session:", f.text("client-id"))
	} else {
		b = e.appendHeader(b, "session:", c.session.ID())
	}
	request, ok := f.get("request-id")
	if !ok {
		request, ok = f.get("receipt")
	}
	if ok {
		b = e.appendHeader(b, "response-id:", string(request))
		b = e.appendHeader(b, "receipt-id:", string(request))
	}
	return append(b, "\n"+frameEnd...)
}

func chooseVersion(f *frame) (best version, found bool) {
	offer, ok := f.get("accept-version")
	if !ok {
		return v10, true
	}
	for name := range strings.SplitSeq(string(offer), ",") {
		if i := slices.Index(versionNames[:], strings.TrimSpace(name)); i >= 0 {
			best, found = max(best, version(i)), true
		}
	}
	return best, found
}

// heartBeats returns the agreed intervals from and to the client, in milliseconds.
func heartBeats(f *frame) (sends, wants int64, err error) {
	text, ok := f.get("heart-beat")
	if !ok {
		return 0, 0, nil
	}
	var agreed [2]int64
	first, second, _ := strings.Cut(string(text), ",")
	for i, part := range []string{first, second} {
		n, err := strconv.ParseUint(strings.TrimSpace(part), 10, 40)
		if err != nil {
			return 0, 0, loginError{fmt.Errorf("heart-beat must be two numbers of milliseconds, such as 10000,10000, not %q", clip(text))}
		}
		if n > 0 {
			agreed[i] = max(int64(n), fastestHeartBeat)
		}
	}
	return agreed[0], agreed[1], nil
}
