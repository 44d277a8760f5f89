package journal

import "time"

const (
	// lazyDelay is how long a batch that nobody waits for may wait for a ride.
	lazyDelay = 200 * time.Millisecond
	// overlapGap is how long a PUT has the store to itself. On a quick store the
	// next one follows on its reply, with all that came meanwhile.
	overlapGap = 25 * time.Millisecond
	// On a store whose PUTs take slowPut or more, senders who have less than fewBytes waiting keep in step.
	slowPut  = 10 * time.Millisecond
	fewBytes = 256 << 10
	// longestLinger is how long a segment waits for those who have just been confirmed.
	longestLinger = 5 * time.Millisecond
)

// pace decides when the next segment starts.
type pace struct {
	interval, standbyInterval time.Duration
	relaxed                   bool // the standby confirms

	// What waits for a segment.
	bytes            int
	awaited          int // sends and other commands that wait to be confirmed
	pressing         int // submissions that wait for the bucket itself
	uploading        int // segments on their way that somebody waits for
	lastUrgent       time.Time
	landedAt         time.Time // of the last segment that somebody waited for
	expectedToReturn int       // what awaited comes to once its senders have all sent again
}

func (s *submission) waiters() int {
	if !s.urgent {
		return 0
	}
	return max(1, len(s.messages))
}

// count counts a submission into the queue (sign 1) or out of it (sign -1).
func (p *pace) count(s *submission, sign int) {
	p.bytes += sign * s.size
	p.awaited += sign * s.waiters()
	p.pressing += sign * int(bit(s.pressing))
}

func (p *pace) started(u *upload, now time.Time) {
	if u.waiters > 0 {
		p.uploading, p.lastUrgent = p.uploading+1, now
	}
}

func (p *pace) landed(u *upload, now time.Time) {
	if u.waiters > 0 {
		p.uploading, p.landedAt, p.expectedToReturn = p.uploading-1, now, p.awaited+u.waiters
	}
}

// due takes when the oldest submission came, and how long a PUT usually takes.
func (p *pace) due(oldest time.Time, usualPut time.Duration) time.Time {
	if p.bytes >= FullSegment {
		return time.Time{}
	}
	// A segment that nobody waited for does not count as the last, so it never makes a producer wait out the interval.
	due := p.lastUrgent.Add(p.interval)
	// Senders who each wait for a confirmation would just miss each other's segments, and take two PUTs for each send.
	inStep := usualPut >= slowPut && p.bytes < fewBytes
	switch {
	case p.awaited == 0:
		due = oldest.Add(max(lazyDelay, p.interval))
	case p.uploading > 0 && inStep:
		due = later(due, p.lastUrgent.Add(2*usualPut))
	case p.uploading > 0:
		due = later(due, p.lastUrgent.Add(overlapGap))
	case inStep && p.awaited < p.expectedToReturn:
		due = later(due, p.landedAt.Add(min(usualPut/8, longestLinger)))
	}
	if p.relaxed && p.pressing == 0 {
		return later(due, oldest.Add(p.standbyInterval))
	}
	return due
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
