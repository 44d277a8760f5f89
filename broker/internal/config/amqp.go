package config

import (
	"math"
	"slices"
	"strings"
	"time"
)

// AMQPOptions are a connector's settings for AMQP. Zero means the default.
type AMQPOptions struct {
	Transformer  string        // "jms", "native" or "raw"
	MaxFrameSize int           // of a frame; the connector's own limits a message
	IdleTimeout  time.Duration // negative for none
	Credit       int           // of a sender
	RequireSASL  bool
}

func (r *reader) amqpOptions(o *AMQPOptions) rules {
	return rules{
		"transformer wireFormat.transformer": parsed(r, &o.Transformer, "jms, native or raw", func(text string) (string, bool) {
			text = strings.ToLower(text)
			return text, slices.Contains([]string{"jms", "native", "raw"}, text)
		}),
		"wireFormat.maxAmqpFrameSize": func(n *node) {
			if r.integer(&o.MaxFrameSize, -1, math.MaxInt32)(n); o.MaxFrameSize != 0 && (o.MaxFrameSize < 512 || o.MaxFrameSize > 1<<20) {
				o.MaxFrameSize = 1 << 20
				r.differs("frames have up to 1 MiB, and a larger message takes several")(n)
			}
		},
		"producerCredit wireFormat.producerCredit": r.integer(&o.Credit, 1, math.MaxInt32),
		"wireFormat.idleTimeout wireFormat.idelTimeout": func(n *node) { // ActiveMQ takes both
			if r.millis(&o.IdleTimeout)(n); o.IdleTimeout == 0 {
				o.IdleTimeout = -1
			}
		},
		"wireFormat.allowNonSaslConnections": func(n *node) {
			allowed := true
			r.flag(&allowed)(n)
			o.RequireSASL = !allowed
		},
		"prefetch":                         r.ignored("a receiver's credit is its prefetch"),
		"wireFormat.connectAttemptTimeout": r.ignored("a client has 30 seconds to log in"),
	}
}

// forgive turns the refusals since a point into warnings, and reports whether there were any. It is
// for a connector that the first release ignored: a file that worked there must still start.
func (r *reader) forgive(since int) (refused bool) {
	for i := range r.findings[since:] {
		if f := &r.findings[since+i]; f.Verdict == Refused {
			f.Verdict, f.Reason, refused = Warning, f.Reason+"; so the connector stays closed", true
		}
	}
	return refused
}
