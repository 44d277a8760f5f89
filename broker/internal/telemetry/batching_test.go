package telemetry

import (
	"testing"
	"time"
)

func TestHowManyWritesS3WouldGet(t *testing.T) {
	const writes, full = 1000, 1 << 20
	for _, tc := range []struct {
		name, key string
		apart     time.Duration
		size      int
		want      int64
	}{
		{"80 a second become 20", "log", 12500 * time.Microsecond, 1, 251},
		{"10 a second stay", "log", 100 * time.Millisecond, 1, writes},
		{"full segments do not wait", "log", time.Millisecond, full, writes},
		{"nor does what is no segment", "head", time.Millisecond, 1, writes},
	} {
		b := batching{isSegment: func(key string) bool { return key == "log" }, interval: 50 * time.Millisecond, fullSize: full}
		for i := range writes {
			b.note(tc.key, tc.size, time.Unix(1, 0).Add(time.Duration(i)*tc.apart))
		}
		if got := writes - b.count(); got != tc.want {
			t.Errorf("%s: %d writes, want %d", tc.name, got, tc.want)
		}
	}
}
