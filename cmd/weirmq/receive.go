package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/weirmq/weirmq/internal/stompclient"
)

const maxPrefetch = 100

type receiveCommand struct {
	Destination string `arg:"" help:"A queue's name, or /topic/NAME."`

	Count    int           `short:"n" placeholder:"N" help:"Stop after this many messages."`
	Timeout  time.Duration `placeholder:"DURATION" help:"Stop when no message has come for this long."`
	Selector string        `placeholder:"EXPR" help:"Take only messages that match this JMS selector."`
	JSON     bool          `name:"json" help:"Print each message with its headers, as a line of JSON."`

	Broker stompFlags `embed:""`
}

func (c *receiveCommand) Validate() error {
	if c.Count < 0 || c.Timeout < 0 {
		return errors.New("--count and --timeout must not be negative")
	}
	return nil
}

func (c *receiveCommand) Run(ctx context.Context, stdio Stdio) error {
	client, err := c.Broker.connect(ctx, 1)
	if err != nil {
		return err
	}
	defer client.close()

	r := &receiver{client: client, wanted: c.Count, prefetch: maxPrefetch}
	if c.Count > 0 {
		r.prefetch = min(max(c.Count/100, 1), maxPrefetch)
	}
	subscribe := []string{
		"id:0", stompclient.Header("destination", stompDestination(c.Destination)), "ack:client", "activemq.prefetchSize:" + strconv.Itoa(r.prefetch),
	}
	if c.Selector != "" {
		subscribe = append(subscribe, stompclient.Header("selector", c.Selector))
	}
	client.Write("SUBSCRIBE", subscribe...)

	show := bodyPrinter(stdio.Out)
	if c.JSON {
		show = func(message frame) error { return printMessage(stdio.Out, message) }
	}
	err = r.receive(ctx, c.Timeout, show)
	if unsettled := r.finish(); unsettled != nil && r.printed > 0 {
		err = errors.Join(err, fmt.Errorf("the last messages printed may be delivered again: %w", unsettled))
	}
	if err == nil && r.printed < c.Count {
		err = fmt.Errorf("received only %d of %s", r.printed, count(c.Count, "message"))
	}
	return err
}

// receiver acknowledges what it has printed. Each acknowledgement lets the
// broker send one more, so those that would bring more than is wanted wait for
// the disconnect: a message taken and given back would be marked as redelivered.
type receiver struct {
	client           *stompClient
	wanted, prefetch int

	printed int
	unacked string // the latest message printed, if it is not acknowledged
}

func (r *receiver) receive(ctx context.Context, timeout time.Duration, show func(frame) error) error {
	for r.wanted == 0 || r.printed < r.wanted {
		r.client.flush()
		var idle <-chan time.Time
		if timeout > 0 {
			idle = time.After(timeout)
		}
		select {
		case message, open := <-r.client.frames:
			if !open {
				return r.client.err
			}
			if message.refusal != nil {
				return message.refusal
			}
			ack := message.headers["ack"]
			if err := show(message); err != nil {
				return fmt.Errorf("printing a message: %w", err)
			}
			r.printed++
			r.unacked = ack
			if r.wanted == 0 || r.printed+r.prefetch <= r.wanted {
				r.acknowledge()
			}
		case <-idle:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// acknowledge covers every message printed so far.
func (r *receiver) acknowledge() {
	if r.unacked != "" {
		r.client.Write("ACK", stompclient.Header("id", r.unacked))
		r.unacked = ""
	}
}

// finish returns once the broker has confirmed the acknowledgements.
func (r *receiver) finish() error {
	r.acknowledge()
	r.client.Write("DISCONNECT", "receipt:end")
	r.client.flush()
	for answer := range r.client.frames {
		if answer.isReceipt || answer.refusal != nil {
			return answer.refusal
		}
	}
	return r.client.err
}

// bodyPrinter gives a file or pipe the exact bytes, and a terminal only what is safe.
func bodyPrinter(w io.Writer) func(frame) error {
	terminal := isTerminal(w)
	return func(message frame) error {
		body := message.body
		if terminal {
			body = []byte(printable(string(body)))
		}
		_, err := w.Write(append(body, '\n'))
		return err
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(interface{ Stat() (os.FileInfo, error) })
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

func printMessage(w io.Writer, message frame) error {
	var line messageLine
	_, hasLength := message.headers["content-length"]
	line.ID, line.Destination, line.Headers = message.headers["message-id"], message.headers["destination"], message.headers
	for _, name := range []string{"message-id", "destination", "ack", "subscription", "content-length"} {
		delete(line.Headers, name)
	}
	if utf8.Valid(message.body) {
		line.Body, line.Bytes = new(string(message.body)), hasLength
	} else {
		line.BodyBase64 = message.body
	}
	return printJSON(w, line)
}
