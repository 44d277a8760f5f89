package operate

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weirmq/weirmq/segment"
)

// Property is a typed property. Its value is always text, so that no reader rounds a long.
type Property struct {
	Name  string `json:"name"`
	Type  string `json:"type,omitempty"`
	Value string `json:"value"`
	// Base64 says that the name and value are encoded, because one of them is not UTF-8.
	Base64 bool `json:"base64,omitempty"`
}

var typeNames = []string{
	segment.Null: "null", segment.Bool: "boolean", segment.Byte: "byte", segment.Char: "char", segment.Short: "short",
	segment.Int: "int", segment.Long: "long", segment.Float: "float", segment.Double: "double",
	segment.String: "string", segment.Binary: "bytes", segment.Nested: "nested",
}

var typeBits = map[segment.Type]int{segment.Byte: 8, segment.Short: 16, segment.Int: 32, segment.Long: 64, segment.Float: 32, segment.Double: 64}

// Text returns a value as a Property has it.
func Text(v segment.Value) string {
	switch {
	case v.Type > segment.String:
		return base64.StdEncoding.EncodeToString([]byte(v.Text))
	case v.Type == segment.Char && !utf8.ValidRune(rune(v.Number)):
		return fmt.Sprintf("%U", v.Number) // half of a surrogate pair
	}
	return v.String()
}

func describeProperty(name string, v segment.Value) Property {
	p := Property{Name: name, Type: nameOf(typeNames, v.Type), Value: Text(v)}
	p.Base64 = armour(&p.Name, &p.Value)
	return p
}

func (p Property) decode() (name string, v segment.Value, err error) {
	if p.Base64 {
		err = unarmour(&p.Name, &p.Value)
	}
	if err == nil {
		v.Type, err = named[segment.Type](typeNames, "type", cmp.Or(p.Type, "string"))
	}
	if err == nil && p.Name == "" {
		err = errors.New("it has no name")
	}
	if err == nil && !parseValue(&v, p.Value) {
		err = fmt.Errorf("%.100q is not of the type %s", p.Value, p.Type)
	}
	return p.Name, v, err
}

func parseValue(v *segment.Value, text string) bool {
	var err error
	switch v.Type {
	case segment.Null:
		return text == ""
	case segment.Bool:
		if strings.EqualFold(text, "true") {
			v.Number = 1
		}
		return v.Number == 1 || strings.EqualFold(text, "false")
	case segment.Char:
		if runes := []rune(text); len(runes) == 1 {
			v.Number = int64(runes[0])
		} else if _, err = fmt.Sscanf(text, "U+%X", &v.Number); err != nil {
			return false
		}
		return v.Number >= 0 && v.Number <= math.MaxUint16
	case segment.Float, segment.Double:
		var f float64
		f, err = strconv.ParseFloat(text, typeBits[v.Type])
		v.Number = int64(math.Float64bits(f))
	case segment.String:
		v.Text = text
	case segment.Binary, segment.Nested:
		v.Text = text
		err = unarmour(&v.Text)
	default:
		v.Number, err = strconv.ParseInt(text, 10, typeBits[v.Type])
	}
	return err == nil
}
