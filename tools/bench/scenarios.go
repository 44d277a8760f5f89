package main

import (
	"fmt"
	"time"

	"github.com/weirmq/weirmq/tools/bench/internal/load"
	"github.com/weirmq/weirmq/tools/internal/rig"
	"github.com/weirmq/weirmq/tools/internal/storeproxy"
)

const slowStore = ", on s3:// with 50 ms added to every request"

// scenario is one table of the report.
type scenario struct {
	name, about string
	goal        string
	headline    string // the figure for the summary
	sides       []side // ratios are to the last
	cold        bool   // each run gets a new broker and no warm-up
	noRatios    bool
}

// side is one column: a product under a load.
type side struct {
	label   string
	product product
	drive   driver
}

func alone(w weirMQ, d driver) []side { return []side{{w.name(), w, d}} }

func versus(w weirMQ, d driver) []side {
	return append(alone(w, d), side{activeMQ{}.name(), activeMQ{policy: w.policy}, d})
}

// waiting makes a load one of so many producers that wait for each receipt, and one consumer.
func waiting(producers int) func(*load.Spec) {
	return func(s *load.Spec) { s.Producers, s.Window, s.Consumers = producers, 1, 1 }
}

func scenarios() []scenario {
	var (
		local    = weirMQ{}
		counted  = weirMQ{store: onS3}
		distant  = weirMQ{store: onS3, faults: storeproxy.Faults{Latency: 50 * time.Millisecond}}
		erratic  = weirMQ{store: onS3, faults: storeproxy.Faults{Latency: 50 * time.Millisecond, SlowPutEvery: 100, SlowPut: time.Second}}
		three    = weirMQ{peers: 2, viaPeer: true}
		mainLoad = stomp(persistent())
	)
	vary := func(change func(*load.Spec)) driver { return stomp(persistent(change)) }
	oneWaiting := vary(waiting(1))
	queues := func(n int) side {
		return side{fmt.Sprintf("over %d", n), counted, vary(func(s *load.Spec) { s.Queues = n })}
	}
	// Both fan-outs run at one rate, so that their segments compress alike.
	fanOut := func(n int) side {
		spec := persistent(func(s *load.Spec) { s.Shape, s.Consumers, s.Producers, s.Rate = load.FanOut, n, 8, 5000 })
		return side{fmt.Sprintf("to %d", n), weirMQ{store: onS3, policy: spec.Policy()}, stomp(spec)}
	}
	selectors := func(n int) scenario {
		return scenario{name: fmt.Sprintf("selectors-%d", n), about: fmt.Sprintf("The persistent load, to %d consumers that each select a share of one queue", n),
			headline: deliveryRate, sides: versus(local, vary(func(s *load.Spec) { s.Shape, s.Consumers = load.Selectors, n }))}
	}
	const jmsGoal = "2× ActiveMQ, unless the client is the limit"

	return append([]scenario{
		{name: "persistent", about: "Persistent, 64 producers with 100 outstanding, 4 consumers, individual acks",
			goal: "12× ActiveMQ", headline: deliveryRate, sides: versus(local, mainLoad)},
		{name: "persistent-waiting", about: "Persistent, 200 producers that wait for each receipt",
			goal: "3× ActiveMQ", headline: deliveryRate,
			sides: versus(local, vary(func(s *load.Spec) { s.Producers, s.Window = 200, 1 }))},
		{name: "nonpersistent-queue", about: "Non-persistent queue, 4 producers, 4 consumers",
			goal: "6× ActiveMQ", headline: deliveryRate,
			sides: versus(local, vary(func(s *load.Spec) { s.Persistent, s.Producers, s.Window = false, 4, 1000 }))},
		{name: "nonpersistent-topic", about: "Non-persistent topic, 1 producer, 10 subscribers",
			goal: "4× ActiveMQ", headline: deliveryRate,
			sides: versus(local, vary(func(s *load.Spec) {
				s.Shape, s.Persistent, s.Producers, s.Window, s.Consumers = load.Topic, false, 1, 1000, 10
			}))},

		{name: "s3-one-waiting", about: "One waiting producer" + slowStore,
			goal: "p50 at most 62 ms", headline: receiptP50, sides: alone(distant, oneWaiting)},
		{name: "s3-eight-waiting", about: "Eight waiting producers, and one" + slowStore,
			goal: "p50 within 1.3× one's, at most 23 PUT/s", headline: receiptP50,
			sides: []side{{"eight", distant, vary(waiting(8))}, {"one", distant, oneWaiting}}},
		{name: "s3-persistent", about: "The persistent load" + slowStore,
			goal: "30,000/s, p99 under 250 ms, at most 23 PUT/s", headline: deliveryRate, sides: alone(distant, mainLoad)},
		{name: "s3-cold-drain", about: "4 consumers drain a million messages after a restart" + slowStore,
			goal: "50,000/s, reading under 1.5× the stored bytes", headline: deliveryRate, cold: true,
			sides: alone(distant, backlog(1_000_000, 4))},
		{name: "s3-slow-puts", about: "The persistent load" + slowStore + ", and one PUT in a hundred taking 1 s",
			goal: "p99 under 500 ms", headline: receiptP99, sides: alone(erratic, mainLoad)},

		{name: "non-owner", about: "The persistent load through an instance that is not the owner",
			goal: "0.75× the direct rate", headline: deliveryRate,
			sides: []side{{"non-owner", weirMQ{peers: 1, viaPeer: true}, mainLoad}, {"direct", local, mainLoad}}},
		{name: "takeover", about: "One waiting producer on another of three instances, when the owner is killed or frozen",
			goal: takeoverGoal, headline: longestWait, cold: true, noRatios: true,
			sides: []side{{"killed", three, takeover(kill)}, {"frozen", three, takeover((*rig.Process).Freeze)}}},
		{name: "queues", about: "The persistent load spread over many queues, on s3://",
			goal: "a flat PUT rate", headline: putRate, sides: []side{queues(1000), queues(100), queues(1)}},
		{name: "fan-out", about: "5,000 persistent sends a second through a compositeQueue, on s3://",
			goal: "10 queues take under 1.2× the bytes of one", headline: putBytes, sides: []side{fanOut(10), fanOut(1)}},
		selectors(10), selectors(100), selectors(1000),
		{name: "wildcards", about: "The persistent load over 10,000 queues, to 10 wildcard subscribers", headline: deliveryRate,
			sides: versus(local, vary(func(s *load.Spec) { s.Shape, s.Queues, s.Consumers = load.Wildcard, 10_000, 10 }))},
		{name: "body-100B", about: "The persistent load with bodies of 100 bytes", headline: deliveryRate,
			sides: versus(local, vary(func(s *load.Spec) { s.Size = 100 }))},
		{name: "body-1MiB", about: "Persistent bodies of 1 MiB, 4 producers with 4 outstanding", headline: deliveryRate,
			sides: versus(local, vary(func(s *load.Spec) { s.Size, s.Producers, s.Window = 1<<20, 4, 4 }))},
		{name: "file-one-waiting", about: "One waiting producer, on file://", headline: receiptP50,
			sides: versus(weirMQ{store: onDirectory}, oneWaiting)},
		{name: "amqp", about: "The persistent load over AMQP 1.0, and over STOMP",
			goal: "at most 1.5× STOMP's processor time", headline: brokerCPU,
			sides: []side{{"AMQP", local, vary(func(s *load.Spec) { s.AMQP = true })}, {"STOMP", local, mainLoad}}},
		{name: "tracing", about: "The persistent load with tracing at its default, and off",
			goal: "0.95× the rate without", headline: deliveryRate,
			sides: []side{{"default", local, mainLoad}, {"off", weirMQ{env: []string{"OTEL_TRACES_SAMPLER=always_off"}}, mainLoad}}},
		{name: "history", about: "The persistent load with --history, and without",
			goal: "0.6× the rate without, within twice --memory plus 64 MiB", headline: deliveryRate,
			sides: []side{{"history", weirMQ{flags: keepHistory}, untilChronicled(mainLoad)}, {"none", local, mainLoad}}},
		{name: "cost", about: "Store requests at steady rates, on s3://, for three times the duration; priced for us-east-1, without storage",
			headline: standardCost, noRatios: true,
			sides: []side{{"idle", counted, cost(0)}, {"1/s", counted, cost(1)}, {"100/s", counted, cost(100)}, {"10,000/s", counted, cost(10_000)}}},
		{name: "nats", about: "The persistent load beside NATS JetStream under nats bench, which repeats one body and audits nothing",
			headline: deliveryRate,
			sides: append(alone(local, mainLoad),
				side{"NATS, default sync", jetStream{}, natsBench()}, side{"NATS, sync always", jetStream{syncAlways: true}, natsBench()})},

		{name: "jms-async", about: "Stock JMS client, 4 producers of persistent async sends, 4 consumers",
			goal: jmsGoal, headline: deliveryRate, sides: versus(local, jms("ASYNC", 4, 4))},
		{name: "jms-transacted", about: "Stock JMS client, 8 producers and 8 consumers that commit batches of 100",
			goal: jmsGoal, headline: deliveryRate, sides: versus(local, jms("TRANSACTED", 8, 8))},
		{name: "jms-sync", about: "Stock JMS client, one synchronous sender",
			headline: deliveryRate, sides: versus(local, jms("SYNC", 1, 1))},
		{name: "jms-s3", about: "The JMS loads" + slowStore, headline: deliveryRate, noRatios: true,
			sides: []side{{"async", distant, jms("ASYNC", 4, 4)}, {"transacted", distant, jms("TRANSACTED", 8, 8)}, {"synchronous", distant, jms("SYNC", 1, 1)},
				{"forwarding", distant, jms("FORWARD", 1, 1)}}},
		migrationScenario(distant),
	}, standbyScenarios(distant)...)
}
