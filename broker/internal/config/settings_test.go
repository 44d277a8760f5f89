package config

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/dispatch"
)

func TestDefaults(t *testing.T) {
	none, empty := Default(), mustLoad(t, "")
	equal(t, none.Scheduler, true, empty.Scheduler, false)
	for _, c := range []*Config{none, empty} {
		p := c.PolicyFor(queue("a"))
		equal(t, c.Advisories, true, c.NonPersistent, false, p.ProducerFlowControl, true, p.ExpiryPeriod, 30*time.Second,
			p.DeadLetters.Target(topic("a"), "", ""), queue("ActiveMQ.DLQ"), p.DeadLetters.ProcessExpired, true,
			route(c, topic("VirtualTopic.a"), "", queue("Consumer.x.VirtualTopic.a")), "[queue://Consumer.x.VirtualTopic.a topic://VirtualTopic.a]")
	}
	c := mustLoad(t, `<broker useVirtualTopics="false" useMirroredQueues="true" persistent="false" populateJMSXUserID="true"/>`)
	equal(t, c.Routes, dispatch.Routes{Mirror: &dispatch.Mirror{Prefix: "VirtualTopic.Mirror."}}, c.NonPersistent, true, c.PopulateUserID, true)
}

// ActiveMQ 5.17.2 picks the same winners for the name a.b.c.
func TestOnePolicyWins(t *testing.T) {
	for _, tc := range [][2]string{
		{"a.>", ">"}, {"a.b.>", "a.>"}, {"a.b.c", "a.b.*"}, {"a.b.c", "a.b.c.>"}, {"a.b.c", "*.b.c"},
		{"a.*.c", "a.>"}, {"*.b.c", "a.b.*"}, {"*.b.>", "a.>"}, {"a.*.c", "a.b.>"}, {"a.*.c", "*.b.>"},
	} {
		winner, loser := `<policyEntry queue="`+tc[0]+`"/>`, `<policyEntry queue="`+tc[1]+`"/>`
		for _, text := range []string{winner + loser, loser + winner} {
			equal(t, mustLoad(t, entries(text)).PolicyFor(queue("a.b.c")).Pattern.Name, tc[0])
		}
	}
	c := mustLoad(t, entries("<policyEntry queue='>'/>\n<policyEntry queue='>'/>"))
	equal(t, c.PolicyFor(queue("a")).Line, 2, c.PolicyFor(topic("a")).Line, 0, c.PolicyFor(queue("temp-queue://a")).Line, 0)
}

func TestPolicyElements(t *testing.T) {
	in := func(wrapper, text string) *Policy {
		return mustLoad(t, entries("<policyEntry topic='>'><"+wrapper+">"+text+"</"+wrapper+"></policyEntry>")).PolicyFor(topic("t"))
	}
	for text, want := range map[string]dispatch.Recovery{
		"<noSubscriptionRecoveryPolicy/>":         {},
		"<lastImageSubscriptionRecoveryPolicy/>":  {Count: 1},
		"<fixedCountSubscriptionRecoveryPolicy/>": {Count: 100},
		"<fixedSizedSubscriptionRecoveryPolicy/>": {Bytes: 65536},
		"<retainedMessageSubscriptionRecoveryPolicy><wrapped><timedSubscriptionRecoveryPolicy/></wrapped>" +
			"</retainedMessageSubscriptionRecoveryPolicy>": {Age: time.Minute},
	} {
		equal(t, in("subscriptionRecoveryPolicy", text).Recovery, want)
	}
	own := in("deadLetterStrategy", `<individualDeadLetterStrategy topicSuffix=".S" queueSuffix=".Q"
		useQueueForQueueMessages="false" destinationPerDurableSubscriber="true"/>`).DeadLetters.Target
	equal(t, own(topic("t"), "client", "sub"), queue("ActiveMQ.DLQ.Topic.t.client:sub.S"),
		own(topic("t"), "", ""), queue("ActiveMQ.DLQ.Topic.t.S"),
		own(queue("q"), "", ""), topic("ActiveMQ.DLQ.Queue.q.Q"),
		in("deadLetterStrategy", `<sharedDeadLetterStrategy deadLetterQueue="topic://d"/>`).DeadLetters.Target(topic("t"), "", ""), topic("d"),
		in("dispatchPolicy", "<priorityDispatchPolicy/>").Dispatch, dispatch.Priority{},
		in("dispatchPolicy", "<strictOrderDispatchPolicy/>").Dispatch, dispatch.Simple{},
		in("pendingSubscriberPolicy", "<vmCursor/>").VMSubscriberCursor, true,
		in("pendingMessageLimitStrategy", "<prefetchRatePendingMessageLimitStrategy/>").PendingRate, 0.5,
		in("pendingMessageLimitStrategy", `<constantPendingMessageLimitStrategy limit="-1"/>`).PendingLimit, 0,
		in("messageEvictionStrategy", "<oldestMessageWithLowestPriorityEvictionStrategy/>").Eviction, EvictLowestPriority,
		in("messageGroupMapFactoryType", "bucket").GroupBuckets, 1024,
		in("messageGroupMapFactoryType", "bucket?bucketCount=8").GroupBuckets, 8)
}

func TestOwnDispatchPolicy(t *testing.T) {
	type custom struct{ dispatch.Simple }
	for name, element := range map[string]string{"mine": "<mine/>", "a.Mine": `<bean class="a.Mine"/>`, "Mine": `<bean class="a.Mine"/>`} {
		c, report := judge(t, entries("<policyEntry topic='t'><dispatchPolicy>"+element+"</dispatchPolicy></policyEntry>"),
			Options{DispatchPolicies: map[string]dispatch.Policy{name: custom{}}})
		equal(t, report.Refused(), false, c.PolicyFor(topic("t")).Dispatch, custom{})
	}
}

func TestRedeliveryDefaultEntry(t *testing.T) {
	c := mustLoad(t, `<broker schedulerSupport="true"><plugins><redeliveryPlugin fallbackToDeadLetter="false">
		<redeliveryPolicyMap><redeliveryPolicyMap><defaultEntry><redeliveryPolicy useCollisionAvoidance="true" backOffMultiplier="3"/></defaultEntry>
		</redeliveryPolicyMap></redeliveryPolicyMap></redeliveryPlugin></plugins></broker>`)
	equal(t, c.Redelivery.FallbackToDeadLetter, false, c.Redelivery.DeadLetterWhenExceeded, true, *c.Redelivery.Policy(topic("a")),
		RedeliveryPolicy{Maximum: 6, InitialDelay: time.Second, NextDelay: time.Second, Multiplier: 1, Jitter: 0.15})
}

func TestDefaultAuthorizationEntryAddsToOthers(t *testing.T) {
	rights := mustLoad(t, plugins(`<authorizationPlugin><map><authorizationMap>
		<defaultEntry><authorizationEntry read="all"/></defaultEntry>
		<authorizationEntries><authorizationEntry queue="a" read="other"/></authorizationEntries>
		</authorizationMap></map></authorizationPlugin>`)).Rights
	id := auth.Identity{Groups: []string{"all"}}
	equal(t, rights.Allows(id, auth.Read, queue("a")), true, rights.Allows(id, auth.Read, topic(">")), true, rights.Allows(id, auth.Write, queue("a")), false)
}

func TestLoginConfig(t *testing.T) {
	beside := []string{"login.config", `/* old { a.B required; }; */
		activemq-domain { // passwords
			org.apache.activemq.jaas.PropertiesLoginModule required reload=true
				org.apache.activemq.jaas.properties.user="${activemq.conf}//people"
				org.apache.activemq.jaas.properties.group="teams";
		};
		activemq-ssl-domain { org.apache.activemq.jaas.TextFileCertificateLoginModule required
			org.apache.activemq.jaas.textfiledn.user="subjects" org.apache.activemq.jaas.textfiledn.group="teams"; };
		ldap { org.apache.activemq.jaas.LDAPLoginModule required connectionPassword="s3cret;}"; };
		two { org.apache.activemq.jaas.PropertiesLoginModule sufficient; org.apache.activemq.jaas.GuestLoginModule sufficient; };`,
		"people", "ann=s3cret", "subjects", "app=CN=app", "teams", "staff=ann,app", "users.properties", "a=b", "groups.properties", ""}
	subject, err := asn1.Marshal(pkix.Name{CommonName: "app"}.ToRDNSequence())
	if err != nil {
		t.Fatal(err)
	}
	users := mustLoad(t, plugins("<jaasDualAuthenticationPlugin/>"), beside...).Users
	ann, _ := users.Authenticate("ann", "s3cret")
	app, _ := users.ByCertificate(&x509.Certificate{RawSubject: subject})
	equal(t, ann, auth.Identity{User: "ann", Groups: []string{"staff"}}, app, auth.Identity{User: "app", Groups: []string{"staff"}})

	for domain, want := range map[string]string{"ldap": "names org.apache.activemq.jaas.LDAPLoginModule", "two": "has 2 login modules", "old": "has no domain"} {
		_, report := judge(t, plugins(`<jaasAuthenticationPlugin configuration="`+domain+`"/>`), Options{}, beside...)
		if !report.Refused() || !strings.Contains(lines(report), want) {
			t.Errorf("%s: want a refusal that says %q, got\n%s", domain, want, lines(report))
		}
	}
}
