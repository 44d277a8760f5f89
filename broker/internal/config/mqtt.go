package config

import (
	"math"
	"time"
)

// MQTT is what a connector says to its MQTT clients. The zero value is ActiveMQ's defaults.
type MQTT struct {
	DefaultKeepAlive time.Duration // for a client that asks for none
	ConnectTimeout   time.Duration
	Prefetch         int
	DollarTopics     bool // names that start with $ are routed
	VirtualTopics    bool // lasting subscriptions are queues of virtual topics
	NoStealing       bool
}

// longestLogin is the time that any client has to log in.
const longestLogin = 30 * time.Second

func (c *Connector) mayServeMQTT() bool {
	return c.Protocol == "mqtt" || c.Protocol == "ws" || c.Auto != ""
}

// mqttOptions are the options of a URI that concern MQTT clients.
func (r *reader) mqttOptions(c *Connector) rules {
	m := &c.MQTT
	table := rules{
		"defaultKeepAlive":             r.millis(&m.DefaultKeepAlive),
		"activeMQSubscriptionPrefetch": r.integer(&m.Prefetch, -1, math.MaxInt32),
		"publishDollarTopics":          r.flag(&m.DollarTopics),
		"subscriptionStrategy": r.value(func(n *node, name string) {
			if m.VirtualTopics = name == "mqtt-virtual-topic-subscriptions"; !m.VirtualTopics && name != "mqtt-default-subscriptions" {
				r.refuse(n, "must be mqtt-default-subscriptions or mqtt-virtual-topic-subscriptions")
			}
		}),
	}
	if !c.mayServeMQTT() {
		for name := range table {
			table[name] = r.ignored("it is MQTT's")
		}
	}
	table["connectAttemptTimeout"] = func(n *node) {
		if r.millis(&m.ConnectTimeout)(n); c.Protocol != "mqtt" || m.ConnectTimeout == 0 || m.ConnectTimeout > longestLogin {
			m.ConnectTimeout = 0
			r.ignore(n, "a client has 30 s to log in")
		}
	}
	return table
}

const noStealing = "only MQTT clients take over a client id that is in use"

func (r *reader) linkStealing(c *Connector) rules {
	return rules{"allowLinkStealing": func(n *node) {
		if r.inverse(&c.MQTT.NoStealing)(n); !c.MQTT.NoStealing && c.Protocol != "mqtt" && !n.judged {
			r.differs(noStealing)(n)
		}
	}}
}
