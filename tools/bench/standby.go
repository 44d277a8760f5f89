package main

import (
	"fmt"

	"github.com/weirmq/weirmq/tools/internal/rig"
)

// standbyScenarios are the loads for --confirm standby. The store is that of distant.
func standbyScenarios(distant weirMQ) []scenario {
	backed := distant
	backed.peers, backed.standby = 1, true
	onStandby, onThird, counted := backed, backed, backed
	onStandby.viaPeer = true
	onThird.viaPeer, onThird.peers = true, 2
	counted.countLinks = true
	local := weirMQ{peers: 2, viaPeer: true, standby: true}

	oneWaiting, mainLoad := stomp(persistent(waiting(1))), stomp(persistent())
	againstActiveMQ := func(d driver) []side { return []side{{"standby", backed, d}, {"ActiveMQ", activeMQ{}, d}} }
	var bills []side
	for _, rate := range []int{1, 100, 1000} {
		bills = append(bills, side{fmt.Sprintf("%d/s", rate), counted, cost(rate)})
	}
	const withStandby = ", with --confirm standby" + slowStore

	return []scenario{
		{name: "standby-one-waiting", about: "One waiting producer on each of three kinds of instance" + withStandby,
			goal: "p50 at most 1 ms, at most 2 PUT/s", headline: receiptP50, noRatios: true,
			sides: []side{{"owner", backed, oneWaiting}, {"standby", onStandby, oneWaiting}, {"third", onThird, oneWaiting}}},
		{name: "standby-jms-sync", about: "One JMS thread with default settings" + withStandby,
			goal: "1× ActiveMQ on its disk", headline: deliveryRate, sides: againstActiveMQ(jms("SYNC", 1, 1))},
		{name: "standby-jms-forward", about: "One transacted JMS listener that forwards" + withStandby,
			goal: "1× ActiveMQ on its disk", headline: deliveryRate, sides: againstActiveMQ(jms("FORWARD", 1, 1))},
		{name: "standby-persistent", about: "The persistent load, in each mode" + slowStore,
			goal: "0.7× the rate, p99 no worse", headline: deliveryRate,
			sides: []side{{"standby", backed, mainLoad}, {"store", distant, mainLoad}}},
		{name: "standby-cost", about: "The cost load, with the clients on the owner and the standby in another zone" + withStandby,
			goal: "requests of at most $25", headline: standardCost, noRatios: true, sides: bills},
		{name: "standby-takeover", about: "The takeover load, with --confirm standby",
			goal: takeoverGoal, headline: longestWait, cold: true, noRatios: true,
			sides: []side{{"killed", local, takeover(kill)}, {"frozen", local, takeover((*rig.Process).Freeze)}}},
	}
}
