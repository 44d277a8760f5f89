package journal

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

const (
	formatKey        = "format"
	peerKeyKey       = "peer-key"
	shardPrefix      = "shards/0/"
	headKey          = shardPrefix + "head"
	logPrefix        = shardPrefix + "log/"
	packedPrefix     = shardPrefix + "packed/"
	checkpointPrefix = shardPrefix + "checkpoints/"
	copySuffix       = ".copy"
)

// objectID names a log segment or a packed object. A segment's id is also a place in the log.
type objectID struct {
	packed   bool
	epoch, n uint64
}

func (id objectID) key() string {
	if id.packed {
		return fmt.Sprintf("%s%d-%d", packedPrefix, id.epoch, id.n)
	}
	return epochPrefix(id.epoch) + strconv.FormatUint(id.n, 10)
}

// checkpointKey names the checkpoint that is taken after this segment.
func (id objectID) checkpointKey() string {
	return fmt.Sprintf("%s%d-%d", checkpointPrefix, id.epoch, id.n)
}

func (id objectID) compare(other objectID) int {
	return cmp.Or(cmp.Compare(id.epoch, other.epoch), cmp.Compare(id.n, other.n))
}

func epochPrefix(epoch uint64) string { return logPrefix + strconv.FormatUint(epoch, 10) + "/" }

func parseObjectKey(key string) (objectID, bool) {
	if id, ok := parsePair(key, packedPrefix, "-"); ok {
		id.packed = true
		return id, id.key() == key
	}
	id, ok := parsePair(key, logPrefix, "/")
	return id, ok && id.key() == key
}

// parseCheckpointKey reads the key of either copy of a checkpoint.
func parseCheckpointKey(key string) (objectID, bool) {
	return parsePair(strings.TrimSuffix(key, copySuffix), checkpointPrefix, "-")
}

func parsePair(key, prefix, separator string) (objectID, bool) {
	name, ok := strings.CutPrefix(key, prefix)
	first, second, _ := strings.Cut(name, separator)
	epoch, epochErr := strconv.ParseUint(first, 10, 64)
	n, nErr := strconv.ParseUint(second, 10, 64)
	return objectID{epoch: epoch, n: n}, ok && epochErr == nil && nErr == nil
}

// IsSegment reports whether a key is in the log.
func IsSegment(key string) bool { return strings.HasPrefix(key, logPrefix) }
