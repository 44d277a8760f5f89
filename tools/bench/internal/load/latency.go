package load

import (
	"math"
	"math/bits"
	"time"
)

const precisionBits = 7

// Latencies is a histogram of durations, exact to 1 µs or 1 part in 128.
type Latencies struct {
	counts []int64
	total  int64
}

// record keeps the leading bits of the microseconds, as a float would.
func (l *Latencies) record(d time.Duration) {
	micros := uint64(max(0, d.Microseconds()))
	shift := max(0, bits.Len64(micros)-precisionBits-1)
	l.add(shift<<precisionBits+int(micros>>shift), 1)
}

func (l *Latencies) add(bucket int, n int64) {
	for len(l.counts) <= bucket {
		l.counts = append(l.counts, 0)
	}
	l.counts[bucket] += n
	l.total += n
}

func (l *Latencies) merge(other Latencies) {
	for bucket, n := range other.counts {
		l.add(bucket, n)
	}
}

// Percentile returns the duration that p percent did not exceed, or 0 if there are none.
func (l *Latencies) Percentile(p float64) time.Duration {
	rank := max(1, int64(math.Ceil(float64(l.total)*p/100)))
	for bucket, n := range l.counts {
		if rank -= n; rank <= 0 {
			shift := max(0, bucket>>precisionBits-1)
			highest := (bucket-shift<<precisionBits+1)<<shift - 1
			return time.Duration(highest) * time.Microsecond
		}
	}
	return 0
}
