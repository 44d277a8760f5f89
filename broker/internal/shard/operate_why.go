package shard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// diagnoser says why messages wait.
type diagnoser struct {
	*turn
	branches  *branches
	calls     *calls
	directory *directory
	flow      *flowControl
	gauges    *gauges
	holdings  *holdings
	pager     *pager
}

const (
	diagnosedCount = 100 // waiting messages that are tried on the consumers
	maxReasons     = 20  // of each kind
)

type diagnosis struct {
	operate.Diagnosis
	given map[string]int
}

func (d *diagnosis) add(code string, c *consumer, format string, args ...any) {
	if d.given[code]++; d.given[code] <= maxReasons {
		reason := operate.Reason{Code: code, Text: fmt.Sprintf(format, args...)}
		if c != nil {
			reason.Consumer, reason.Connection = c.ID, c.conn.ID
		}
		d.Reasons = append(d.Reasons, reason)
	}
}

// diagnose says why a destination's messages, or its producers, wait.
func (dg *diagnoser) diagnose(o *operation) *link.Error {
	name := o.Destination
	if err := cmp.Or(checkSingle(name), o.need(name, auth.Read)); err != nil {
		return err
	}
	why := &diagnosis{operate.Diagnosis{Destination: name, Reasons: []operate.Reason{}}, map[string]int{}}
	if none, unmatched := whatItKeeps(&dg.config.Routes, name); none {
		why.add("forwarded", nil, "%s forwards its messages and keeps no copy; explain shows where they go.", name)
	} else if unmatched {
		why.add("forwarded", nil, "%s forwards its messages and keeps only those that no route takes; explain shows where they go.", name)
	}
	d := dg.directory.byName[name]
	if d == nil && len(why.Reasons) == 0 {
		return link.Errorf(link.BadDestination, "%s does not exist", name)
	}
	dg.diagnoseBroker(why)
	if d == nil {
		dg.calls.reply(o.call, why.Diagnosis)
		return nil
	}
	f := dg.gauges.destinationFigures(d)
	why.Waiting, why.InFlight, why.Consumers, why.OldestAge = f.Waiting, f.InFlight, f.Consumers, f.OldestAge
	for _, h := range d.subscribers.Members() {
		if o.sees(h) {
			dg.diagnoseHolder(why, h)
		}
	}
	h := d.holder
	if name.Kind.IsQueue() {
		dg.diagnoseHolder(why, h)
	}
	if h.isTopic() || h.cursor.Len() == 0 || dg.trouble != nil || h.damage != nil {
		dg.calls.reply(o.call, why.Diagnosis)
		return nil
	}
	o.Postpone()
	dg.pager.scan(span{holder: h, through: dg.holdings.lastNumber}, diagnosedCount, sieve{}, func(head []segment.Entry, _ span, err *link.Error) {
		if err != nil {
			why.add("damage", nil, "The first message cannot be read from the store (%v); see weirmq inspect.", err)
		} else if len(head) > 0 {
			diagnoseMessages(why, h, head)
		}
		if len(why.Reasons) == 0 && h.reading {
			why.add("paging", nil, "The consumers have room, and the next messages are on their way from the store.")
		}
		dg.calls.reply(dg.calls.resume(o.call), why.Diagnosis)
	})
	return nil
}

func (dg *diagnoser) diagnoseBroker(why *diagnosis) {
	if dg.trouble != nil {
		why.add("store-trouble", nil, "The store keeps failing, so persistent sends and deliveries pause: %v.", dg.trouble)
	} else if !dg.now.Before(dg.permittedUntil) {
		why.add("store-trouble", nil, "Deliveries pause until the store confirms that this instance still owns the shard.")
	}
	blocked := dg.flow.blockedProducers()[why.Destination]
	for _, limit := range slices.Sorted(maps.Keys(blocked)) {
		why.add("producers-blocked", nil, "Flow control holds back %s: %s reached.", counted(blocked[limit], "producer"), limit)
	}
}

func (dg *diagnoser) diagnoseHolder(why *diagnosis, h *holder) {
	for _, b := range inOrder(dg.branches.byXID) {
		locked := 0
		for _, l := range b.locks {
			if l.holder == h {
				locked++
			}
		}
		if locked > 0 {
			why.add("prepared", nil, "Prepared transaction %s keeps %s until its transaction manager decides.", b.holder.Name, counted(locked, "message"))
		}
	}
	if h.isPaused() {
		why.add("paused", nil, "The queue has been paused since %s; weirmq resume restarts dispatch.", time.UnixMilli(h.PausedSince).UTC().Format(time.RFC3339))
	}
	if dg.diagnoseFlights(why, h); h.cursor.Len() == 0 {
		return
	}
	if h.damage != nil {
		why.add("damage", nil, "Messages cannot be read from the store (%v); see weirmq inspect.", h.damage)
	}
	switch members := h.consumers.Members(); {
	case len(members) == 0 && h.Kind == state.Destination:
		why.add("no-consumer", nil, "The queue has no consumer.")
	case len(members) == 0:
		why.add("no-consumer", nil, "Offline with %s: %s.", counted(h.cursor.Len(), "message"), h.subscriberName())
	case !h.started:
		why.add("waiting-for-consumers", nil, "Dispatch has not started: the policy waits for %s or %v, and there are %d.",
			counted(h.policy.ConsumersBeforeDispatch, "consumer"), h.policy.TimeBeforeDispatch, len(members))
	case h.exclusive != nil && len(members) > 1:
		why.add("exclusive-owner", h.exclusive.consumer, "Consumer %s is exclusive, so %s get nothing.", h.exclusive.consumer.name(), counted(len(members)-1, "other"))
	}
	for _, a := range h.eligible() {
		if code, text := a.consumer.hindrance(); code != "" {
			why.add(code, a.consumer, "Consumer %s takes no more: %s.", a.consumer.name(), text)
		}
	}
}

// noticeableHold is how long a consumer is at one message before that is worth naming among other reasons.
const noticeableHold = time.Second

// diagnoseFlights names the consumers that sit on messages, the longest first.
func (dg *diagnoser) diagnoseFlights(why *diagnosis, h *holder) {
	holding := slices.DeleteFunc(slices.Clone(h.attachments()), func(a *attachment) bool { return a.flights.Len() == 0 })
	slices.SortStableFunc(holding, func(a, b *attachment) int { return a.watchedSince.Compare(b.watchedSince) })
	for i, a := range holding {
		held := a.heldFor(dg.now)
		if held < noticeableHold && (i > 0 || h.cursor.Len() > 0) {
			break
		}
		why.add("consumer-holds", a.consumer, "Consumer %s has %s, and has left the first unacknowledged for %v. Its connection is %s.",
			a.consumer.name(), counted(a.flights.Len(), "message"), held.Round(time.Second/10), a.consumer.conn.ID)
	}
}

// hindrance says why a consumer has no room, if it has none.
func (c *consumer) hindrance() (code, text string) {
	switch {
	case !c.conn.instance.linked:
		return "unreachable", "its instance " + c.conn.instance.name + " is out of reach"
	case c.conn.unflushed >= link.Window:
		return "not-reading", fmt.Sprintf("its client is not reading, and has %d KiB on the way", c.conn.unflushed>>10)
	case c.pulling || c.charged < c.prefetch:
		return "", ""
	case c.prefetch == 0:
		return "not-pulling", "it has a prefetch of 0 and is not asking for a message"
	}
	return "prefetch-full", fmt.Sprintf("its prefetch of %d is full of messages that it has not acknowledged", c.prefetch)
}

// diagnoseMessages tries the first waiting messages of a queue on its consumers.
func diagnoseMessages(why *diagnosis, h *holder, head []segment.Entry) {
	consumers := h.eligible()
	if len(consumers) == 0 {
		return
	}
	var unwanted []segment.Entry
	groups := map[string]bool{}
	for _, e := range head {
		m := e.Message
		wants := func(a *attachment) bool {
			c := a.consumer
			return (!c.NoLocal || !c.conn.sent(m)) && dispatch.Selects(c.selector, m, h.Destination, h.deliveries(e.Number))
		}
		if !slices.ContainsFunc(consumers, wants) {
			unwanted = append(unwanted, e)
		} else if owner, owned := h.groups.Owner(m.GroupID); owned && m.GroupID != "" && h.exclusive == nil && !groups[m.GroupID] {
			groups[m.GroupID] = true
			if !wants(owner) {
				why.add("group-owner", owner.consumer, "Group %.100q belongs to consumer %s, whose selector does not match message %s.", m.GroupID, owner.consumer.name(), m.ID)
			} else if !owner.consumer.hasRoom() {
				why.add("group-owner", owner.consumer, "Group %.100q belongs to consumer %s, so no other may take its messages.", m.GroupID, owner.consumer.name())
			}
		}
	}
	if len(unwanted) > 0 {
		var selectors []string
		for _, a := range consumers[:min(len(consumers), maxReasons)] {
			selectors = append(selectors, fmt.Sprintf("%.200s", cmp.Or(asTyped(a.consumer.Selector), "noLocal")))
		}
		why.add("no-selector-matches", nil, "No consumer's selector matches %d of the first %s, such as %s. The selectors: %s.",
			len(unwanted), counted(len(head), "message"), unwanted[0].Message.ID, strings.Join(selectors, "; "))
	}
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
