package shard

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/internal/retain"
	"github.com/weirmq/weirmq/segment"
)

// retainedIndex keeps the retained messages of MQTT clients, whatever their QoS. They are all
// in one holder and are found by name, so a topic needs no destination and its message no memory.
type retainedIndex struct {
	*turn
	holdings *holdings
	ledger   *ledger.Ledger
	memory   *memory
	pager    *pager

	holder *holder // nil until an MQTT client has shown that the store's format allows it
	topics state.Topics
}

func (rx *retainedIndex) open() {
	if rx.holder == nil {
		rx.restore(rx.holdings.create(state.Declare{Kind: state.Retained, Destination: segment.Destination{Kind: segment.Topic, Name: ">"}}), state.Topics{})
	}
}

func (rx *retainedIndex) restore(h *holder, topics state.Topics) {
	rx.holder, rx.topics, h.wide = h, topics, true
	rx.memory.nameBytes = topics.Bytes()
}

// takes reports whether a message that asks to be retained is kept here.
func (rx *retainedIndex) takes(m *segment.Message) bool {
	_, hasQoS := m.Properties.Get(link.QoSProperty)
	return hasQoS && rx.holder != nil && !rx.holder.storeless
}

// checkRoom refuses a message that would add a topic when their names fill half of the memory.
func (rx *retainedIndex) checkRoom(m *segment.Message) *link.Error {
	if err := rx.checkNames(m.Destination); err != nil && len(m.Body) > 0 && retain.IsRequested(m) && rx.takes(m) {
		return err
	}
	return nil
}

func (rx *retainedIndex) checkNames(topic segment.Destination) *link.Error {
	if limit := rx.memory.limit() / 2; rx.topics.Bytes() >= limit && rx.topics.Get(topic.Name) == 0 {
		return link.Errorf(link.OverLimit, "over the limit of %d bytes in the names of retained topics; raise --memory", limit)
	}
	return nil
}

// retain replaces a topic's message. One without a body only clears it.
func (rx *retainedIndex) retain(topic segment.Destination, m *segment.Message, notBefore uint64) {
	var number uint64
	if len(m.Body) > 0 {
		number = rx.holdings.keep(forwarded(m, topic), notBefore, rx.holder)
	}
	rx.set(topic, number)
}

// set gives a topic the number of its message, or 0, and ends the one before.
func (rx *retainedIndex) set(topic segment.Destination, number uint64) {
	if number == 0 && (topic.Kind != segment.Topic || rx.topics.Get(topic.Name) == 0) {
		return
	}
	h, former := rx.holder, rx.topics.Set(topic.Name, number)
	rx.ledger.Record(state.Retain{Topic: topic.Name, Number: number})
	rx.memory.nameBytes = rx.topics.Bytes()
	if slot, waits := h.cursor.Take(former); waits {
		rx.holdings.forget(h, slot)
	} else if former != 0 {
		rx.ledger.Lose(h.Holder, former)
		rx.ledger.WhenConfirmed(h.arriving, func() {
			slot, _ := h.cursor.Take(former)
			h.cursor.Release(&slot)
		})
	}
}

// each calls visit for the topics that a name or pattern matches.
func (rx *retainedIndex) each(pattern segment.Destination, visit func(segment.Destination, uint64)) {
	if pattern.Kind != segment.Topic || rx.topics.Len() == 0 {
		return
	}
	words := strings.Split(pattern.Name, ".")
	literal := slices.IndexFunc(words, dispatch.IsPattern)
	prefix := pattern.Name
	if literal >= 0 {
		prefix = strings.Join(words[:literal], ".")
	}
	consider := func(name string, number uint64) {
		if topic := (segment.Destination{Kind: segment.Topic, Name: name}); number != 0 && dispatch.Matches(pattern, topic) {
			visit(topic, number)
		}
	}
	if literal != 0 {
		consider(prefix, rx.topics.Get(prefix))
		prefix += "."
	}
	if literal >= 0 {
		for name, number := range rx.topics.Starting(prefix) {
			consider(name, number)
		}
	}
}

// forget clears the topics that a name or pattern matches.
func (rx *retainedIndex) forget(pattern segment.Destination) {
	var topics []segment.Destination
	rx.each(pattern, func(topic segment.Destination, _ uint64) { topics = append(topics, topic) })
	for _, topic := range topics {
		rx.set(topic, 0)
	}
}

// replay gives a receiver the messages of its topics, and then calls done.
func (rx *retainedIndex) replay(to receiver, done func()) {
	numbers := roaring64.New()
	for _, pattern := range to.topics {
		rx.each(pattern, func(_ segment.Destination, number uint64) { numbers.Add(number) })
	}
	if numbers.IsEmpty() {
		done()
		return
	}
	var ticket uint64
	if _, arrived := rx.holder.cursor.Get(numbers.Maximum()); !arrived {
		ticket = rx.holder.arriving
	}
	rx.ledger.WhenConfirmed(ticket, func() { rx.replayFrom(numbers, to, done) })
}

// replayFrom goes at the pace of the store, which takes what the receiver's memory cannot.
func (rx *retainedIndex) replayFrom(numbers *roaring64.Bitmap, to receiver, done func()) {
	rx.pager.fetch(rx.holder, numbers, func(entries []segment.Entry, err *link.Error) {
		if err != nil {
			rx.noticeRarely("retained", slog.LevelError, "a retained message cannot be read from the store; see weirmq inspect", "error", err)
			numbers.Remove(numbers.Minimum())
		}
		for _, e := range entries {
			// If it has been replaced meanwhile, the receiver has had its successor.
			if _, current := rx.holder.cursor.Get(e.Number); !current {
				continue
			}
			if e.Message.Expired(rx.now.UnixMilli()) {
				rx.set(e.Message.Destination, 0)
			} else if !to.give(rx.holdings, e.Message.Destination, e.Message, 0) {
				numbers.Clear()
			}
		}
		if numbers.IsEmpty() {
			done()
		} else {
			rx.ledger.WhenStored(rx.ledger.Latest(), func() { rx.replayFrom(numbers, to, done) })
		}
	})
}
