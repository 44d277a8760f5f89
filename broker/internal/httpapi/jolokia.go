package httpapi

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"time"
)

// Limits on one Jolokia request.
const (
	maxJolokiaBody  = 1 << 20
	maxBulkRequests = 1000
)

// jolokiaRequest is the part of Jolokia's protocol that only reads.
type jolokiaRequest struct {
	Type      string     `json:"type"`
	MBean     string     `json:"mbean,omitempty"`
	Attribute attributes `json:"attribute,omitzero"`
	Operation string     `json:"operation,omitempty"`
	Path      string     `json:"path,omitempty"`
}

// attributes is one name, or a list. A list is answered with a map even if it has one name.
type attributes struct {
	names []string
	list  bool
}

func (a *attributes) UnmarshalJSON(text []byte) error {
	if a.list = text[0] != '"'; a.list {
		return json.Unmarshal(text, &a.names)
	}
	var given string
	err := json.Unmarshal(text, &given)
	*a = parseAttributes(given)
	return err
}

func (a attributes) MarshalJSON() ([]byte, error) {
	if a.isSingle() {
		return json.Marshal(a.names[0])
	}
	return json.Marshal(a.names)
}

func (a attributes) isSingle() bool { return len(a.names) == 1 && !a.list }

func parseAttributes(text string) attributes {
	if text == "" {
		return attributes{}
	}
	return attributes{names: strings.Split(text, ",")}
}

type jolokiaReply struct {
	Request   jolokiaRequest `json:"request"`
	Value     any            `json:"value,omitempty"`
	Error     string         `json:"error,omitempty"`
	ErrorType string         `json:"error_type,omitempty"`
	Status    int            `json:"status"`
	Timestamp int64          `json:"timestamp"`
}

// splitEscaped splits a path at its slashes. In Jolokia, "!" makes the next character an ordinary one.
func splitEscaped(path string) []string {
	var parts []string
	var part []byte
	for i := 0; i < len(path); i++ {
		switch {
		case path[i] == '/':
			parts, part = append(parts, string(part)), nil
			continue
		case path[i] == '!' && i+1 < len(path):
			i++
		}
		part = append(part, path[i])
	}
	if len(part) > 0 {
		parts = append(parts, string(part))
	}
	return parts
}

func jolokiaGet(r *request) error {
	path := r.PathValue("request")
	if path == "" {
		path = strings.TrimPrefix(r.query.Get("p"), "/")
	}
	parts := append(splitEscaped(path), "", "", "")
	q := jolokiaRequest{Type: parts[0], MBean: parts[1]}
	if q.Type == "exec" {
		q.Operation = parts[2]
	} else {
		q.Attribute, q.Path = parseAttributes(parts[2]), strings.Trim(strings.Join(parts[3:], "/"), "/")
	}
	reply := (&monitor{request: r}).answerJolokia(q)
	return r.answerWith(reply.Status, reply)
}

func jolokiaPost(r *request) error {
	body, err := r.body(maxJolokiaBody)
	if err != nil {
		return err
	}
	body = bytes.TrimSpace(body)
	bulk := bytes.HasPrefix(body, []byte("["))
	if !bulk {
		body = append(append([]byte("["), body...), ']')
	}
	var requests []jolokiaRequest
	if err := json.Unmarshal(body, &requests); err != nil || !bulk && len(requests) != 1 {
		return invalid("the body must be a Jolokia request in JSON, or a list of them")
	}
	if len(requests) > maxBulkRequests {
		return failure(http.StatusRequestEntityTooLarge, "over the limit of %d requests in a list", maxBulkRequests)
	}
	m, replies := &monitor{request: r}, make([]jolokiaReply, len(requests))
	for i, q := range requests {
		replies[i] = m.answerJolokia(q)
	}
	if bulk {
		return r.answer(replies)
	}
	return r.answer(replies[0])
}

var errorTypes = map[int]string{
	http.StatusBadRequest: "java.lang.IllegalArgumentException",
	http.StatusForbidden:  "java.lang.SecurityException",
	http.StatusNotFound:   "javax.management.InstanceNotFoundException",
}

func (m *monitor) answerJolokia(q jolokiaRequest) jolokiaReply {
	value, err := m.evaluate(q)
	if m.err != nil {
		err = m.err
	}
	reply := jolokiaReply{Request: q, Status: http.StatusOK, Timestamp: time.Now().Unix()}
	if err != nil {
		reply.Status, reply.Error, reply.ErrorType = statusOf(err), err.Error(), errorTypes[statusOf(err)]
	} else {
		reply.Value = value
	}
	return reply
}

func (m *monitor) evaluate(q jolokiaRequest) (any, error) {
	kind := strings.ToLower(q.Type)
	if kind == "" || kind == "version" {
		return map[string]any{"agent": "1.7.2", "protocol": "7.2", "info": map[string]string{"product": "weirmq", "version": m.api.Version}}, nil
	}
	name, err := parseObjectName(q.MBean)
	switch {
	case kind != "read" && kind != "search" && kind != "exec":
		return nil, invalid("only read, search and version are served, and not %.100q; /api/v1 makes changes", q.Type)
	case err != nil:
		return nil, err
	case kind == "search":
		names := []string{}
		for _, b := range m.matching(name) {
			names = append(names, b.name.String())
		}
		return names, nil
	case kind == "exec":
		if operation := strings.TrimSuffix(q.Operation, "()"); name.keys["service"] == "Health" && operation == "healthStatus" {
			return m.health(), nil
		}
		return nil, invalid("of operations, only the Health bean's healthStatus is served; /api/v1 makes changes")
	}
	value, err := m.read(name, q.Attribute)
	for _, key := range splitEscaped(q.Path) {
		inner, _ := value.(map[string]any)
		if value = inner[key]; value == nil && err == nil {
			return nil, failure(http.StatusNotFound, "the value has nothing at the path %.100q", q.Path)
		}
	}
	return value, err
}

func (m *monitor) read(name objectName, wanted attributes) (any, error) {
	if name.isPattern() {
		all := map[string]any{}
		for _, b := range m.matching(name) {
			if values := b.read(wanted.names); len(values) > 0 {
				all[b.name.String()] = values
			}
		}
		if len(all) == 0 {
			return nil, failure(http.StatusNotFound, "no MBean with those attributes matches the pattern")
		}
		return all, nil
	}
	b, err := m.named(name)
	if err != nil {
		return nil, err
	}
	values := b.read(wanted.names)
	for _, attribute := range wanted.names {
		if values[attribute] == nil {
			return nil, failure(http.StatusNotFound, "the attribute %.100q cannot be read", attribute)
		}
	}
	if wanted.isSingle() {
		return values[wanted.names[0]], nil
	}
	return values, nil
}
