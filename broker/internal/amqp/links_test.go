package amqp_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/internal/amqp/amqpclient"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/objstore"
)

func TestEveryRequestIsAnswered(t *testing.T) {
	c := connect(t, plainBroker(t))
	named := amqpclient.To("q")
	named.Name = "same"
	first := c.attach(named)
	c.await(&codec.Flow{})

	var echo codec.Flow
	c.Post(&codec.Flow{IncomingWindow: 100, Handle: codec.Some(first.Handle), Echo: true})
	c.await(&echo)
	equal(t, "credit in the echo", echo.LinkCredit, codec.Some(1000))
	c.Post(&codec.Flow{IncomingWindow: 100, Echo: true})
	c.await(&echo)
	equal(t, "the echo of a session has a handle", echo.Handle.Set, false)

	second := c.Attach(named)
	c.ends(codec.IsDetach, "amqp:link:stolen")
	second.Send(text("aborted")[:5], codec.Transfer{More: true})
	c.Post(&codec.Transfer{Handle: second.Handle, Aborted: true})
	equal(t, "outcome after an aborted transfer", condition(c.outcome(second, text("whole"), nil)), codec.IsAccepted)
	c.detach(second, false)
	c.holds("q", "whole")
}

func TestAnswersKeepTheOrderOfPipelinedRequests(t *testing.T) {
	c := connect(t, plainBroker(t))
	for _, attach := range []codec.Attach{from("q"), from(""), amqpclient.Coordinator(), durable("s", "topic://t", "")} {
		c.Post(&codec.Detach{Handle: c.Attach(attach).Handle, Closed: true})
	}
	c.Post(&codec.End{})
	c.Post(&codec.Begin{})
	var kinds []string
	for f := (amqpclient.Frame{}); f.Kind != codec.IsBegin; {
		var err error
		f, err = c.Read()
		if must(t, err); f.Kind != codec.IsFlow {
			kinds = append(kinds, strings.Split(f.Kind.String(), ":")[1])
		}
	}
	equal(t, "answers", strings.Join(kinds, " "), strings.Repeat("attach detach ", 4)+"end begin")
	c.refused(codec.Attach{Name: "s", Receiver: true}, "amqp:not-found")
}

func TestWhatIsGivenBackGoesToAnyLinkWithItsCount(t *testing.T) {
	c := connect(t, plainBroker(t))
	c.send("q", "released failed silent annotated")
	first := c.attach(from("q"))
	got := c.expect(first, "released failed silent annotated")
	note := codec.Enclose(codec.AppendUint(codec.AppendText(nil, codec.Symbol, "x-opt-tries"), codec.Ushort, 3), codec.Map, 0)
	for i, state := range []codec.Value{codec.Released, codec.Encode(&codec.Modified{Failed: true}), nil, codec.Encode(&codec.Modified{Annotations: note})} {
		c.Settle(got[i].id, state)
	}
	// The annotated message is stored anew, which a drain does not wait for, and a detach does.
	c.detach(c.attach(amqpclient.To("q")), true)
	again := c.expect(c.attach(from("q")), "released failed+ silent+ annotated")
	equal(t, "annotations", again[3].Annotations, codec.Value(note))
}

// takeThrough gives a receiver ample credit, and its session a window of so many transfers, which it awaits.
func (c *client) takeThrough(l *amqpclient.Link, window uint32) {
	c.t.Helper()
	c.Post(&codec.Flow{IncomingWindow: window, Handle: codec.Some(l.Handle), LinkCredit: codec.Some(100)})
	for range window {
		c.await(&codec.Transfer{})
	}
}

func TestALostReceiverHasFailedAtAllThatItWasSentAndNoMore(t *testing.T) {
	b := plainBroker(t)
	c := connect(t, b)
	c.send("q", "a b unsent")
	for _, ending := range []codec.Composite{&codec.Close{}, &codec.End{}, &codec.Close{}} {
		lost := connect(t, b)
		lost.takeThrough(lost.attach(from("q")), 2)
		lost.Post(ending)
		lost.await(ending)
	}
	c.holds("q", "a+++ b+++ unsent")
}

func TestAMessageExpiresWhileTheSessionsWindowIsShut(t *testing.T) {
	b := plainBroker(t)
	c, stale := connect(t, b), time.Now().Add(300*time.Millisecond)
	connect(t, b).sendEncoded("q", text("first"), codec.Encode(&codec.Properties{Expiry: stale.UnixMilli()}), text("fresh"))
	l := c.attach(from("q"))
	c.takeThrough(l, 1)
	<-time.After(time.Until(stale) + time.Millisecond)
	c.expect(l, "fresh")
}

func TestTheSourcesDefaultOutcomeApplies(t *testing.T) {
	c := connect(t, plainBroker(t))
	c.send("q", "a b")
	source := amqpclient.Source("q", "")
	source.DefaultOutcome = codec.Accepted
	l := c.attach(amqpclient.From(source))
	c.Settle(c.expect(l, "a b")[0].id, nil)
	c.detach(l, true)
	c.holds("q", "b")
}

func TestCreditThatIsTakenBackLosesNoMessageAndNoOrder(t *testing.T) {
	b := plainBroker(t)
	c, want := connect(t, b), "a b c d e f g h"
	c.send("q", want)
	l := c.attach(from("q"))
	// With the session's window shut, the messages reach the link and no further.
	c.Post(&codec.Flow{Handle: codec.Some(l.Handle), LinkCredit: codec.Some(100)})
	c.send("other", "barrier")
	c.Post(&codec.Flow{Handle: codec.Some(l.Handle), LinkCredit: codec.Some(0)})
	must(t, c.Flush())
	other := connect(t, b)
	rival := other.attach(from("q"))
	for rival.Flow(8, false); len(other.inbox) < 8; {
		f, err := other.Next()
		must(t, err)
		other.keep(&f)
	}
	other.expect(rival, want)
	other.detach(rival, true)
	for range 20 {
		l.Flow(3, false)
		must(t, c.Flush())
		l.Flow(0, false)
		must(t, c.Flush())
	}
	c.expect(l, want)
}

func TestDurableSubscriptions(t *testing.T) {
	c := connect(t, plainBroker(t), "app")
	subscription := durable("s", "topic://t", "JMSDeliveryMode = 'PERSISTENT'")
	c.attach(subscription)
	c.send("topic://t", "kept")
	thief := c.Attach(subscription)
	c.ends(codec.IsDetach, "amqp:link:stolen")
	c.expect(thief, "kept")
	c.detach(thief, false)

	lookUp := codec.Attach{Name: "s", Receiver: true}
	found := c.Attach(lookUp)
	var answer codec.Attach
	var source codec.Source
	c.await(&answer)
	must(t, answer.Source.Decode(&source))
	_, selector := source.Filters.Get("jms-selector").Described()
	equal(t, "source", []any{source.Address, string(selector.Bytes())}, "[topic://t JMSDeliveryMode = 'PERSISTENT']")
	c.expect(found, "kept")
	c.detach(found, true)
	c.refused(lookUp, "amqp:not-found")
}

// The names and capabilities are those that Qpid JMS uses.
func TestSharedSubscriptions(t *testing.T) {
	b := plainBroker(t)
	one, two := connect(t, b), connect(t, b)
	first, second := one.attach(durable("s|global", "topic://t", "", "shared", "global")), two.attach(durable("s|global2", "topic://t", "", "shared", "global"))
	volatile := amqpclient.From(codec.Source{Terminus: codec.Terminus{Address: "topic://t", Capabilities: []string{"shared", "global"}}})
	volatile.Name = "s|global-volatile1"
	apart := two.attach(volatile)
	one.send("topic://t", "a b")
	one.Settle(one.expect(first, "a b")[0].id, codec.Accepted)
	two.expect(second, "")
	two.expect(apart, "a b")
	one.detach(first, false)
	two.expect(second, "b")

	unsubscribe := codec.Attach{Name: "s|global", Receiver: true, Target: volatile.Target, Desired: []string{"shared", "global"}}
	one.refused(unsubscribe, "amqp:resource-locked")
	one.refused(durable("s|global", "topic://other", "", "shared", "global"), "amqp:resource-locked")
	two.detach(second, false)
	one.detach(one.attach(unsubscribe), true)
	one.refused(unsubscribe, "amqp:not-found")

	one.refused(durable("bad", "topic://t", "size >", "shared"), "amqp:invalid-field")
	one.refused(codec.Attach{Name: "bad", Receiver: true}, "amqp:not-found")
}

func TestATemporaryQueueIsItsConnectionsAndEndsWithItsLink(t *testing.T) {
	b := plainBroker(t)
	owner, stranger := connect(t, b), connect(t, b)
	maker := owner.Attach(codec.Attach{Target: codec.Encode(&codec.Target{Terminus: codec.Terminus{Dynamic: true}})})
	var answer codec.Attach
	var target codec.Target
	owner.await(&answer)
	must(t, answer.Target.Decode(&target))
	stranger.refused(from(target.Address), "amqp:unauthorized-access")
	sender := stranger.attach(amqpclient.To(target.Address))
	stranger.send(target.Address, "reply")
	owner.expect(owner.attach(from(target.Address)), "reply")

	owner.Post(&codec.Detach{Handle: maker.Handle, Closed: true})
	owner.ends(codec.IsDetach, "amqp:resource-deleted")
	owner.await(&codec.Detach{})
	equal(t, "outcome", condition(stranger.outcome(sender, text("late"), nil)), "amqp:not-found")
	stranger.refused(amqpclient.To(target.Address), "amqp:not-found")
	sender.Send(text("late"), codec.Transfer{Settled: true})
	stranger.ends(codec.IsDetach, "amqp:not-found")
}

func TestAFullQueueHoldsOnlyItsOwnLink(t *testing.T) {
	c := connect(t, start(t, broker.Options{}, "transport.producerCredit=10", `<destinationPolicy><policyMap><policyEntries>
		<policyEntry queue="narrow" memoryLimit="8kb"><pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>
		</policyEntries></policyMap></destinationPolicy>`))
	narrow, taker := c.attach(amqpclient.To("narrow")), c.attach(from("narrow"))
	for range 10 {
		narrow.Send(text(strings.Repeat("x", 4000)), codec.Transfer{Settled: true})
	}
	c.send("wide", "passes")
	if narrow.Credit() > 3 {
		t.Errorf("a held link has %d credit", narrow.Credit())
	}
	for taken := 0; taken < 10; {
		for _, d := range c.drain(taker) {
			c.Settle(d.id, codec.Accepted)
			taken++
		}
	}
	for narrow.Credit() <= 3 {
		c.await(&codec.Flow{})
	}
}

func TestLinksLastThroughAChangeOfOwner(t *testing.T) {
	store := objstore.NewMemory()
	owner := start(t, broker.Options{Store: store}, "", "")
	c, bystander := connect(t, start(t, broker.Options{Store: store}, "", "")), connect(t, owner)
	sender, receiver := c.attach(amqpclient.To("q")), c.attach(from("q"))
	shared := c.attach(durable("s", "topic://t", "", "shared"))
	c.send("q", "before")
	held := c.expect(receiver, "before")
	receiver.Flow(5, false)

	must(t, owner.Close())
	bystander.ends(codec.IsClose, "amqp:connection:forced")
	c.Settle(held[0].id, codec.Accepted)
	large := text(strings.Repeat("after", 100_000))
	equal(t, "outcome", condition(c.outcome(sender, large, nil)), codec.IsAccepted)
	if got := c.drain(receiver); len(got) != 1 || !bytes.HasSuffix(large, got[0].Bare) {
		t.Errorf("got %d messages, or another", len(got))
	}
	c.send("topic://t", "shared")
	c.expect(shared, "shared")
}
