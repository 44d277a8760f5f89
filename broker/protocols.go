package broker

import (
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/amqp"
	"github.com/weirmq/weirmq/broker/internal/mqtt"
	"github.com/weirmq/weirmq/broker/internal/openwire"
	"github.com/weirmq/weirmq/broker/internal/stomp"
	"github.com/weirmq/weirmq/broker/internal/wire"
)

// service is something to listen for. Its name is also that of its flag.
type service struct {
	*wire.Protocol
	given func(*Options) string
	usual string // its address if nobody chooses one; without it, it opens only when asked to
}

// protocols is what clients can speak. The first is what an auto connector assumes.
var protocols = []service{
	{openwire.Protocol, func(o *Options) string { return o.OpenWire }, "127.0.0.1:61616"},
	{stomp.Protocol, func(o *Options) string { return o.STOMP }, "127.0.0.1:61613"},
	{amqp.Protocol, func(o *Options) string { return o.AMQP }, ""},
	{mqtt.Protocol, func(o *Options) string { return o.MQTT }, ""},
}

const (
	httpProtocol      = "http"
	webSocketProtocol = "ws" // of a connector in a file, which --http replaces
	peerProtocol      = "peer"
)

var services = append(slices.Clone(protocols),
	service{&wire.Protocol{Name: httpProtocol, Refusal: httpRefusal}, func(o *Options) string { return o.HTTP }, "127.0.0.1:8161"},
	service{&wire.Protocol{Name: peerProtocol}, func(o *Options) string { return o.Peer }, "127.0.0.1:61617"},
)

// protocolsNamed returns the protocols in a list with commas, and all of them for "all".
func protocolsNamed(list string) (named []*wire.Protocol) {
	for _, p := range protocols {
		if list == "all" || slices.Contains(strings.Split(list, ","), p.Name) {
			named = append(named, p.Protocol)
		}
	}
	return named
}

// protocol returns what the endpoint speaks.
func (e endpoint) protocol() *wire.Protocol {
	if e.Auto != "" {
		return wire.Auto(protocolsNamed(e.Auto))
	}
	return services[slices.IndexFunc(services, func(s service) bool { return s.Name == e.flag() })].Protocol
}
