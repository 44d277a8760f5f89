package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/weirmq/weirmq/objstore"
)

// ChallengePatience is how long a challenge must stand before its owner may be replaced.
const ChallengePatience = 2 * time.Second

// Head says who owns the shard.
type Head struct {
	Epoch     uint64 `json:"epoch"`
	Owner     string `json:"owner"`
	Address   string `json:"address"`
	Challenge string `json:"challenge,omitempty"` // a nonce, while one stands
	Released  bool   `json:"released,omitempty"`
	// Standby stays through claims, until a later epoch has committed its segment 0.
	Standby Standby `json:"standby,omitzero"`

	Claim      string `json:"claim"` // tells apart two takeovers in the same name
	Checkpoint string `json:"checkpoint,omitempty"`
	Format     int    `json:"format"`  // the oldest that a reader must know
	Counter    uint64 `json:"counter"` // keeps head from ever repeating its bytes

	version string
	unknown string // the fields of later releases, as a JSON object
}

// ReadHead reads head once. Its Epoch is 0 if the shard has never had an owner.
func ReadHead(ctx context.Context, store objstore.Store) (Head, error) {
	data, version, err := store.Get(ctx, headKey)
	if errors.Is(err, objstore.ErrNotFound) {
		return Head{}, nil
	}
	if err != nil {
		return Head{}, err
	}
	head, err := decodeHead(data)
	if head.version = version; err != nil {
		return head, unreadable(headKey, err)
	}
	return head, nil
}

// Challenge asks the owner for a sign of life, unless a challenge stands
// already. It makes one attempt, and returns [objstore.ErrChanged] if head has moved.
func Challenge(ctx context.Context, store objstore.Store, head Head, challenger string) (Head, error) {
	if head.Epoch == 0 {
		return head, errors.New("the shard has no owner to challenge")
	}
	if err := checkFormat(head.Format); err != nil {
		return head, unreadable(headKey, err)
	}
	if head.Challenge != "" {
		return head, nil
	}
	head.Challenge = challenger + "/" + rand.Text()
	return writeHead(ctx, store, head)
}

// TryWriting finds out whether the store takes writes, by one that it must refuse.
func TryWriting(ctx context.Context, store objstore.Store, head Head) error {
	if _, err := store.Create(ctx, headKey, head.encode()); !errors.Is(err, objstore.ErrExists) {
		return err
	}
	return nil
}

// writeHead makes one attempt to store a changed head in place of the one that it was read as.
func writeHead(ctx context.Context, store objstore.Store, head Head) (Head, error) {
	head.Counter++
	var err error
	if data := head.encode(); head.version == "" {
		head.version, err = store.Create(ctx, headKey, data)
	} else {
		head.version, err = store.Swap(ctx, headKey, data, head.version)
	}
	if err != nil {
		return Head{}, err
	}
	return head, nil
}

func (h Head) sameOwner(other Head) bool { return h.Epoch == other.Epoch && h.Claim == other.Claim }
