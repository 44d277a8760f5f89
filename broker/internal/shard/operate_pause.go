package shard

import (
	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/segment"
)

func (h *holder) isPaused() bool { return h.PausedSince != 0 }

// pauseOrResume stops or restarts a queue's dispatch. Its instance has seen to format 2.
func (ed *editor) pauseOrResume(o *operation) *link.Error {
	if o.Destination.Kind != segment.Queue || o.Schedule || o.ClientID != "" || o.Subscription != "" {
		return link.Errorf(link.Invalid, "only a queue that is not temporary can be paused and resumed")
	}
	h, err := ed.directory.source(o, auth.Admin)
	if err != nil {
		return err
	}
	if pause := o.Op == operate.Pause; pause != h.isPaused() && !o.Repeated {
		if h.PausedSince = 0; pause {
			h.PausedSince = ed.now.UnixMilli()
			ed.marks.left(h)
		}
		ed.ledger.Declare(h.Declare)
		ed.agenda.wake(h)
	}
	ed.calls.finishDurably(o.call)
	return nil
}
