package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/weirmq/weirmq/broker/internal/convert"
	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

const (
	usualBody = 4096 // bytes of each body in a page
	// A page ends early when it has taken this long, or has this many bytes.
	pageTime  = 2 * time.Second
	pageBytes = 8 << 20
	// maxText is the longest body that is given as text.
	maxText = 1 << 20
)

type messagePage struct {
	Depth int               `json:"depth"`
	Items []operate.Message `json:"items"`
	Next  string            `json:"next,omitempty"`
}

func browseMessages(r *request) error { return r.answerPage(false) }
func browseSchedule(r *request) error { return r.answerPage(true) }

func (r *request) answerPage(schedule bool) error {
	q, err := r.question(operate.Browse)
	maxBody, bodyErr := r.number("maxBody", usualBody, 0, math.MaxInt32)
	if err = cmp.Or(err, bodyErr); err != nil {
		return err
	}
	q.Schedule = schedule
	page, err := r.browse(q, maxBody, pageTime)
	if err != nil {
		return err
	}
	return r.answer(page)
}

func (r *request) browse(q operate.Request, maxBody int, patience time.Duration) (messagePage, error) {
	page, bytes := messagePage{Items: []operate.Message{}}, 0
	for giveUp := time.Now().Add(patience); ; {
		var step operate.Step
		if err := r.ask(q, &step); err != nil {
			return page, err
		}
		for _, m := range step.Messages {
			present(&m, maxBody)
			page.Items, bytes = append(page.Items, m), bytes+weigh(&m)
		}
		page.Depth, q.After, q.Through, q.Limit = step.Depth, step.After, step.Through, q.Limit-len(step.Messages)
		if !step.More {
			return page, nil
		}
		if q.Limit <= 0 || bytes >= pageBytes || time.Now().After(giveUp) {
			page.Next = strconv.FormatUint(step.After, 10)
			return page, nil
		}
	}
}

func weigh(m *operate.Message) int {
	bytes := len(m.Body) + len(m.BodyBase64) + len(m.PayloadBase64) + len(m.CorrelationID) + len(m.Type) + len(m.GroupID)
	for _, p := range m.Properties {
		bytes += len(p.Name) + len(p.Value)
	}
	return bytes
}

// present gives a message its body as text where it has one, and cuts the body to so many bytes unless that is 0.
func present(m *operate.Message, maxBody int) {
	stored := m.BodyBase64
	if decoded, err := m.Decode(); err == nil {
		if text, isText, _ := readable(decoded); isText && utf8.Valid(text) {
			if maxBody > 0 && len(text) > maxBody {
				end := maxBody
				for !utf8.RuneStart(text[end]) {
					end--
				}
				text, m.Truncated, stored = text[:end], true, nil
			}
			if len(text) <= max(maxText, maxBody) {
				if m.Body = string(text); decoded.Encoding <= segment.Advisory {
					stored = nil
				}
			}
		} else if maxBody > 0 && !bytes.Equal(text, stored) {
			m.PayloadBase64, m.Truncated = bytes.Clone(text[:min(len(text), maxBody)]), len(text) > maxBody
		}
	}
	if m.BodyBase64 = stored; maxBody > 0 && len(stored) > maxBody {
		m.BodyBase64, m.Truncated = append([]byte(nil), stored[:maxBody]...), true
	}
}

// readable returns a body as an HTTP client can use it: a map as JSON, and what only Java can read as it is stored.
func readable(m *segment.Message) (body []byte, isText bool, err error) {
	switch m = convert.ToJMS(m); m.Encoding {
	case segment.JMSStream, segment.JMSObject, segment.JMSBlob:
		return m.Body, false, nil
	case segment.JMSMap:
		entries, err := jmsbody.Map(m)
		if err != nil {
			return nil, false, err
		}
		object := map[string]any{}
		for name, value := range entries.All() {
			object[name] = jsonValue(value)
		}
		body, err = json.Marshal(object)
		return body, true, err
	}
	body, isText, err = jmsbody.Plain(m)
	return body, isText && err == nil, err
}

func jsonValue(v segment.Value) any {
	text := operate.Text(v)
	switch {
	case v.Type == segment.Null:
		return nil
	case v.Type != segment.Char && v.Type < segment.String && json.Valid([]byte(text)):
		return json.RawMessage(text)
	}
	return text
}

func (r *request) message() (m operate.Message, err error) {
	body, err := r.body(r.jsonLimit())
	if err != nil {
		return m, err
	}
	return m, decodeJSON(body, &m)
}

func sendJSON(r *request) error {
	given, err := r.message()
	if err != nil {
		return err
	}
	given.ID, given.Original = "", ""
	m, err := given.Decode()
	switch {
	case err != nil:
		return invalid("%v", err)
	case m.Encoding == segment.Advisory:
		return invalid("only the broker makes advisories")
	case !given.Due.IsZero() || given.Repeats != 0:
		return invalid("due and repeats are for import; schedule a message with the property AMQ_SCHEDULED_DELAY")
	}
	sent, err := r.send(m)
	if err != nil {
		return err
	}
	return r.answer(sent)
}

type receipt struct {
	ID      string `json:"id"`
	TraceID string `json:"traceId,omitempty"`
	// Reached is unknown if the owner changed during the send, or is of an older release.
	Reached json.RawMessage `json:"reached,omitempty"`
}

// send returns once the message is confirmed.
func (r *request) send(m *segment.Message) (sent receipt, err error) {
	if err := r.admit(m); err != nil {
		return sent, err
	}
	sent.Reached, err = r.await(func(reply session.Reply) {
		m.ID = segment.MessageID{Producer: r.session.ID() + ":-1:1", Sequence: 1}
		m.Timestamp = cmp.Or(m.Timestamp, time.Now().UnixMilli())
		r.session.Send(m, 1, reply)
	})
	if sent.ID = m.ID.String(); m.Trace.Sampled() {
		sent.TraceID = hex.EncodeToString(m.Trace.TraceID[:])
	}
	return sent, err
}

// admit refuses a message that is too large, or whose body an instance of an older release would lose.
func (r *request) admit(m *segment.Message) error {
	if limit := r.client.Wire.FrameLimit(); len(m.Body)+len(m.Properties)+len(m.CorrelationID)+len(m.Type)+len(m.GroupID) > limit {
		return failure(http.StatusRequestEntityTooLarge, "over the limit of %d bytes in a message", limit)
	}
	if m.Encoding != segment.AMQP {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), answerTime)
	defer cancel()
	return r.api.Hub.RequireFormat(ctx, 2, "a message in the encoding amqp")
}
