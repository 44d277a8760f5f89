// Package interop tests the broker with ActiveMQ's own JMS client, from
// Debian's activemq package. The cases are in java/.
//
//	go test ./tools/interop
//	go test ./tools/interop -cases Xa          only those whose name contains this
//	go test ./tools/interop -activemq          against ActiveMQ, to check the cases themselves
//
// ActiveMQ 5.17 fails LostAnswers.prepareAndCommitTakeEffectOnce: it refuses the repeated prepare.
package interop
