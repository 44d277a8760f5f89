package config

import (
	"time"

	"github.com/weirmq/weirmq/segment"
)

// Rewrite is what a plugin or a messageInterceptorStrategy changes in the messages that clients send.
type Rewrite struct {
	// With ForcesMode, every message is Persistent or none is.
	ForcesMode, Persistent bool
	// With Restamps, the broker's clock replaces the sender's.
	Restamps bool
	Timestamps
}

// Timestamps says how a time to live is bounded.
type Timestamps struct {
	ZeroExpirationOverride, TTLCeiling time.Duration
	FutureOnly                         bool
}

// Restamp gives a message the broker's time, and bounds its life.
func (t *Timestamps) Restamp(m *segment.Message, now time.Time) {
	if m.Timestamp <= 0 {
		return
	}
	life := t.ZeroExpirationOverride
	if m.Expiration > 0 {
		life = time.Duration(m.Expiration-m.Timestamp) * time.Millisecond
	}
	if t.TTLCeiling > 0 {
		life = min(life, t.TTLCeiling)
	}
	m.Timestamp = now.UnixMilli()
	if expiration := now.Add(life).UnixMilli(); life > 0 && (!t.FutureOnly || expiration > m.Expiration) {
		m.Expiration = expiration
	}
}

// Intercept applies the forcePersistencyModeBrokerPlugin, and the interceptors of the destination that a message is sent to.
func (c *Config) Intercept(m *segment.Message, now time.Time) {
	c.forcedMode.apply(m, now)
	if c.intercepts {
		for _, w := range c.PolicyFor(m.Destination).Interceptors {
			w.apply(m, now)
		}
	}
}

func (w *Rewrite) apply(m *segment.Message, now time.Time) {
	if w.ForcesMode {
		m.Persistent = w.Persistent
	}
	if w.Restamps {
		w.Restamp(m, now)
	}
}

func (r *reader) timestampRules(into *Timestamps, ceilingName string) rules {
	return rules{
		"zeroExpirationOverride": r.millis(&into.ZeroExpirationOverride),
		ceilingName:              r.millis(&into.TTLCeiling),
		"futureOnly":             r.flag(&into.FutureOnly),
		"processNetworkMessages": r.only("false", r.differs("a message from another broker keeps its times")),
	}
}

func (r *reader) timeStampingPlugin(n *node) {
	r.config.Timestamps = &Timestamps{}
	r.element(r.timestampRules(r.config.Timestamps, "ttlCeiling"))(n)
}

func (r *reader) forcePersistencyPlugin(n *node) {
	r.config.forcedMode.ForcesMode = true
	r.element(rules{"persistenceFlag": r.flag(&r.config.forcedMode.Persistent)})(n)
}

func (r *reader) interceptorStrategy(into *[]Rewrite) rule {
	header := rules{"headerMessageInterceptorStrategy": func(n *node) {
		w := Rewrite{Persistent: true}
		r.element(r.timestampRules(&w.Timestamps, "expirationCeiling").with(rules{
			"forceDeliveryMode": r.flag(&w.ForcesMode), "persistent": r.flag(&w.Persistent), "forceExpiration": r.flag(&w.Restamps),
		}))(n)
		*into, r.config.intercepts = append(*into, w), true
	}}
	return r.one(rules{"chainMessageInterceptorStrategy": r.element(rules{"messageStrategies": r.many(header)})}.with(header))
}
