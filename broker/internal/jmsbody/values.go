package jmsbody

import (
	"encoding/binary"
	"iter"

	"github.com/weirmq/weirmq/segment"
)

// Stream calls each for the values of a stream message.
func Stream(m *segment.Message, each func(segment.Value)) error {
	body, err := Content(m)
	r := reader{rest: body, err: err}
	for r.err == nil && len(r.rest) > 0 {
		if value := r.whole(); r.err == nil {
			each(value)
		}
	}
	return r.err
}

// Nested returns what a Nested value contains, up to anything malformed. The items of a list have no names.
func Nested(v segment.Value) (items iter.Seq2[string, segment.Value], isMap bool) {
	isMap = v.Text != "" && v.Text[0] == tagMap
	return func(yield func(string, segment.Value) bool) {
		r := reader{rest: []byte(v.Text)}
		r.take(1)
		for n := r.count(); n > 0; n-- {
			var name []byte
			if isMap {
				name = r.text(2)
			}
			if value := r.whole(); r.err != nil || !yield(string(name), value) {
				return
			}
		}
	}, isMap
}

func (r *reader) whole() segment.Value {
	value, text := r.value(0)
	value.Text = string(text)
	return value
}

// AppendNestedHead starts a Nested value. Each of its items follows, in a map after its name as a short text.
func AppendNestedHead(b []byte, isMap bool, count int) []byte {
	tag := byte(tagList)
	if isMap {
		tag = tagMap
	}
	return binary.BigEndian.AppendUint32(append(b, tag), uint32(count))
}
