// Package simulation tests a whole cluster in one process. It has only tests.
//
// Three instances run the real sessions, cluster, shard and journal on fake
// time, over a network and a bucket in memory. A seed chooses what clients do,
// which faults strike, and how long every packet, store request and turn takes.
// A model of the broker's promises judges all that the clients see.
//
// A seed replays exactly, so a failure can be looked at again:
//
//	go test ./broker/internal/simulation -run TestPromisesHold/standby -from 17 -seeds 1 -history
package simulation
