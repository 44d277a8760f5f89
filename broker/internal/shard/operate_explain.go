package shard

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// explainer says where a message would go.
type explainer struct {
	*turn
	calls     *calls
	directory *directory
	limits    *limits
}

// maxExplained bounds the hops and targets of an explanation, and the takers of each target.
const maxExplained = 200

// explain follows a message through the routes as a send would, but creates and counts nothing.
func (xp *explainer) explain(o *operation) *link.Error {
	if o.Message == nil {
		return link.Errorf(link.Invalid, "there is no message to explain")
	}
	m, invalid := o.Message.Decode()
	if invalid != nil {
		return link.Errorf(link.Invalid, "%v", invalid)
	}
	if _, err := split(m.Destination); err != nil {
		return link.Errorf(link.Invalid, "%v", err)
	}
	e := operate.Explanation{Destination: m.Destination, Hops: []operate.Hop{}, Targets: []operate.Target{}, Notes: []string{}}
	if err := o.need(m.Destination, auth.Write); err != nil {
		if !o.Reads(m.Destination) {
			return err
		}
		e.Notes = append(e.Notes, "A send would be refused: "+err.Text+".")
	}
	if err := xp.explainSchedule(m, &e); err != nil {
		return err
	}
	hidden := false
	targets := xp.directory.route(m, func(hop dispatch.Hop) {
		if (hop.From == m.Destination || o.Reads(hop.From)) && o.Reads(hop.To) && len(e.Hops) < maxExplained {
			e.Hops = append(e.Hops, operate.Hop(hop))
		} else {
			hidden = true
		}
	})
	e.Copies = len(targets)
	for _, name := range targets {
		if !o.Reads(name) || len(e.Targets) >= maxExplained {
			hidden = true
			continue
		}
		target := operate.Target{Destination: name, Exists: xp.directory.byName[name] != nil, Policy: xp.describePolicy(name), Takers: xp.takers(o, name, m)}
		if !name.Kind.IsQueue() && !slices.ContainsFunc(target.Takers, func(t operate.Taker) bool { return t.Takes }) {
			e.Notes = append(e.Notes, fmt.Sprintf("No subscriber of %s takes it, and a topic keeps nothing for later.", name))
		}
		if len(target.Takers) > maxExplained {
			target.Takers, hidden = target.Takers[:maxExplained], true
		}
		if d := xp.directory.byName[name]; d != nil && name.Kind.IsQueue() {
			if limit := xp.limits.on(d.holder, d.holder.keepsDurably(m)); limit != "" {
				e.Notes = append(e.Notes, fmt.Sprintf("%s would hold the sender back now: %s reached.", name, limit))
			}
		}
		e.Targets = append(e.Targets, target)
	}
	if len(targets) == 0 {
		e.Notes = append(e.Notes, "It would reach no target, and be dropped.")
	}
	if m.Expired(xp.now.UnixMilli()) {
		e.Notes = append(e.Notes, "It has expired already, so no consumer would get it.")
	}
	if hidden {
		e.Notes = append(e.Notes, fmt.Sprintf("Left out: what you may not read, and what is beyond %d in a list.", maxExplained))
	}
	xp.calls.reply(o.call, e)
	return nil
}

func (xp *explainer) explainSchedule(m *segment.Message, e *operate.Explanation) *link.Error {
	t, err := readTimetable(m)
	switch {
	case !xp.config.Scheduler && (t.asked || err != nil):
		e.Notes = append(e.Notes, "It asks to be scheduled, and would be delivered at once because schedulerSupport is off.")
	case err != nil:
		return err
	case t.asked:
		job := t.start(xp.now)
		if job == nil {
			return link.Errorf(link.Invalid, "%s never comes due", scheduledCron)
		}
		e.Due = time.UnixMilli(job.Due).UTC()
	}
	return nil
}

// describePolicy uses the names of activemq.xml, and leaves out the settings that are off.
func (t *turn) describePolicy(name segment.Destination) map[string]string {
	p := t.config.PolicyFor(name)
	settings := map[string]string{"entry": "the built-in default", "producerFlowControl": strconv.FormatBool(p.ProducerFlowControl), "deadLetters": "discarded"}
	if p.Line > 0 {
		settings["entry"] = fmt.Sprintf("%s on line %d", cmp.Or(p.Pattern.String(), "defaultEntry"), p.Line)
	}
	if !p.DeadLetters.Discard && (t.config.Discard == nil || !t.config.Discard(name)) {
		settings["deadLetters"] = p.DeadLetters.Target(name, "", "").String()
	}
	optional := map[string]any{"memoryLimit": p.MemoryLimit, "prioritizedMessages": p.Prioritized, "sendFailIfNoSpace": p.FailIfNoSpace}
	if name.Kind.IsQueue() {
		optional["vmQueueCursor"], optional["queuePrefetch"], optional["strictOrderDispatch"] = p.VMQueueCursor, p.QueuePrefetch, p.StrictOrderDispatch
		optional["allConsumersExclusiveByDefault"], optional["consumersBeforeDispatchStarts"] = p.AllExclusive, p.ConsumersBeforeDispatch
	} else {
		optional["vmCursor"], optional["topicPrefetch"], optional["pendingMessageLimit"] = p.VMSubscriberCursor, p.TopicPrefetch, p.PendingLimit
		settings["dispatchPolicy"] = strings.TrimPrefix(fmt.Sprintf("%T", p.Dispatch), "dispatch.")
	}
	for setting, value := range optional {
		if text := fmt.Sprint(value); text != "0" && text != "false" {
			settings[setting] = text
		}
	}
	return settings
}

const noMatch = "the selector does not match"

// takers gives the verdict of each consumer or subscriber that a destination has, or would have once it exists.
func (xp *explainer) takers(o *operation, name segment.Destination, m *segment.Message) []operate.Taker {
	takers := []operate.Taker{}
	if !name.Kind.IsQueue() {
		for _, h := range xp.directory.topicPatterns.Find(name) {
			t := operate.Taker{Name: h.subscriberName(), Selector: asTyped(h.Selector), Takes: dispatch.Selects(h.selector, m, name, 0)}
			if h.Kind == state.Durable && !o.ReadsSubscription(name, h.User) {
				t.Name, t.Selector = "another user's subscription", ""
			}
			if !t.Takes {
				t.Reason = noMatch
			} else if h.consumer() == nil {
				t.Reason = "it is offline, so the message would wait"
			}
			takers = append(takers, t)
		}
		return takers
	}
	var owner *attachment
	role := "the exclusive consumer"
	if d := xp.directory.byName[name]; d != nil {
		if owner = d.holder.exclusive; owner == nil && m.GroupID != "" {
			owner, _ = d.holder.groups.Owner(m.GroupID)
			role = "the group's owner"
		}
	}
	for _, c := range xp.directory.queuePatterns.Find(name) {
		t := operate.Taker{Name: c.name(), Selector: asTyped(c.Selector)}
		switch {
		case xp.authorizeSource(c.conn, name) != nil:
			continue
		case !dispatch.Selects(c.selector, m, name, 0):
			t.Reason = noMatch
		case owner != nil && owner.consumer != c:
			t.Reason = "another is " + role
		default:
			t.Takes = true
			_, t.Reason = c.hindrance()
		}
		takers = append(takers, t)
	}
	return takers
}

func (c *consumer) name() string {
	who := c.conn.Protocol + " from " + c.conn.Remote
	if c.conn.ClientID != "" {
		who = "client " + c.conn.ClientID + ", " + who
	}
	return fmt.Sprintf("%s (%s)", c.ID, who)
}

func (h *holder) subscriberName() string {
	if h.Kind == state.Durable {
		return fmt.Sprintf("subscription %q of client %q", h.Name, h.ClientID)
	}
	if c := h.consumer(); c != nil {
		return c.name()
	}
	return "a subscriber that is expected back"
}
