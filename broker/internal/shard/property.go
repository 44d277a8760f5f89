package shard

import "github.com/weirmq/weirmq/segment"

// property is one of those that the broker puts in its own messages.
type property struct {
	name  string
	value segment.Value
}

func textProperty(name, text string) property { return property{name, segment.StringValue(text)} }

func countProperty(name string, count int) property {
	return property{name, segment.Value{Type: segment.Int, Number: int64(count)}}
}

func longProperty(name string, n int64) property { return property{name, longValue(n)} }

func flagProperty(name string, set bool) property {
	p := property{name, segment.Value{Type: segment.Bool}}
	if set {
		p.value.Number = 1
	}
	return p
}

func pack(properties []property) segment.Properties {
	var packed []byte
	for _, p := range properties {
		packed = segment.AppendProperty(packed, p.name, p.value)
	}
	return segment.Properties(packed)
}
