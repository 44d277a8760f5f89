package shard_test

import (
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
)

const deadLetters = "ActiveMQ.DLQ"

func TestColdMessagesExpireWithNoConsumer(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("q", "stale", expiring(time.Minute))
		c.send("q", "fresh")
		w.crashAll()
		w.run(2 * time.Minute)
		w.equal("origin", w.drain(deadLetters, "stale")[0].Original(), "queue://q")
		w.drain("q", "fresh")
	})
}

func TestDeadLettersExpireForGood(t *testing.T) {
	scenario(t, policies(`<policyEntry queue=">"><deadLetterStrategy><individualDeadLetterStrategy queuePrefix="DLQ." expiration="60000"/></deadLetterStrategy></policyEntry>`), func(w *world) {
		w.connect().send("q", "m", expiring(time.Second))
		w.run(5 * time.Second)
		w.equal("dead letters", w.figures("DLQ.q").Waiting, 1)
		w.run(2 * time.Minute)
		w.equal("dead letters", w.figures("DLQ.q").Waiting+w.figures("DLQ.DLQ.q").Waiting, 0)
	})
}

func TestTopicMessageIsOneDeadLetter(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect("id")
		c.subscribe("topic://t", link.Subscribe{Durable: "one"}).close()
		c.subscribe("topic://t", link.Subscribe{Durable: "two"}).close()
		c.send("topic://t", "m", expiring(time.Second))
		w.run(5 * time.Second)
		w.drain(deadLetters, "m")
	})
}

func TestRedeliveryPluginBacksOffAcrossACrash(t *testing.T) {
	xml := `<plugins><redeliveryPlugin><redeliveryPolicyMap><redeliveryPolicyMap><defaultEntry>
		<redeliveryPolicy maximumRedeliveries="2" initialRedeliveryDelay="10000" useExponentialBackOff="true" backOffMultiplier="3"/>
		</defaultEntry></redeliveryPolicyMap></redeliveryPolicyMap></redeliveryPlugin></plugins>`
	scenario(t, xml, func(w *world) {
		sub := w.connect().subscribe("q")
		w.connect().send("q", "m")
		delivery := sub.expect("m")[0]
		for i, delay := range []time.Duration{10 * time.Second, 30 * time.Second} {
			sub.settle(delivery, link.Rejected)
			w.crashOwner()
			w.run(delay - 2*time.Second)
			sub.expect("")
			w.run(2 * time.Second)
			delivery = sub.expect("m")[0]
			w.equal("deliveries and delay", []any{delivery.Deliveries, property(delivery, "redeliveryDelay")}, []any{i + 1, delay.Milliseconds()})
		}
		sub.settle(delivery, link.Rejected)
		w.drain(deadLetters, "m")
	})
}

func TestScheduleSurvivesACrash(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("q", "late", with("AMQ_SCHEDULED_DELAY", "50000"))
		c.send("q", "tick", with("AMQ_SCHEDULED_DELAY", "10000"), with("AMQ_SCHEDULED_PERIOD", "30000"), with("AMQ_SCHEDULED_REPEAT", "2"))
		w.run(20 * time.Second)
		w.crashAll()
		w.run(2 * time.Minute)
		got := w.drain("q", "tick tick late tick")
		if got[0].Message.ID == got[1].Message.ID || property(got[0], "scheduledJobId") != property(got[1], "scheduledJobId") {
			t.Error("repeats must have ids of their own, and share their job's")
		}
		w.equal("still scheduled", w.shard.Figures().Scheduled, 0)
	})
}

func TestCronFiresEveryTimeItMatches(t *testing.T) {
	scenario(t, "", func(w *world) {
		w.connect().send("q", "cron", with("AMQ_SCHEDULED_CRON", "*/2 * * * *"))
		w.run(5 * time.Minute)
		w.drain("q", "cron cron")
	})
}

func TestBadSchedulesAreRefused(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		for _, bad := range []option{with("AMQ_SCHEDULED_DELAY", "soon"), with("AMQ_SCHEDULED_DELAY", "-1"),
			with("AMQ_SCHEDULED_CRON", "TZ=x"), with("AMQ_SCHEDULED_CRON", "61 * * * *"), with("AMQ_SCHEDULED_CRON", "0 0 30 2 *")} {
			w.refused(w.await(c.post("q", "m", bad)), link.Invalid)
		}
		w.refused(w.await(c.post("q", "m", with("AMQ_SCHEDULED_DELAY", "1"), with("AMQ_SCHEDULED_REPEAT", "-1"))), link.OverLimit)
	})
}

func TestTimestampPluginBoundsTheTimeToLive(t *testing.T) {
	scenario(t, `<plugins><timeStampingBrokerPlugin zeroExpirationOverride="5000" ttlCeiling="9000"/></plugins>`, func(w *world) {
		c := w.connect()
		c.send("q", "none")
		c.send("q", "long", expiring(time.Hour))
		got := w.drain("q", "none long")
		w.equal("times to live", []int64{got[0].Message.Expiration - got[0].Message.Timestamp, got[1].Message.Expiration - got[1].Message.Timestamp}, "[5000 9000]")
	})
}

func TestEndlessRepeatWaitsForAFullQueue(t *testing.T) {
	scenario(t, smallVMQueue, func(w *world) {
		w.connect().send("small", "m", padded(32<<10), with("AMQ_SCHEDULED_PERIOD", "100"), with("AMQ_SCHEDULED_REPEAT", "-1"))
		w.run(10 * time.Second)
		w.equal("messages", w.figures("small").Waiting, 2)
		sub := w.connect().subscribe("small")
		sub.expect("m m")
		sub.ackAll()
		w.run(time.Second)
		sub.expect("m m")
	})
}
