package cluster

import "context"

// StoreID returns what the store was named when it was made. All instances share it, for ever.
func (n *Node) StoreID() string { return n.storeID }

// AwaitOwnership returns once this instance owns the shard, or false if the context ends first.
func (n *Node) AwaitOwnership(ctx context.Context) bool {
	return n.await(ctx, func() bool { return n.owner != nil })
}
