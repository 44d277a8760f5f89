package segment

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// spelling says how the bytes that a client sent for a string come from its text.
type spelling uint8

const (
	usual spelling = iota // as its protocol prescribes
	rawUTF8
	rawLatin1
)

// OpenWire's tags for a text with a length of two bytes, and of four.
const tagShortText, tagLongText = 9, 13

// VerbatimString returns a String for bytes that an OpenWire client sent in an encoding of its own, as
// the C++ client does. Its Text reads them as UTF-8 or else as Latin-1, and [Value.Verbatim] gives them back.
func VerbatimString(sent string) Value {
	if utf8.ValidString(sent) {
		return Value{Type: String, Text: sent, spelling: rawUTF8}
	}
	text, _ := charmap.ISO8859_1.NewDecoder().String(sent) // every byte is a character
	return Value{Type: String, Text: text, spelling: rawLatin1}
}

// Verbatim returns, for a value of [VerbatimString], OpenWire's tagged value with the bytes that were sent.
// That is also how it is stored, as a Nested, which every release passes on unchanged.
func (v Value) Verbatim() (tagged string, ok bool) {
	sent := v.Text
	switch v.spelling {
	case usual:
		return "", false
	case rawLatin1:
		sent, _ = charmap.ISO8859_1.NewEncoder().String(sent) // it came from there
	}
	if len(sent) > math.MaxInt16 {
		return string(binary.BigEndian.AppendUint32([]byte{tagLongText}, uint32(len(sent)))) + sent, true
	}
	return string(binary.BigEndian.AppendUint16([]byte{tagShortText}, uint16(len(sent)))) + sent, true
}

// nestedValue reads what is stored as a Nested.
func nestedValue(tagged string) Value {
	switch {
	case len(tagged) >= 3 && tagged[0] == tagShortText:
		return VerbatimString(tagged[3:])
	case len(tagged) >= 5 && tagged[0] == tagLongText:
		return VerbatimString(tagged[5:])
	}
	return Value{Type: Nested, Text: tagged}
}
