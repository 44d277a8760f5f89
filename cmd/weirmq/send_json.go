package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// messageLine is a message as receive --json writes it and send --json reads it.
type messageLine struct {
	ID          string            `json:"id"`
	Destination string            `json:"destination"`
	Headers     map[string]string `json:"headers"`
	Body        *string           `json:"body,omitempty"`
	BodyBase64  []byte            `json:"bodyBase64,omitempty"`
	// Bytes says that it is a BytesMessage although its body reads as text.
	Bytes bool `json:"bytes,omitempty"`
}

// decode makes a message of a line of JSON. The command line beats what the line says.
func (c *sendCommand) decode(text []byte) (input, error) {
	if !utf8.Valid(text) {
		return input{}, errors.New("it is not UTF-8")
	}
	var line messageLine
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&line); err != nil {
		return input{}, fmt.Errorf("it is not a message as receive --json writes it: %.200s", err.Error())
	}
	switch {
	case len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0:
		return input{}, errors.New("there is more after the JSON object")
	case (line.Body == nil) == (line.BodyBase64 == nil):
		return input{}, errors.New("it needs one of body and bodyBase64")
	case cmp.Or(c.Destination, line.Destination) == "":
		return input{}, errors.New("it has no destination, and neither has the command")
	}
	values := map[string]string{}
	maps.Copy(values, line.Headers)
	maps.DeleteFunc(values, func(name, _ string) bool { return isFraming(name) })
	if line.ID != "" { // a message that was received says so only if it is persistent
		values["persistent"] = cmp.Or(values["persistent"], "false")
	}
	in := input{body: line.BodyBase64, isBytes: line.Bytes || line.Body == nil, headers: c.headers(line.Destination, values)}
	if slices.ContainsFunc(in.headers, func(header string) bool { return strings.ContainsRune(header, 0) }) {
		return input{}, errors.New("a header has a NUL, which STOMP cannot carry")
	}
	if line.Body != nil {
		in.body = []byte(*line.Body)
	}
	return in, nil
}
