package journal

import (
	"encoding/json"
	"maps"
)

// fields is a JSON object, member by member.
type fields map[string]json.RawMessage

func fieldsOf(value any) (f fields) {
	text, _ := json.Marshal(value) // our values are plain strings and numbers
	_ = json.Unmarshal(text, &f)
	return f
}

// decodeHead keeps what a later release has added, so that rewriting head does not drop it.
func decodeHead(data []byte) (head Head, err error) {
	var unknown fields
	if err := unwrapJSON(headMagic, data, &head, &unknown); err != nil {
		return Head{}, err
	}
	for name := range fieldsOf(head) {
		delete(unknown, name)
	}
	if len(unknown) > 0 {
		text, _ := json.Marshal(unknown) // it has just been parsed
		head.unknown = string(text)
	}
	return head, nil
}

// encode gives the first line head's format, so that any older reader stops there.
func (h Head) encode() []byte {
	all := fields{}
	_ = json.Unmarshal([]byte(h.unknown), &all) // empty, or what decodeHead wrote
	maps.Copy(all, fieldsOf(h))
	return wrapJSON(headMagic, max(firstFormat, h.Format), all)
}
