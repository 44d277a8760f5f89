package dispatch

import (
	"hash/crc32"
	"maps"
)

// maxGroups is how many groups a queue tells apart. Later ones share overflowBuckets.
const (
	maxGroups       = 65536
	overflowBuckets = 1024
)

// Groups says which consumer owns each message group of a queue. The zero value is empty.
type Groups[T comparable] struct {
	// Buckets, if set, hashes the groups into so many, each with one owner.
	Buckets int

	owners     map[groupKey]T
	overflowed bool
}

type groupKey struct {
	name   string
	bucket uint32
}

func (g *Groups[T]) key(group string) groupKey {
	buckets := g.Buckets
	if _, known := g.owners[groupKey{name: group}]; buckets == 0 && g.overflowed && !known {
		buckets = overflowBuckets
	}
	if buckets == 0 {
		return groupKey{name: group}
	}
	return groupKey{bucket: crc32.ChecksumIEEE([]byte(group)) % uint32(buckets)}
}

// Len returns how many groups or buckets have an owner.
func (g *Groups[T]) Len() int { return len(g.owners) }

// Owner returns the consumer that all of a group's messages go to.
func (g *Groups[T]) Owner(group string) (T, bool) {
	owner, ok := g.owners[g.key(group)]
	return owner, ok
}

// Assign gives a group that has no owner to a consumer, and reports whether it had none.
func (g *Groups[T]) Assign(group string, owner T) bool {
	if _, owned := g.Owner(group); owned {
		return false
	}
	if g.owners == nil {
		g.owners = map[groupKey]T{}
	}
	g.owners[g.key(group)] = owner
	g.overflowed = g.overflowed || len(g.owners) >= maxGroups
	return true
}

// End frees a group for any consumer.
func (g *Groups[T]) End(group string) { delete(g.owners, g.key(group)) }

// Leave frees all of a consumer's groups, and reports whether it had any.
func (g *Groups[T]) Leave(owner T) bool {
	before := len(g.owners)
	maps.DeleteFunc(g.owners, func(_ groupKey, o T) bool { return o == owner })
	g.overflowed = g.overflowed && len(g.owners) > 0
	return len(g.owners) < before
}
