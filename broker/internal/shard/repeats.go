package shard

import "github.com/weirmq/weirmq/broker/internal/link"

// repeatsAMessage reports whether a transaction has two copies of one message. A consumer whose
// instance was out of reach keeps its copy, and gets another if whoever had the message meanwhile leaves.
func repeatsAMessage(settlements []link.Settlement) bool {
	if ascend(settlements) {
		return false
	}
	met := map[link.Ref]bool{}
	for _, settlement := range settlements {
		for _, ref := range settlement.Refs {
			ref.Volatile = false // or a forfeited copy would differ from its twin
			if met[ref] {
				return true
			}
			met[ref] = true
		}
	}
	return false
}

func ascend(settlements []link.Settlement) bool {
	var last uint64
	for _, settlement := range settlements {
		for _, ref := range settlement.Refs {
			if ref.Number <= last {
				return false
			}
			last = ref.Number
		}
	}
	return true
}
