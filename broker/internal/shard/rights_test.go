package shard_test

import (
	"testing"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

const secured = `populateJMSXUserID="true"><plugins>
	<simpleAuthenticationPlugin><users>
		<authenticationUser username="ann" password="a" groups="staff,all"/>
		<authenticationUser username="bob" password="b" groups="all"/>
	</users></simpleAuthenticationPlugin>
	<authorizationPlugin><map><authorizationMap><authorizationEntries>
		<authorizationEntry queue="open.>" read="all" write="all" admin="all"/>
		<authorizationEntry queue="Consumer.>" read="all" write="all" admin="all"/>
		<authorizationEntry topic="open.>" read="all" write="all" admin="all"/>
		<authorizationEntry queue=">" read="staff" write="staff" admin="staff"/>
		<authorizationEntry topic=">" read="staff" write="staff" admin="staff"/>
	</authorizationEntries></authorizationMap></map></authorizationPlugin></plugins>`

func (w *world) as(user, clientID string) *client {
	w.Helper()
	c, err := w.login(session.Login{User: user, Password: user[:1], ClientID: clientID, ConnectionID: "ID:" + user + clientID})
	w.must(err)
	return c
}

func TestRightsCannotBeSidestepped(t *testing.T) {
	scenario(t, secured, func(w *world) {
		ann, bob := w.as("ann", ""), w.as("bob", "")
		ann.subscribe("Consumer.a.VirtualTopic.secret").close()
		ann.send("secret,topic://VirtualTopic.secret", "m")
		for _, name := range []string{">", "*", "open.a,secret", "open.a,topic://secret", "Consumer.b.VirtualTopic.secret"} {
			_, err := bob.trySubscribe(name, link.Subscribe{})
			w.refused(err, link.Forbidden)
		}
		bob.subscribe("Consumer.b.VirtualTopic.>")
		ann.send("topic://VirtualTopic.secret", "m")
		w.equal("a queue made for bob", w.figures("Consumer.b.VirtualTopic.secret").Destination, "")
		bob.subscribe("Consumer.>").expect("")
		bob.subscribe("Consumer.>", link.Subscribe{Browser: true}).expect("(end)")
		for _, name := range []string{">", "open.a,secret"} {
			w.refused(w.await(bob.post(name, "m")), link.Forbidden)
		}
		w.equal("what a refused list left behind", w.figures("open.a").Waiting, 0)
		w.refused(bob.try(func(r session.Reply) { bob.Delete(named("secret"), r) }), link.Forbidden)

		_, err := w.login(session.Login{User: "bob", Password: "b", ConnectionID: ann.ID()})
		w.refused(err, link.Forbidden)
	})
}

func TestDurableSubscriptionBelongsToItsUser(t *testing.T) {
	scenario(t, secured, func(w *world) {
		ann := w.as("ann", "shared")
		ann.subscribe("topic://open.t", link.Subscribe{Durable: "d"})
		ann.do(ann.Close)
		bob := w.as("bob", "shared")
		_, err := bob.trySubscribe("topic://open.other", link.Subscribe{Durable: "d"})
		w.refused(err, link.Forbidden)
		w.refused(bob.try(func(r session.Reply) { bob.RemoveDurable("d", r) }), link.Forbidden)
	})
}

func TestPreparedBranchBelongsToItsUser(t *testing.T) {
	scenario(t, secured, func(w *world) {
		ann, bob := w.as("ann", ""), w.as("bob", "")
		w.must(ann.prepare("ann's", "secret"))
		w.must(bob.prepare("bob's", "open.q"))
		w.crashOwner()
		recovered := bob.start(bob.Recover)
		w.must(w.await(recovered))
		w.equal("what bob recovers", string(recovered.answer), `["bob's"]`)
		w.refused(bob.try(func(r session.Reply) { bob.Decide("ann's", false, r) }), link.Forbidden)
		ann.do(func(r session.Reply) { ann.Decide("bob's", true, r) }) // she administers everything
		bob.subscribe("open.q").expect("prepared")
	})
}

func TestTemporaryNamesGiveNoWayIn(t *testing.T) {
	scenario(t, secured, func(w *world) {
		bob, err := w.login(session.Login{User: "bob", Password: "b", ConnectionID: "ID"})
		w.must(err)
		w.refused(bob.try(func(r session.Reply) { bob.Create(segment.Destination{Kind: segment.TempQueue, Name: "ID:ann:1"}, r) }), link.Forbidden)
		list := segment.Destination{Kind: segment.TempQueue, Name: "ID:1,queue://secret"}
		w.refused(bob.try(func(r session.Reply) { bob.AddProducer("p", list, r) }), link.Forbidden)
	})
}

func TestUserIDCannotBeForged(t *testing.T) {
	scenario(t, secured, func(w *world) {
		bob := w.as("bob", "")
		forged := bob.message("open.q", "m", with("JMSXUserID", "ann"))
		forged.UserID = "ann"
		bob.do(func(r session.Reply) { bob.Send(forged, 0, r) })
		got := bob.subscribe("open.q").expect("m")[0]
		w.equal("user and property", []string{got.Message.UserID, property(got, "JMSXUserID")}, "[bob ]")
	})
}
