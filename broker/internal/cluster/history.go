package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/weirmq/weirmq/broker/internal/history"
	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/segment"
)

const (
	// lastFileTime is how long a hand-over, and so every client, waits for the history's last file.
	lastFileTime = 3 * time.Second
	formatRetry  = 100 * time.Millisecond
)

// HistoryOptions says what an owner keeps of the past. The zero value is nothing.
type HistoryOptions struct {
	Keep        time.Duration
	KeepsBodies func(segment.Destination) bool
	Memory      int64
}

// annals is the owner's part in the history.
type annals struct {
	scribe  *history.Scribe // nil if there is nothing to write
	stop    context.CancelFunc
	raising sync.WaitGroup

	mu      sync.Mutex
	waiting error // why the shard logs no events yet
}

// startScribe also finishes the history that an earlier owner left unwritten, even if this one keeps none.
func (o *owner) startScribe() {
	opts := &o.node.opts
	if opts.History.Keep == 0 && o.journal.Unchronicled().IsZero() {
		return
	}
	if opts.History.Keep == 0 {
		o.node.log.Warn("the owner before kept a history and this one does not, so it will have a gap; give every instance --history")
	}
	o.annals.scribe = history.Start(history.Options{Store: opts.Store, Journal: o.journal, Keep: opts.History.Keep,
		Memory: max(opts.History.Memory, opts.Memory/8), Logger: o.node.log})
}

// beginHistory has the shard log events from its first turn on or, if the format cannot be raised yet, as soon as it can.
func (o *owner) beginHistory(format int) {
	n, a := o.node, &o.annals
	if n.opts.History.Keep == 0 {
		return
	}
	var ctx context.Context
	ctx, a.stop = context.WithCancel(n.life)
	raised := func(limit time.Duration) bool {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		older, err := o.raiseFormat(ctx, journal.HistoryFormat)
		if len(older) > 0 {
			err = errOlderRelease(journal.HistoryFormat, older...)
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		if err != nil && (a.waiting == nil || a.waiting.Error() != err.Error()) && !errors.Is(err, context.Canceled) {
			n.log.Warn("the history is not kept yet", "reason", err)
		}
		a.waiting = err
		return err == nil
	}
	if format >= journal.HistoryFormat || raised(5*time.Second) {
		o.shard.KeepHistory(n.opts.History.KeepsBodies)
		return
	}
	a.raising.Go(func() {
		for pause.For(ctx, formatRetry) == nil {
			if raised(time.Minute) {
				o.inbox.call(func() { o.shard.KeepHistory(n.opts.History.KeepsBodies) })
				n.log.Info("the history is kept from now on")
				return
			}
		}
	})
}

func (o *owner) endHistory() {
	a := &o.annals
	if a.stop != nil {
		a.stop()
		a.raising.Wait()
	}
	switch {
	case a.scribe == nil:
	case o.stopped && o.fenced == nil && o.broken == nil:
		ctx, cancel := context.WithTimeout(o.node.life, lastFileTime)
		defer cancel()
		a.scribe.Close(ctx)
	default:
		a.scribe.Abandon()
	}
}

func (a *annals) answer(ctx context.Context, q history.Question) (answer history.Answer, err error) {
	if a.scribe != nil {
		answer, err = a.scribe.Answer(ctx, q)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waiting != nil {
		answer.Status.Waiting = a.waiting.Error()
	}
	return answer, err
}

func (o *owner) serveHistory(ctx context.Context, question []byte) reply {
	var q history.Question
	if err := json.Unmarshal(question, &q); err != nil {
		return replyWith(err)
	}
	answer, err := o.annals.answer(ctx, q)
	if err != nil {
		return replyWith(err)
	}
	return reply{History: &answer}
}

// AskHistory puts a question to the owner's scribe. An owner of an older release keeps no history.
func (n *Node) AskHistory(ctx context.Context, q history.Question) (history.Answer, error) {
	switch o, upstream := n.role(); {
	case o != nil:
		return o.annals.answer(ctx, q)
	case upstream != nil && upstream.about.Load().Features.Format() < journal.HistoryFormat:
		if n.opts.History.Keep == 0 {
			return history.Answer{}, nil
		}
		return history.Answer{Status: history.Status{Waiting: errOlderRelease(journal.HistoryFormat, upstream.about.Load().ID).Error()}}, nil
	}
	question, _ := json.Marshal(q) // it has only plain fields
	answer, err := n.askOwner(ctx, request{Kind: askHistory, Question: question})
	if answer.History == nil {
		return history.Answer{}, err
	}
	return *answer.History, err
}

// HistoryStatus returns how the history stands, if this instance owns the shard and writes one.
func (n *Node) HistoryStatus() (history.Status, bool) {
	if o, _ := n.role(); o != nil && o.annals.scribe != nil {
		return o.annals.scribe.Status(), true
	}
	return history.Status{}, false
}
