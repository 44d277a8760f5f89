package wire

import (
	"math"
	"strconv"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/link"
)

// SetConsumerOption applies one of ActiveMQ's consumer.NAME options, and reports whether it made sense.
func SetConsumerOption(r *link.Subscribe, name, value string) bool {
	trimmed := strings.TrimSpace(value)
	number, err := strconv.ParseInt(trimmed, 10, 32)
	on := strings.EqualFold(trimmed, "true")
	isNumber, isBool := err == nil, on || strings.EqualFold(trimmed, "false")
	switch {
	case name == "prefetchSize" && isNumber:
		r.Prefetch, r.DefaultPrefetch = int(max(number, 0)), false
	case name == "maximumPendingMessageLimit" && isNumber:
		r.PendingLimit = int(max(number, 0))
	case name == "priority" && isNumber:
		r.Priority = int(min(max(number, math.MinInt8), math.MaxInt8))
	case name == "exclusive" && isBool:
		r.Exclusive = on
	case name == "noLocal" && isBool:
		r.NoLocal = on
	case name == "retroactive" && isBool:
		r.Retroactive = on
	case name == "browser" && isBool:
		r.Browser = on
	case name == "selector":
		r.Selector = value
	default:
		return name == "dispatchAsync" // dispatch never waits for a consumer
	}
	return true
}
