package httpapi

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/segment"
)

// One step of an import has at most so many lines, and ends after so many bytes.
const (
	importLinesAtOnce = 2048
	importBytesAtOnce = 1 << 20
)

// exporter writes the lines of an export.
type exporter struct {
	*request
	counts operate.Counts
}

func export(r *request) error {
	q, err := r.question(operate.Inventory)
	if err != nil {
		return err
	}
	var inventory []operate.Stock
	if err := r.ask(q, &inventory); err != nil {
		return err
	}
	r.w.Header().Set("Content-Type", "application/jsonl")
	r.w.Header().Set("Content-Disposition", `attachment; filename="weirmq.jsonl"`)
	e := &exporter{request: r}
	if err := e.writeAll(q, inventory); err != nil {
		// The status has gone out, so only a broken response can tell every client that this is no backup.
		allowWriting(r.w, 0)
		_ = encodeJSON(r.w, problem{err.Error()})
		_ = http.NewResponseController(r.w).Flush()
		panic(http.ErrAbortHandler)
	}
	return nil
}

func (e *exporter) writeAll(asked operate.Request, inventory []operate.Stock) error {
	for _, stock := range inventory {
		if stock.Subscription == nil && !isSingle(stock.Destination) {
			continue // a standing pattern keeps no messages, and comes back with its consumer
		}
		if err := e.writeLine(stock.Line); err != nil {
			return err
		}
		if stock.Depth == 0 {
			continue
		}
		q, keeper := operate.Request{Destination: stock.Destination}, stock.Subscription
		if keeper != nil {
			q.ClientID, q.Subscription = keeper.ClientID, keeper.Name
			keeper = &operate.Subscription{ClientID: keeper.ClientID, Name: keeper.Name, Destination: keeper.Destination}
		}
		// What has been deleted since the inventory has nothing left to export.
		if err := e.writeMessages(q, keeper); err != nil && statusOf(err) != http.StatusNotFound {
			return err
		}
	}
	if err := e.writeMessages(operate.Request{Schedule: true, Destination: asked.Destination}, nil); err != nil {
		return err
	}
	if err := e.writeRetained(asked.Destination); err != nil {
		return err
	}
	return e.writeLine(operate.Line{End: &e.counts})
}

func (e *exporter) writeRetained(asked segment.Destination) error {
	var topics []segment.Destination
	if err := e.ask(operate.Request{Op: operate.Retaining, Destination: asked}, &topics); statusOf(err) == http.StatusBadRequest {
		return nil // the owner is of the first release, which cannot list them
	} else if err != nil {
		return err
	}
	write := func(m *operate.Message) error { return e.writeMessage(operate.Line{Retained: true, Message: m}) }
	for _, topic := range topics {
		if err := e.eachMessage(operate.Request{Op: operate.Retained, Destination: topic}, write); err != nil {
			return err
		}
	}
	return e.eachMessage(operate.Request{Op: operate.RetainedByMQTT, Destination: asked}, write)
}

func (e *exporter) writeMessages(q operate.Request, keeper *operate.Subscription) error {
	q.Op = operate.Browse
	return e.eachMessage(q, func(m *operate.Message) error { return e.writeMessage(operate.Line{Subscription: keeper, Message: m}) })
}

func (e *exporter) writeMessage(line operate.Line) error {
	m := line.Message
	present(m, 0)
	m.Entry, m.HeldBy, m.TraceID = 0, "", ""
	return e.writeLine(line)
}

// eachMessage goes through all the steps of a request for messages.
func (r *request) eachMessage(q operate.Request, visit func(*operate.Message) error) error {
	q.Limit = maxPage
	for more := true; more; {
		var step operate.Step
		if err := r.ask(q, &step); err != nil {
			return err
		}
		for i := range step.Messages {
			if err := visit(&step.Messages[i]); err != nil {
				return err
			}
		}
		q.After, q.Through, more = step.After, step.Through, step.More
	}
	return nil
}

func (e *exporter) writeLine(line operate.Line) error {
	size := 0
	if line.Message != nil {
		size = weigh(line.Message)
	}
	allowWriting(e.w, size)
	e.counts.Add(line)
	return encodeJSON(e.w, line)
}

// importer hands lines to the shard in batches.
type importer struct {
	*request
	asked      operate.Request // its destination says which lines count
	run        string
	duplicates bool

	lines   []operate.Line
	numbers []int
	counts  operate.Counts
}

func importLines(r *request) error {
	number, err := r.number("firstLine", 1, 1, 1<<31-1)
	if err = cmp.Or(err, r.oneOf("duplicates", "true")); err != nil {
		return err
	}
	body, err := r.body(r.jsonLimit())
	if err == nil {
		body, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	}
	if err != nil {
		return err
	}
	im, size := &importer{request: r}, 0
	im.asked.Destination = operate.ParseDestination(r.query.Get("destination"))
	im.run, im.duplicates = fmt.Sprintf("%.100s", cmp.Or(r.query.Get("run"), rand.Text())), r.query.Has("duplicates")
	defer r.api.stocks.rest()
	defer func() { r.tally(im.counts.Messages) }()
	number--
	for text := range bytes.Lines(body) {
		number++
		line, err := im.parse(text)
		if err != nil {
			if earlier := im.flush(); earlier != nil {
				return earlier
			}
			return lineError(number, err)
		}
		if line == nil {
			continue
		}
		im.lines, im.numbers, size = append(im.lines, *line), append(im.numbers, number), size+len(text)
		if len(im.lines) >= importLinesAtOnce || size >= importBytesAtOnce {
			if err := im.flush(); err != nil {
				return err
			}
			size = 0
		}
	}
	if err := im.flush(); err != nil {
		return err
	}
	return r.answer(im.counts)
}

func lineError(number int, err error) error {
	return fmt.Errorf("line %d: %w (the lines before it are imported)", number, err)
}

// parse returns nil for a line that adds nothing.
func (im *importer) parse(text []byte) (*operate.Line, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil
	}
	var line operate.Line
	if err := decodeJSON(text, &line); err != nil {
		return nil, err
	}
	kinds := 0
	for _, has := range []bool{!line.Destination.IsZero(), line.Subscription != nil || line.Message != nil, line.End != nil} {
		if has {
			kinds++
		}
	}
	switch {
	case kinds != 1:
		return nil, invalid("a line has one of destination, subscription, message and end")
	case line.Retained && (line.Message == nil || line.Subscription != nil || !line.Message.Due.IsZero()):
		return nil, invalid("retained goes with a message that has no subscription and no due time")
	case line.End != nil || !im.wants(&line):
		return nil, nil
	case line.Message == nil:
		return &line, nil
	}
	m, err := line.Message.Decode()
	if err != nil {
		return nil, invalid("%v", err)
	}
	if err = im.admit(m); err == nil && line.Retained && isFromMQTT(m) {
		err = im.api.Hub.RequireFormat(im.Context(), 2, "the retained messages of MQTT")
	}
	if err != nil {
		return nil, err
	}
	there, err := im.isThere(&line, m)
	if there {
		im.counts.Skipped++
		return nil, nil
	}
	return &line, err
}

// wants picks the lines that an export of the same destination would have.
func (im *importer) wants(line *operate.Line) bool {
	d := line.Destination
	if line.Subscription != nil && !line.Subscription.Destination.IsZero() {
		d = line.Subscription.Destination
	} else if line.Message != nil {
		d = operate.ParseDestination(line.Message.Destination)
	}
	return im.asked.Concerns(d)
}

func isFromMQTT(m *segment.Message) bool {
	_, hasQoS := m.Properties.Get(link.QoSProperty)
	return hasQoS
}

func (im *importer) flush() error {
	lines, numbers := im.lines, im.numbers
	im.lines, im.numbers = nil, nil
	if len(lines) == 0 {
		return nil
	}
	return im.submit(lines, numbers)
}

// submit halves a batch that the shard refuses, until it has the line at fault.
func (im *importer) submit(lines []operate.Line, numbers []int) error {
	err := im.askPatiently(operate.Request{Op: operate.Import, Lines: lines}, nil)
	switch status, half := statusOf(err), len(lines)/2; {
	case err == nil:
		for _, line := range lines {
			im.counts.Add(line)
		}
		return nil
	case status == http.StatusServiceUnavailable:
		return fmt.Errorf("lines %d to %d may or may not be imported, and those before them are: %w", numbers[0], numbers[len(numbers)-1], err)
	case half == 0 || status == http.StatusInsufficientStorage:
		return lineError(numbers[0], err)
	default:
		if err := im.submit(lines[:half], numbers[:half]); err != nil {
			return err
		}
		return im.submit(lines[half:], numbers[half:])
	}
}
