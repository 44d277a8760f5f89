package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
)

const (
	answerTime = 30 * time.Second // for each answer of the shard
	bodyTime   = 5 * time.Minute  // for a request's body to arrive
	// A client has writeTime to take a response, and more for each byte.
	writeTime = time.Minute
	byteTime  = time.Second / (64 << 10)
)

// request is a request of a known user.
type request struct {
	*http.Request
	w      http.ResponseWriter
	api    *API
	client Client
	query  url.Values

	login   session.Login
	access  operate.Access
	session *session.Session // nil until the shard is needed
	touched *int             // for the audit log

	readsHistory bool // it has a place among the readers
	answered     bool // its whole response is written
}

// statusError is a refusal with its HTTP status.
type statusError struct {
	status int
	text   string
}

func (e *statusError) Error() string { return e.text }

func failure(status int, format string, args ...any) error {
	return &statusError{status, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error {
	return failure(http.StatusBadRequest, format, args...)
}

var statuses = map[link.Code]int{
	link.Invalid: http.StatusBadRequest, link.BadSelector: http.StatusBadRequest,
	link.Unauthenticated: http.StatusUnauthorized, link.Forbidden: http.StatusForbidden,
	link.BadDestination: http.StatusNotFound, link.ClientIDInUse: http.StatusConflict,
	link.OverLimit: http.StatusRequestEntityTooLarge, link.NoSpace: http.StatusInsufficientStorage,
	link.Damaged: http.StatusInternalServerError,
}

func statusOf(err error) int {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status
	}
	if e, ok := errors.AsType[*link.Error](err); ok && statuses[e.Code] != 0 {
		return statuses[e.Code]
	}
	return http.StatusServiceUnavailable
}

type problem struct {
	Error string `json:"error"`
}

// toldError is a failure that the response has told of already.
type toldError struct{ error }

func refuse(w http.ResponseWriter, err error) {
	if _, told := errors.AsType[toldError](err); told {
		return
	}
	status := statusOf(err)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="WeirMQ", charset="UTF-8"`)
	}
	var body bytes.Buffer
	_ = encodeJSON(&body, problem{err.Error()}) // it has only a text
	writeWhole(w, status, "application/json", body.Bytes())
}

func encodeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func allowWriting(w http.ResponseWriter, bytes int) {
	// A broken connection fails its write anyway.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTime + time.Duration(bytes)*byteTime))
}

func writeWhole(w http.ResponseWriter, status int, contentType string, body []byte) {
	allowWriting(w, len(body))
	if status != http.StatusNoContent {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // nobody is left to tell
}

// write sends the whole response, and returns nil for its handler to return.
func (r *request) write(status int, contentType string, body []byte) error {
	r.answered = true
	writeWhole(r.w, status, contentType, body)
	return nil
}

func (r *request) answer(value any) error { return r.answerWith(http.StatusOK, value) }

func (r *request) answerWith(status int, value any) error {
	var body bytes.Buffer
	if err := encodeJSON(&body, value); err != nil {
		return err
	}
	return r.write(status, "application/json", body.Bytes())
}

// done answers that there is nothing to say, unless there is an error.
func (r *request) done(err error) error {
	if err != nil {
		return err
	}
	return r.write(http.StatusNoContent, "", nil)
}

// number reads a parameter that must lie in a range.
func (r *request) number(name string, usual, least, most int) (int, error) {
	text := r.query.Get(name)
	if text == "" {
		return usual, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, invalid("%s is %.100q, and must be a whole number from %d to %d", name, text, least, most)
	}
	return n, nil
}

// body reads the body under the instance's allowance for large frames.
func (r *request) body(limit int) (body []byte, err error) {
	budget := r.client.Wire.Budget
	switch {
	case r.ContentLength > int64(limit):
		err = wire.ErrTooLong
	case r.ContentLength >= 0:
		body, err = budget.Read(r.Context(), r.client.Conn, r.Body, int(r.ContentLength))
	default:
		body, err = budget.ReadAll(r.Context(), r.client.Conn, r.Body, limit)
	}
	switch {
	case errors.Is(err, wire.ErrTooLong):
		return nil, failure(http.StatusRequestEntityTooLarge, "over the limit of %d bytes in this request's body", limit)
	case err != nil:
		return nil, invalid("reading the body: %v", err)
	}
	return body, http.NewResponseController(r.w).SetReadDeadline(time.Time{})
}

// jsonLimit has room for the largest message in base64.
func (r *request) jsonLimit() int { return r.client.Wire.FrameLimit() * 3 / 2 }

// decodeJSON reads one value, and overlooks nothing in it.
func decodeJSON(text []byte, into any) error {
	if !utf8.Valid(text) {
		return invalid("the text is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return invalid("%s cannot be a JSON %.100s", wrong.Field, wrong.Value)
		}
		return invalid("not the expected JSON object: %.300v", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return invalid("there is more after the JSON object; in JSON Lines, each ends with a line feed and no comma")
	}
	return nil
}

// connect opens the request's session if it has none.
func (r *request) connect() error {
	if r.session != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), answerTime)
	defer cancel()
	r.session = r.api.Hub.Open()
	err := r.session.Connect(ctx, r.login)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the owner did not answer in %v; see /readyz", answerTime)
	}
	return err
}

func (r *request) closeSession() {
	if r.session != nil {
		r.session.Close(nil)
	}
}

// await makes one call of the request's session, and waits for its outcome.
func (r *request) await(call func(session.Reply)) ([]byte, error) {
	if err := r.connect(); err != nil {
		return nil, err
	}
	return await(r.Context(), r.session, call)
}

func await(ctx context.Context, s *session.Session, call func(session.Reply)) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	answer, err := s.Await(ctx, call)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no confirmation came in %v, and the request may yet take effect; flow control or the store may be holding it", answerTime)
	}
	return answer, err
}

var errOlderOwner = failure(http.StatusNotImplemented, "the instance that owns the shard has an older release, which cannot do this; upgrade or stop it")

// ask puts a request to the shard, and reads the answer into a value unless that is nil.
func (r *request) ask(question operate.Request, into any) error {
	encoded, err := json.Marshal(question)
	if err != nil {
		return err
	}
	answer, err := r.await(func(reply session.Reply) { r.session.Operate(encoded, reply) })
	if refusal, ok := errors.AsType[*link.Error](err); ok && strings.HasPrefix(refusal.Text, "the owner does not know the request") {
		return errOlderOwner
	}
	if err != nil || into == nil {
		return err
	}
	return json.Unmarshal(answer, into)
}

// While memory is full, a step is tried again for this long before its request fails.
const (
	spacePatience = 3 * time.Second
	spacePause    = 50 * time.Millisecond
)

// askPatiently is ask for a step that flow control may refuse.
func (r *request) askPatiently(question operate.Request, into any) error {
	for giveUp := time.Now().Add(spacePatience); ; {
		err := r.ask(question, into)
		if statusOf(err) != http.StatusInsufficientStorage || time.Now().After(giveUp) {
			return err
		}
		select {
		case <-time.After(spacePause):
		case <-r.Context().Done():
			return err
		}
	}
}

// question reads the parameters that the shard's requests have in common.
func (r *request) question(op operate.Op) (operate.Request, error) {
	get := r.query.Get
	q := operate.Request{
		Op: op, Destination: operate.ParseDestination(get("destination")), To: operate.ParseDestination(get("to")),
		ClientID: get("clientId"), Subscription: get("subscription"), Selector: get("selector"), ID: get("id"),
		Search: get("search"), Kind: get("kind"), Sort: get("sort"),
		Fresh: op == operate.Destinations || op == operate.Subscriptions || op == operate.Usage || op == operate.Why,
	}
	var offsetErr, limitErr error
	q.Offset, offsetErr = r.number("offset", 0, 0, 1<<30)
	q.Limit, limitErr = r.number("limit", usualPage, 1, maxPage)
	orders := []string{"name", "waiting", "age", "enqueued", "stored"}
	switch op {
	case operate.Connections:
		orders = connectionOrders
	case operate.Subscriptions:
		orders = []string{"name", "waiting", "age", "stored"}
	}
	err := errors.Join(offsetErr, limitErr, r.readSpan(&q), r.oneOf("kind", "queue", "topic", "temp-queue", "temp-topic"), r.oneOf("sort", orders...))
	return q, err
}

// readSpan reads which of a holder's numbers a request is about. An entry is a span of one.
func (r *request) readSpan(q *operate.Request) (err error) {
	place := func(name, what string, least uint64) uint64 {
		text := strings.TrimSpace(r.query.Get(name))
		n, wrong := strconv.ParseUint(text, 10, 63)
		if text != "" && (wrong != nil || n < least) {
			err = invalid("%s must be %s", name, what)
		}
		return n
	}
	q.After, q.Through = place("after", "the next of an earlier page", 0), place("through", "that of a dry run", 1)
	if entry := place("entry", "that of a browsed message", 1); entry > 0 {
		q.After, q.Through = max(q.After, entry-1), entry
	}
	return err
}

// Items in a page.
const usualPage, maxPage = 100, 1000

func (r *request) oneOf(name string, choices ...string) error {
	given := r.query.Get(name)
	for _, choice := range append(choices, "") {
		if given == choice {
			return nil
		}
	}
	return invalid("%s is %.100q, and must be one of %v", name, given, choices)
}
