package mqtt

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/mqtt/packet"
	"github.com/weirmq/weirmq/segment"
)

const (
	virtualPrefix = "VirtualTopic."
	// replyPrefix begins the MQTT name of a destination that has no other, as in $reply/queue/orders.
	replyPrefix = "$reply/"
)

// naming translates between MQTT's names and destinations.
type naming struct {
	virtual bool // every topic is a virtual topic
}

// swap turns separators and wildcards into those of the other side.
var swap = strings.NewReplacer("/", ".", ".", "/", "+", "*", "*", "+", "#", ">", ">", "#")

// wildcardsAsText spells out the * and > in a destination's name, which no MQTT topic could show.
var wildcardsAsText = strings.NewReplacer("+", "%2A", "#", "%3E")

// topic returns the topic or pattern that a name or filter stands for.
func (n naming) topic(name string) segment.Destination {
	name = mapWords(swap.Replace(name), escape)
	if n.virtual && !strings.HasPrefix(name, virtualPrefix) {
		name = virtualPrefix + name
	}
	return segment.Destination{Kind: segment.Topic, Name: name}
}

// destination is topic, except that it knows reply addresses.
func (n naming) destination(name string) segment.Destination {
	if address, ok := strings.CutPrefix(name, replyPrefix); ok {
		kind, escaped, _ := strings.Cut(address, "/")
		if own, err := url.PathUnescape(escaped); err == nil && own != "" {
			if d := segment.ParseDestination(kind+"://"+own, 0); !d.IsZero() {
				return d
			}
		}
	}
	return n.topic(name)
}

// name returns what MQTT calls the topic that a message came through.
func (n naming) name(d segment.Destination) string {
	name := d.Name
	if d.Kind == segment.Queue {
		_, name, _ = strings.Cut(name, "."+virtualPrefix)
	} else if n.virtual {
		name = strings.TrimPrefix(name, virtualPrefix)
	}
	return wildcardsAsText.Replace(swap.Replace(mapWords(name, unescape)))
}

// replyName returns a name under which a publish reaches a destination.
func (n naming) replyName(d segment.Destination) string {
	if name := n.name(d); d.Kind == segment.Topic && packet.IsTopic(name) && name[0] != '$' && n.topic(name) == d {
		return name
	}
	return replyPrefix + d.Kind.String() + "/" + strings.ReplaceAll(url.PathEscape(d.Name), "+", "%2B")
}

// queue returns where the virtual topic strategy keeps a client's messages of some topics.
func (n naming) queue(clientID string, qos uint8, topics segment.Destination) segment.Destination {
	reader := swap.Replace(clientID)
	if strings.Contains(reader, ".") || needsEscape(reader) || strings.Contains(reader, "%") {
		reader = strings.ReplaceAll(url.PathEscape(clientID), ".", "%2E")
	}
	return segment.Destination{Kind: segment.Queue, Name: "Consumer." + reader + ":" + strings.TrimSuffix(link.QoSNames[qos], ":") + "." + topics.Name}
}

func mapWords(name string, change func(word string) string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == ',' || r == ':' || r == '%' }) {
		return name
	}
	words := strings.Split(name, ".")
	for i, word := range words {
		words[i] = change(word)
	}
	return strings.Join(words, ".")
}

// needsEscape reports whether a destination's name would be split, trimmed or refused for a word.
func needsEscape(word string) bool {
	return strings.TrimSpace(word) != word || strings.Contains(word, "://") ||
		strings.ContainsFunc(word, func(r rune) bool { return r == ',' || unicode.IsControl(r) })
}

// escape percent-encodes the words that need it, and those that look as if they had. All others stay as ActiveMQ has them.
func escape(word string) string {
	if !needsEscape(word) && unescape(word) == word {
		return word
	}
	return percentEncode(word)
}

func percentEncode(word string) string {
	var b []byte
	for _, r := range word {
		if r != ',' && r != ':' && r != '%' && !unicode.IsSpace(r) && !unicode.IsControl(r) {
			b = utf8.AppendRune(b, r)
			continue
		}
		for _, part := range []byte(string(r)) {
			b = fmt.Appendf(b, "%%%02X", part)
		}
	}
	return string(b)
}

// unescape undoes escape, and leaves alone a word that escape cannot have made.
func unescape(word string) string {
	plain, err := url.PathUnescape(word)
	if err != nil || plain == word || !packet.IsText(plain) || percentEncode(plain) != word || !needsEscape(plain) && unescape(plain) == plain {
		return word
	}
	return plain
}
