package openwire

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/magiconair/properties"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// The types that only brokers send.
const (
	codeBridgeFilter = 91
	codeDurableList  = 92
)

type brokerInfo struct {
	header
	broker          ref
	name            string
	duplex, network bool
	settings        string // of a network connector, as a Java properties file
}

func (*brokerInfo) code() byte { return codeBrokerInfo }
func (b *brokerInfo) fields(c *coder) {
	b.header.fields(c)
	c.cached(&b.broker)
	c.skipStr()              // URL
	c.objects(new([]object)) // the brokers that it has bridges with
	c.str(&b.name)
	c.skipFlags(3) // slave, master, fault-tolerant configuration
	if c.version >= 2 {
		c.bool(&b.duplex)
		c.bool(&b.network)
		c.skipLong() // connection
	}
	if c.version >= 3 {
		c.skipStr() // upload URL
		c.str(&b.settings)
	}
}

// bridgeFilter is part of the news of a bridge's consumer. It is for the broker that has the consumer.
type bridgeFilter struct{}

func (bridgeFilter) code() byte { return codeBridgeFilter }
func (bridgeFilter) fields(c *coder) {
	c.skipCached() // the broker at the other end
	c.skipI32()    // message TTL
	c.skipI32()    // consumer TTL
}

// durableList answers a bridge that asks for syncDurableSubs.
type durableList struct {
	header
	consumers []object
}

func (*durableList) code() byte { return codeDurableList }
func (l *durableList) fields(c *coder) {
	l.header.fields(c)
	c.ref(&ref{}) // the broker's id
	c.skipStr()   // its name
	c.objects(&l.consumers)
}

func (l *durableList) advisories() (all []link.ConsumerAdvisory) {
	for _, o := range l.consumers {
		if news := newsOf(o); news.Consumer != nil {
			all = append(all, *news.Consumer)
		}
	}
	return all
}

func brokerRef(id string) ref { return ref{kind: codeBrokerID, text: id} }

func brokerRefs(ids []string) (refs []ref) {
	for _, id := range ids {
		refs = append(refs, brokerRef(id))
	}
	return refs
}

func brokerIDs(refs []ref) (ids []string) {
	for _, r := range refs {
		ids = append(ids, r.text)
	}
	return ids
}

// bridgeSettings are those of a connector that its other end needs, by ActiveMQ's names.
func bridgeSettings(b *config.Bridge) map[string]any {
	return map[string]any{
		"name": &b.Name, "conduitSubscriptions": &b.Conduit, "dynamicOnly": &b.DynamicOnly, "staticBridge": &b.StaticOnly,
		"bridgeTempDestinations": &b.Temporary, "decreaseNetworkConsumerPriority": &b.DecreasePriority,
		"consumerPriorityBase": &b.PriorityBase, "prefetchSize": &b.Prefetch, "messageTTL": &b.MessageTTL, "consumerTTL": &b.ConsumerTTL,
		"dynamicallyIncludedDestinations": &b.Included, "excludedDestinations": &b.Excluded, "staticallyIncludedDestinations": &b.Static,
	}
}

func readBridgeSettings(info *brokerInfo) (*config.Bridge, error) {
	given, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes([]byte(info.settings))
	if err != nil {
		return nil, fmt.Errorf("the bridge's settings cannot be read: %w", err)
	}
	b := config.DefaultBridge()
	for name, field := range bridgeSettings(&b) {
		switch field := field.(type) {
		case *string:
			*field = given.GetString(name, *field)
		case *bool:
			*field = given.GetBool(name, *field)
		case *int:
			*field = given.GetInt(name, *field)
		case *[]segment.Destination:
			*field = segment.Destination{Kind: segment.Queue, Name: strings.Trim(given.GetString(name, ""), "[]")}.Parts()
			for i, d := range *field {
				(*field)[i].Name, _, _ = strings.Cut(d.Name, "?")
			}
		}
	}
	b.Duplex, b.Prefetch = info.duplex, max(1, b.Prefetch)
	b.MessageTTL, b.ConsumerTTL = min(b.MessageTTL, config.MaxTTL), min(b.ConsumerTTL, config.MaxTTL)
	return &b, nil
}

func writeBridgeSettings(settings *config.Bridge, user, password string) string {
	b, values := *settings, map[string]string{"duplex": strconv.FormatBool(settings.Duplex)}
	if b.Duplex && user != "" { // the other end logs in at its own broker with these
		values["userName"], values["password"] = user, password
	}
	if !b.DynamicOnly && !b.StaticOnly {
		// ActiveMQ lists the durable subscriptions of included topics only.
		if values["syncDurableSubs"] = "true"; len(b.Included) == 0 {
			b.Included = []segment.Destination{{Kind: segment.Queue, Name: ">"}, {Kind: segment.Topic, Name: ">"}}
		}
	}
	for name, field := range bridgeSettings(&b) {
		switch field := field.(type) {
		case *string:
			values[name] = *field
		case *bool:
			values[name] = strconv.FormatBool(*field)
		case *int:
			values[name] = strconv.Itoa(*field)
		case *[]segment.Destination:
			var names []string
			for _, d := range *field {
				names = append(names, d.String())
			}
			if names != nil {
				values[name] = "[" + strings.Join(names, ", ") + "]"
			}
		}
	}
	var text strings.Builder
	for name, value := range values {
		text.WriteString(name + "=")
		for _, unit := range utf16.Encode([]rune(value)) {
			if unit > ' ' && unit <= '~' && unit != '\\' {
				text.WriteByte(byte(unit))
			} else {
				fmt.Fprintf(&text, `\u%04X`, unit)
			}
		}
		text.WriteByte('\n')
	}
	return text.String()
}
