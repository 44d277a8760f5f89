package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weirmq/weirmq/internal/stompclient"
)

const (
	maxWindow = 65536
	// stallNotice is how long confirmations may stand still before the user is told.
	stallNotice = 5 * time.Second
)

type sendCommand struct {
	Destination string  `arg:"" optional:"" help:"A queue's name, or /topic/NAME. Only --json can do without."`
	Body        *string `arg:"" optional:"" help:"The message. Without it, each line of standard input that is not empty is one."`

	Header        []header `short:"H" sep:"none" placeholder:"NAME=VALUE" help:"A header of every message, such as priority=9 or region=eu."`
	JSON          bool     `name:"json" env:"-" help:"Each line is a message with its headers, as receive --json writes it."`
	NonPersistent bool     `help:"Let the broker keep the messages in memory only."`
	Window        int      `default:"1000" placeholder:"N" help:"How many messages may be unconfirmed at once (default 1000)."`

	Broker stompFlags `embed:""`
}

// header is a flag of the form name=value or name:value.
type header struct{ name, value string }

func (h *header) UnmarshalText(text []byte) error {
	given := string(text)
	at := strings.IndexAny(given, "=:")
	if at < 0 || strings.TrimSpace(given[:at]) == "" {
		return fmt.Errorf("%q is not of the form name=value", given)
	}
	h.name, h.value = strings.TrimSpace(given[:at]), given[at+1:]
	if given[at] == ':' {
		h.value = strings.TrimLeft(h.value, " ") // as curl's users write it
	}
	return nil
}

func (c *sendCommand) Validate() error {
	if c.Destination == "" && !c.JSON {
		return errors.New(`expected "<destination>"`)
	}
	if c.Window < 1 || c.Window > maxWindow {
		return fmt.Errorf("--window must be from 1 to %d", maxWindow)
	}
	for _, h := range c.Header {
		if isFraming(h.name) {
			return fmt.Errorf("the header %s cannot be set with -H", h.name)
		}
	}
	return nil
}

// isFraming reports whether a header is about the frame rather than its message.
func isFraming(name string) bool {
	return name == "destination" || name == "receipt" || name == "content-length" || name == "transaction"
}

func (c *sendCommand) Run(ctx context.Context, stdio Stdio) error {
	client, err := c.Broker.connect(ctx, c.Window+1)
	if err != nil {
		return err
	}
	defer client.close()

	s := &sender{client: client, window: c.Window, notices: stdio.Err}
	reading, stop := context.WithCancel(ctx)
	defer stop()
	bodies := make(chan input, 64)
	go c.readBodies(reading, stdio.In, bodies)

	if err := s.send(ctx, bodies); err != nil {
		return fmt.Errorf("%w\nconfirmed: %d of %s sent", err, s.confirmed, count(s.sent, "message"))
	}
	if c.Body == nil {
		fmt.Fprintln(stdio.Err, count(s.confirmed, "message"), "confirmed")
	}
	client.Write("DISCONNECT")
	client.flush()
	return nil
}

// headers adds the command line's to a message's own. Of two with one name, the later counts.
func (c *sendCommand) headers(destination string, values map[string]string) (lines []string) {
	values["destination"] = stompDestination(cmp.Or(c.Destination, destination))
	if c.NonPersistent || values["persistent"] == "" {
		values["persistent"] = strconv.FormatBool(!c.NonPersistent)
	}
	for _, h := range c.Header {
		values[h.name] = h.value
	}
	for name, value := range values {
		lines = append(lines, stompclient.Header(name, value))
	}
	return lines
}

// input is a message to send, or the error that ended the input.
type input struct {
	body    []byte
	headers []string
	isBytes bool
	err     error
}

func (c *sendCommand) readBodies(ctx context.Context, in io.Reader, bodies chan<- input) {
	headers, number := c.headers("", map[string]string{}), 1
	offer := func(next input) bool {
		if next.headers = headers; c.JSON && next.err == nil {
			var err error
			if next, err = c.decode(next.body); err != nil {
				next.err = fmt.Errorf("line %d: %w", number, err)
			}
		}
		select {
		case bodies <- next:
			return next.err == nil
		case <-ctx.Done():
			return false
		}
	}
	if c.Body != nil {
		offer(input{body: []byte(*c.Body)})
		close(bodies)
		return
	}
	// A Scanner would search a long line again after every read.
	limited := &io.LimitedReader{R: transform.NewReader(in, unicode.BOMOverride(transform.Nop))}
	lines := bufio.NewReaderSize(limited, 64<<10)
	for ; ; number++ {
		limited.N = stompclient.MaxFrameSize
		line, err := lines.ReadBytes('\n')
		line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		if c.JSON {
			line = bytes.TrimSpace(line)
		}
		switch {
		case limited.N <= 0:
			offer(input{err: fmt.Errorf("a line is over the limit of %d bytes", stompclient.MaxFrameSize)})
			return
		case err != nil && !errors.Is(err, io.EOF):
			offer(input{err: fmt.Errorf("reading standard input: %w", err)})
			return
		case len(line) > 0 && !offer(input{body: line}):
			return
		case err != nil:
			close(bodies)
			return
		}
	}
}

// sender keeps a window of messages on their way.
type sender struct {
	client  *stompClient
	window  int
	notices io.Writer

	sent, confirmed, refused int
}

// send stops sending at the first failure, and returns it once the fate of all earlier messages is known.
func (s *sender) send(ctx context.Context, bodies <-chan input) (failure error) {
	interrupted := ctx.Done()
	fail := func(err error) { failure, bodies, interrupted = cmp.Or(failure, err), nil, nil }
	stalled := time.NewTimer(stallNotice)
	defer stalled.Stop()
	for bodies != nil || s.unanswered() > 0 {
		next := bodies
		if s.unanswered() >= s.window {
			next = nil
		}
		if len(next) == 0 {
			s.client.flush()
		}
		select {
		case in, more := <-next:
			if !more || in.err != nil {
				failure, bodies = in.err, nil
				continue
			}
			if s.unanswered() == 0 {
				stalled.Reset(stallNotice)
			}
			s.write(in)
		case answer, open := <-s.client.frames:
			if !open {
				return cmp.Or(failure, s.client.err)
			}
			stalled.Reset(stallNotice)
			if err := s.take(answer); err != nil {
				fail(err)
			}
		case <-stalled.C:
			if s.unanswered() > 0 {
				fmt.Fprintln(s.notices, "weirmq: still waiting for the broker to confirm; the destination may be full, or the store slow")
			}
		case <-interrupted:
			fail(errInterrupted)
		}
	}
	return failure
}

func (s *sender) unanswered() int { return s.sent - s.confirmed - s.refused }

func (s *sender) write(in input) {
	s.sent++
	// A length makes it a BytesMessage for JMS consumers, so text goes without.
	if in.isBytes || bytes.IndexByte(in.body, 0) >= 0 || !utf8.Valid(in.body) {
		s.client.Send(in.body, uint64(s.sent), in.headers...)
	} else {
		s.client.SendText(in.body, uint64(s.sent), in.headers...)
	}
}

func (s *sender) take(answer frame) error {
	number := answer.headers["receipt-id"]
	switch {
	case answer.isReceipt:
		s.confirmed++
		return nil
	case number != "":
		s.refused++
		return fmt.Errorf("message %s was refused: %w", number, answer.refusal)
	}
	return answer.refusal
}
