package dispatch

import (
	"time"

	"github.com/weirmq/weirmq/internal/retain"
	"github.com/weirmq/weirmq/segment"
)

// Recovery says which recent messages a topic replays to a retroactive
// subscriber: the newest that fit every bound that is set. With none set, only
// the retained message is replayed. The last image is a Count of 1.
type Recovery struct {
	Count int
	Bytes int64
	Age   time.Duration
}

// History is what one topic remembers for retroactive subscribers. The zero value is empty.
type History struct {
	retained    *segment.Message
	recent      []remembered
	recentBytes int64
}

type remembered struct {
	message *segment.Message
	at      time.Time
}

// Add remembers a message as far as the policy asks. One with ActiveMQ.Retain
// becomes the retained message as well, or only clears that if it has no body.
func (h *History) Add(m *segment.Message, policy Recovery, now time.Time) {
	if retain.IsRequested(m) {
		if h.retained = nil; len(m.Body) == 0 {
			return
		}
		h.retained = retain.Marked(m)
	}
	h.AddRecent(m, policy, now)
}

// AddRecent is Add for a caller that keeps the retained message itself.
func (h *History) AddRecent(m *segment.Message, policy Recovery, now time.Time) {
	if policy != (Recovery{}) {
		h.recent = append(h.recent, remembered{m, now})
		h.recentBytes += int64(m.Size())
		h.Trim(policy, now)
	}
}

// Trim forgets what the policy no longer covers.
func (h *History) Trim(policy Recovery, now time.Time) {
	for len(h.recent) > 0 && (policy == Recovery{} ||
		policy.Count > 0 && len(h.recent) > policy.Count ||
		policy.Bytes > 0 && h.recentBytes > policy.Bytes ||
		policy.Age > 0 && now.Sub(h.recent[0].at) > policy.Age) {
		h.recentBytes -= int64(h.recent[0].message.Size())
		h.recent[0] = remembered{}
		h.recent = h.recent[1:]
	}
}

// Replay returns the retained message and then the other recent ones, oldest first.
func (h *History) Replay(policy Recovery, now time.Time) []*segment.Message {
	h.Trim(policy, now)
	var messages []*segment.Message
	if h.retained != nil {
		messages = append(messages, h.retained)
	}
	for _, r := range h.recent {
		if h.retained == nil || r.message.ID != h.retained.ID {
			messages = append(messages, r.message)
		}
	}
	return messages
}

// Size returns the memory that the remembered messages occupy.
func (h *History) Size() int64 {
	if h.retained != nil {
		return h.recentBytes + int64(h.retained.Size())
	}
	return h.recentBytes
}

// Restore puts back what Replay returned, behind anything added since.
func (h *History) Restore(messages []*segment.Message, at func(*segment.Message) time.Time) {
	var earlier []remembered
	for _, m := range messages {
		if !retain.IsMarked(m) {
			earlier = append(earlier, remembered{m, at(m)})
			h.recentBytes += int64(m.Size())
		} else if h.retained == nil {
			h.retained = m
		}
	}
	h.recent = append(earlier, h.recent...)
}
