// Package moment reads times and lengths of time as operators write them.
package moment

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

var days = regexp.MustCompile(`^(?:([0-9.]+)w)?(?:([0-9.]+)d)?(.*)$`)

// ParseDuration is time.ParseDuration with days and weeks, and nothing negative.
func ParseDuration(text string) (time.Duration, error) {
	refusal := fmt.Errorf("%.100q is not a length of time such as 90s, 36h or 7d", text)
	parts := days.FindStringSubmatch(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if parts == nil || parts[0] == "" {
		return 0, refusal
	}
	var total float64
	for i, unit := range []time.Duration{7 * 24 * time.Hour, 24 * time.Hour} {
		count, err := strconv.ParseFloat("0"+parts[i+1], 64)
		if total += count * float64(unit); err != nil {
			return 0, refusal
		}
	}
	var rest time.Duration
	if parts[3] != "" {
		var err error
		if rest, err = time.ParseDuration(parts[3]); err != nil || rest < 0 {
			return 0, refusal
		}
	}
	if total+float64(rest) >= math.MaxInt64 {
		return 0, refusal
	}
	return time.Duration(total) + rest, nil
}

// Parse reads "now", a length of time ago, a date, a time of today, or both. It is in now's zone unless it names one.
func Parse(text string, now time.Time) (time.Time, error) {
	words := strings.Fields(strings.TrimPrefix(text, "\uFEFF"))
	if n := len(words); n > 1 && strings.EqualFold(words[n-1], "ago") {
		words = words[:n-1]
	}
	joined := strings.Join(words, " ")
	if ago, err := ParseDuration(strings.TrimPrefix(joined, "-")); err == nil || strings.EqualFold(joined, "now") {
		return now.Add(-ago), nil
	}
	zone := now.Location()
	if n := len(words); n > 1 && !strings.ContainsAny(words[n-1][:1], "+-0123456789") {
		name := words[n-1]
		if slices.Contains([]string{"Z", "UTC", "GMT"}, strings.ToUpper(name)) {
			name = "UTC"
		}
		var err error
		if zone, err = time.LoadLocation(name); err != nil {
			return time.Time{}, fmt.Errorf("%.100q is no time zone; give UTC, an offset such as +02:00, or a name such as Europe/Berlin", name)
		}
		joined = strings.Join(words[:n-1], " ")
	}
	joined = strings.ToUpper(joined)
	if strings.Index(joined, ":") <= 2 && strings.Contains(joined, ":") {
		joined = now.In(zone).Format(time.DateOnly) + "T" + joined
	}
	for _, clock := range []string{"", "T15:04", "T15:04:05", " 15:04", " 15:04:05"} {
		for _, offset := range []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700", "Z07"} {
			if t, err := time.ParseInLocation(time.DateOnly+clock+offset, joined, zone); err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%.100q is not a time such as 2d, 14:30, 2026-03-01, \"2026-03-01 14:30\" or 2026-03-01T14:30:00Z", text)
}
