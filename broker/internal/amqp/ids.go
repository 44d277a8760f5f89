package amqp

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/convert"
	"github.com/weirmq/weirmq/internal/amqp/codec"
)

// JMS has only strings for ids, so the other types go by a prefix.
const (
	uuidID   = "AMQP_UUID"
	ulongID  = "AMQP_ULONG"
	binaryID = "AMQP_BINARY"
	stringID = "AMQP_STRING"
)

func cutIDType(text string) (kind, rest string, ok bool) {
	kind, rest, ok = strings.Cut(strings.TrimPrefix(text, "ID:"), ":")
	return kind, rest, ok && (kind == uuidID || kind == ulongID || kind == binaryID || kind == stringID)
}

// idText returns a message id or correlation id as JMS shows it.
func idText(id codec.Value) string {
	switch id.Type() {
	case codec.Null:
		return ""
	case codec.Ulong:
		return ulongID + ":" + strconv.FormatUint(id.Uint(), 10)
	case codec.Binary:
		return fmt.Sprintf("%s:%X", binaryID, id.Bytes())
	}
	value, _ := convert.JMSValue(id)
	text := value.String()
	if id.Type() == codec.UUID {
		return uuidID + ":" + text
	} else if _, _, typed := cutIDType(text); typed {
		return stringID + ":" + text
	}
	return text
}

// encodeID undoes idText, also for a message id that a responder has made its correlation id.
func encodeID(text string) codec.Value {
	switch kind, rest, typed := cutIDType(text); {
	case text == "":
		return nil
	case !typed:
	case kind == stringID:
		text = rest
	case kind == ulongID:
		if n, err := strconv.ParseUint(rest, 10, 64); err == nil {
			return codec.AppendUint(nil, codec.Ulong, n)
		}
	case kind == binaryID:
		if b, err := hex.DecodeString(rest); err == nil {
			return codec.AppendText(nil, codec.Binary, b)
		}
	default:
		if b, err := hex.DecodeString(strings.ReplaceAll(rest, "-", "")); err == nil && len(b) == 16 {
			return codec.AppendUUID(nil, [16]byte(b))
		}
	}
	return convert.AppendAMQPText(nil, text)
}
