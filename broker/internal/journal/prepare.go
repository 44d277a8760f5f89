package journal

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

const minPeerKey = 16

type storeFormat struct {
	ID     string `json:"id"`
	Shards int    `json:"shards"`
	// BackupOf is the id of the store as whose backup this one was made.
	BackupOf string `json:"backupOf,omitempty"`
}

// Prepare proves that the store honours conditional writes and has a format
// that this release reads. It marks an empty store as ours.
func Prepare(ctx context.Context, store objstore.Store) error {
	b := impatientBucket(store)
	var probeErr error
	var probing sync.WaitGroup
	probing.Go(func() {
		if probeErr = objstore.Probe(ctx, store); errors.Is(probeErr, objstore.ErrFull) && removeReserve(ctx, store, reservePrefix) == nil {
			probeErr = objstore.Probe(ctx, store)
		}
	})
	data, err := b.get(ctx, formatKey)
	probing.Wait()
	if probeErr == nil && errors.Is(err, objstore.ErrNotFound) {
		data, err = b.create(ctx, formatKey, wrapJSON(formatMagic, firstFormat, storeFormat{ID: rand.Text(), Shards: 1}))
	}
	if err := cmp.Or(probeErr, err); err != nil {
		return err
	}
	format, err := readStoreFormat(data)
	if err != nil || format.BackupOf == "" {
		return err
	}
	head, err := b.head(ctx)
	if err == nil && head.Epoch == 0 {
		return errUnfinishedBackup
	}
	return err
}

func readStoreFormat(data []byte) (storeFormat, error) {
	var format storeFormat
	switch err := unwrapJSON(formatMagic, data, &format); {
	case errors.Is(err, segment.ErrNewerFormat):
		return format, unreadable(formatKey, err)
	case err != nil:
		return format, fmt.Errorf("object %q is not WeirMQ's, or is damaged: %w; choose another prefix, "+
			"or delete the object if this is a WeirMQ store", formatKey, err)
	case format.Shards != 1:
		return format, fmt.Errorf("the store has %d shards, and this release serves one; upgrade WeirMQ", format.Shards)
	}
	return format, nil
}

// StoreID returns the name that a prepared store was given when it was made.
func StoreID(ctx context.Context, store objstore.Store) (string, error) {
	data, err := impatientBucket(store).get(ctx, formatKey)
	if err != nil {
		return "", err
	}
	var format storeFormat
	err = unwrapJSON(formatMagic, data, &format)
	return format.ID, err
}

// PeerKey returns the secret that instances prove to each other, and creates
// it if there is none. It is plain text, so that an operator can replace it.
func PeerKey(ctx context.Context, store objstore.Store) ([]byte, error) {
	b := impatientBucket(store)
	data, err := b.get(ctx, peerKeyKey)
	if errors.Is(err, objstore.ErrNotFound) {
		data, err = b.create(ctx, peerKeyKey, fmt.Appendf(nil, "WMQK-%d-%s%s\n", firstFormat, rand.Text(), rand.Text()))
	}
	if err != nil {
		return nil, err
	}
	key := bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if len(key) < minPeerKey {
		return nil, fmt.Errorf("object %q has %d characters and needs at least %d; delete it to get a new key", peerKeyKey, len(key), minPeerKey)
	}
	return key, nil
}
