package config

import (
	"math"
	"time"
)

// PullOnly is a policy's prefetch of 0: a consumer gets a message only when it asks for one.
const PullOnly = -1

// Prefetch returns the policy's prefetch for a kind of consumer, or 0 if it sets none.
func (p *Policy) Prefetch(queue, browser, durable bool) int {
	switch {
	case browser:
		return p.BrowserPrefetch
	case queue:
		return p.QueuePrefetch
	case durable:
		return p.DurablePrefetch
	}
	return p.TopicPrefetch
}

func (r *reader) prefetch(into *int) rule {
	return func(n *node) {
		var given int
		if r.integer(&given, -1, math.MaxInt32)(n); !n.judged && given == 0 {
			*into = PullOnly
		} else {
			*into = max(given, 0)
		}
	}
}

// Abort is a slowConsumerStrategy. The zero value aborts nobody.
type Abort struct {
	CheckPeriod time.Duration
	// A consumer goes when it has been slow for MaxDuration, or MaxCount times. 0 is no limit.
	MaxDuration time.Duration
	MaxCount    int
	// Connection closes the consumer's whole connection.
	Connection bool

	// With ByAcks, to be slow is to have acknowledged nothing for MaxSilence. Otherwise it is to have a full prefetch.
	ByAcks     bool
	MaxSilence time.Duration
	IgnoreIdle bool // a consumer that has no message is never slow
}

func (r *reader) slowConsumerStrategy(into *Abort) rule {
	strategy := func(byAcks bool, more rules) rule {
		return func(n *node) {
			const usual = 30 * time.Second
			*into = Abort{CheckPeriod: usual, MaxDuration: usual, ByAcks: byAcks, MaxSilence: usual, IgnoreIdle: true}
			r.read(n, more.with(rules{
				"checkPeriod":     r.millis(&into.CheckPeriod),
				"maxSlowDuration": r.millis(&into.MaxDuration),
				"maxSlowCount":    r.integer(&into.MaxCount, -1, math.MaxInt32),
				"abortConnection": r.flag(&into.Connection),
				"name":            func(*node) {}, // a label, not a setting
				"ignoreNetworkConsumers ignoreNetworkSubscriptions": r.only("true", r.differs("a bridge to another broker is never aborted")),
			}))
			if into.MaxCount = max(into.MaxCount, 0); into.CheckPeriod == 0 {
				r.refuse(n, "checkPeriod must be above 0")
			} else if into.MaxDuration == 0 && into.MaxCount == 0 {
				r.warn(n, "neither maxSlowDuration nor maxSlowCount is above 0, so no consumer is ever aborted")
			}
			r.honour(n)
		}
	}
	return r.one(rules{
		"abortSlowConsumerStrategy": strategy(false, rules{}),
		"abortSlowAckConsumerStrategy": strategy(true, rules{
			"ignoreIdleConsumers": r.flag(&into.IgnoreIdle),
			"maxTimeSinceLastAck": parsed(r, &into.MaxSilence, "a whole number of milliseconds", func(text string) (time.Duration, bool) {
				if silence, ok := parseMillis(text); !ok || text[0] != '-' {
					return silence, ok
				}
				return century, true
			}),
		}),
	})
}
