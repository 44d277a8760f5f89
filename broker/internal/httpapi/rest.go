package httpapi

import (
	"cmp"
	"context"
	"maps"
	"math"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

// In milliseconds.
const (
	usualReadTimeout = 20_000
	maxReadTimeout   = 300_000
	maxLease         = 3_600_000
)

// restSubscription is the name of the durable subscription of a client that polls a topic.
const restSubscription = "http"

// restDestination follows ActiveMQ, where slashes in the path stand for dots.
func (r *request) restDestination(parameters url.Values) (segment.Destination, error) {
	kind, ok := map[string]segment.Kind{"": segment.Queue, "queue": segment.Queue, "topic": segment.Topic}[strings.ToLower(parameters.Get("type"))]
	if !ok {
		return segment.Destination{}, invalid("type must be queue or topic")
	}
	name := cmp.Or(parameters.Get("destination"), strings.ReplaceAll(strings.Trim(r.PathValue("name"), "/"), "/", "."))
	if name == "" {
		return segment.Destination{}, invalid("name a destination, as in /api/message/orders")
	}
	return segment.ParseDestination(name, kind), nil
}

func sendREST(r *request) error {
	body, err := r.body(r.client.Wire.FrameLimit())
	if err != nil {
		return err
	}
	parameters := maps.Clone(r.query)
	contentType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	// curl calls every body a form, so only one with the field counts as such.
	if text := "&" + string(body); contentType == "application/x-www-form-urlencoded" && strings.Contains(text, "&body=") {
		form, err := url.ParseQuery(text)
		if err != nil {
			return invalid("the form is malformed: %v", err)
		}
		maps.Copy(parameters, form)
		body = nil
	} else if contentType == "multipart/form-data" {
		return failure(http.StatusUnsupportedMediaType, "send the message as the whole body, or in the field body of a URL-encoded form")
	}
	if parameters.Has("body") {
		if len(body) > 0 {
			return invalid("there is both a body and a parameter called body")
		}
		body = []byte(parameters.Get("body"))
	}
	m := &segment.Message{Body: body, Persistent: true, Priority: segment.DefaultPriority}
	if contentType == "application/octet-stream" || !utf8.Valid(body) {
		m.Encoding = segment.Bytes
	}
	if m.Destination, err = r.restDestination(parameters); err != nil {
		return err
	}
	for _, name := range []string{"traceparent", "tracestate", "baggage"} {
		if value := r.Header.Get(name); value != "" && !parameters.Has(name) {
			parameters.Set(name, value)
		}
	}
	if err := setParameters(m, parameters); err != nil {
		return err
	}
	sent, err := r.send(m)
	if err != nil {
		return err
	}
	r.w.Header()["messageID"] = []string{sent.ID}
	return r.write(http.StatusOK, "text/plain; charset=utf-8", []byte("Message sent"))
}

// setParameters puts each parameter into its JMS header, or among the properties.
func setParameters(m *segment.Message, parameters url.Values) (err error) {
	var properties []byte
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		value := parameters.Get(name)
		number := func(least, most int64) int64 {
			n, wrong := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			if wrong != nil || n < least || n > most {
				err = invalid("%s is %.100q, and must be a whole number from %d to %d", name, value, least, most)
			}
			return n
		}
		switch name {
		case "body", "type", "destination":
		case "":
			err = invalid("a parameter has no name")
		case "JMSCorrelationID":
			m.CorrelationID = value
		case "JMSType":
			m.Type = value
		case "JMSReplyTo":
			m.ReplyTo = operate.ParseDestination(value)
		case "JMSXGroupID":
			m.GroupID = value
		case "JMSXGroupSeq":
			m.GroupSequence = int32(number(math.MinInt32, math.MaxInt32))
		case "JMSPriority":
			m.Priority = uint8(number(0, 9))
		case "JMSExpiration":
			m.Expiration = number(0, math.MaxInt64)
		case "JMSTimeToLive":
			if life := number(0, math.MaxInt64/2); life > 0 {
				m.Expiration = time.Now().UnixMilli() + life
			}
		case "JMSDeliveryMode":
			var known bool
			modes := map[string]bool{"persistent": true, "2": true, "non_persistent": false, "non-persistent": false, "nonpersistent": false, "1": false}
			if m.Persistent, known = modes[strings.ToLower(strings.TrimSpace(value))]; !known {
				err = invalid("JMSDeliveryMode must be persistent or non_persistent")
			}
		default:
			properties = segment.AppendProperty(properties, name, segment.StringValue(value))
		}
		if err == nil && len(parameters[name]) > 1 {
			err = invalid("the parameter %.100q is given twice", name)
		}
		if err != nil {
			return err
		}
	}
	m.Properties = segment.Properties(properties)
	return nil
}

func (a *API) receive(r *request) error {
	timeout, timeoutErr := r.number("readTimeout", usualReadTimeout, 0, maxReadTimeout)
	leaseTime, leaseErr := r.number("lease", 0, 1, maxLease)
	from, destinationErr := r.restDestination(r.query)
	if err := cmp.Or(a.checkReceive(r.Request), timeoutErr, leaseErr, destinationErr); err != nil {
		return err
	}
	subscribe := link.Subscribe{Destination: from, Selector: cmp.Or(r.query.Get("selector"), r.Header.Get("Selector"))}
	if clientID := r.query.Get("clientId"); clientID != "" && from.Kind == segment.Topic {
		r.login.ClientID, subscribe.Durable = clientID, restSubscription
	}
	if leaseTime > 0 {
		if err := a.leases.reserve(); err != nil {
			return err
		}
		defer a.leases.unreserve()
	}
	delivery, err := r.poll(subscribe, time.Duration(timeout)*time.Millisecond)
	if err != nil {
		return err
	}
	lent := lease{session: r.session, consumer: delivery.Consumer, tag: delivery.Tag, user: r.access.User}
	switch {
	case delivery.Message == nil:
		_, err = r.await(r.session.Close) // so that the next poll finds the client id free
		return r.done(err)
	case leaseTime > 0:
		r.w.Header().Set("Weirmq-Lease", a.leases.grant(a.Hub.Instance(), lent, time.Duration(leaseTime)*time.Millisecond))
		r.session = nil
	default:
		if err := lent.settle(context.WithoutCancel(r.Context()), acknowledge); err != nil {
			return err
		}
	}
	return r.writeDelivery(delivery)
}

// poll waits for one delivery, which has no message if the time ran out.
func (r *request) poll(subscribe link.Subscribe, timeout time.Duration) (session.Output, error) {
	var consumer *session.Consumer
	if _, err := r.await(func(reply session.Reply) { consumer = r.session.Subscribe(subscribe, false, nil, reply) }); err != nil {
		return session.Output{}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), timeout+answerTime)
	defer cancel()
	s, next := r.session, make(chan []session.Output, 1)
	consumer.Pull(cmp.Or(timeout, -1))
	go func() { next <- s.Next(nil) }() // it ends with the session at the latest
	select {
	case outputs := <-next:
		if len(outputs) == 0 {
			return session.Output{}, failure(http.StatusServiceUnavailable, "this instance is stopping")
		}
		return outputs[0], cmp.Or(outputs[0].Err, ctx.Err())
	case <-ctx.Done():
		return session.Output{}, failure(http.StatusServiceUnavailable, "the owner did not answer; see /readyz")
	}
}

func (r *request) writeDelivery(d session.Output) error {
	m := d.Message
	body, isText, err := readable(m)
	if err != nil {
		body = m.Body
	}
	headers, others := r.w.Header(), url.Values{}
	set := func(name, value string) {
		if _, taken := headers[name]; taken || !isPlainHeader(name, value) {
			others.Add(name, value)
		} else {
			headers[name] = []string{value} // in its own letter case, as ActiveMQ writes it
		}
	}
	for name, value := range map[string]string{
		"id": m.ID.String(), "destination": d.Destination.String(), "JMSCorrelationID": m.CorrelationID, "JMSType": m.Type,
		"JMSReplyTo": m.ReplyTo.String(), "JMSXGroupID": m.GroupID, "JMSXUserID": m.UserID, "JMSPriority": strconv.Itoa(int(m.Priority)),
		"JMSTimestamp": strconv.FormatInt(m.Timestamp, 10), "JMSExpiration": strconv.FormatInt(m.Expiration, 10),
		"JMSRedelivered": strconv.FormatBool(d.Deliveries > 0), "JMSXDeliveryCount": strconv.Itoa(int(d.Deliveries) + 1),
	} {
		if value != "" {
			set(name, value)
		}
	}
	_, properties := m.Properties.Stamps()
	for name, value := range properties.All() {
		if ownHeaders.MatchString(name) {
			others.Add(name, operate.Text(value))
		} else {
			set(name, operate.Text(value))
		}
	}
	if len(others) > 0 {
		headers.Set("Weirmq-Properties", others.Encode())
	}
	if isText {
		return r.write(http.StatusOK, "text/plain; charset=utf-8", body)
	}
	return r.write(http.StatusOK, "application/octet-stream", body)
}

// A sender must not steer the receiver's HTTP client. Nearly all headers that could have a hyphen, and these are the rest.
var (
	identifier  = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.]*$`)
	httpHeaders = regexp.MustCompile(`^(?i)(accept|age|allow|alternates|authorization|connection|cookie|dav|date|deprecation|digest|etag|expires|` +
		`host|link|location|nel|p3p|pragma|priority|range|refresh|server|signature|sourcemap|status|sunset|te|tk|trailer|upgrade|uri|vary|via|warning)$`)
	ownHeaders = regexp.MustCompile(`^(?i)(id|destination|JMS(CorrelationID|Type|ReplyTo|XGroupID|XUserID|Priority|Timestamp|Expiration|Redelivered|XDeliveryCount))$`)
)

func isPlainHeader(name, value string) bool {
	return identifier.MatchString(name) && !httpHeaders.MatchString(name) && value == strings.TrimSpace(value) &&
		!strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r >= unicode.MaxASCII })
}
