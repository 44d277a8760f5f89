package journal

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

// backupOwner is the owner that a backup's head names. The first instance to serve it takes that place.
const backupOwner = "(backup)"

var (
	errUnfinishedBackup = errors.New("the store was made as a backup and has no head, so that backup never finished; run weirmq backup again")
	errServed           = errors.New("a broker has run on it, so it may hold messages of its own; back up to an empty store or prefix")
	errOvertaken        = errors.New("a broker or another backup has written to it meanwhile, so this backup was not published")
)

// backupTarget is a store that holds a backup: a released head, its checkpoint, and the objects that it names.
//
// Invariant: there is no log, and every object is a packed one of epoch 0, which no owner writes. So nothing
// that an unfinished backup leaves is replayed, or stands in the way of the owner who restores the one before.
//
// Each swap of head starts a generation, which is part of the names of the objects written in it. A backup relies only
// on what head names and on its own generation, and deletes only earlier ones, so backups may overlap.
type backupTarget struct {
	bucket *bucket
	head   Head
	// These are by key, as first listed.
	sizes    map[string]int64
	inPieces map[string]bool

	mu     sync.Mutex
	copies map[fingerprint]objectID
}

// fingerprint stands for an object's messages: its index has the checksum of every block.
type fingerprint [sha256.Size]byte

func (o *object) fingerprint() fingerprint {
	return sha256.Sum256(segment.AppendIndex(state.AppendUints(nil, uint64(o.size)), o.index))
}

// openBackupTarget takes an empty store, or a backup of the same source that was never served.
func openBackupTarget(ctx context.Context, store objstore.Store, sourceID string) (*backupTarget, error) {
	pieces := inPieces(store)
	pieces.permit, pieces.log = func(context.Context) error { return nil }, slog.New(slog.DiscardHandler)
	t := &backupTarget{
		bucket: &bucket{store: pieces, attempts: impatientAttempts},
		sizes:  map[string]int64{}, inPieces: map[string]bool{}, copies: map[fingerprint]objectID{},
	}
	var err error
	if t.head, err = t.bucket.head(ctx); err != nil {
		return nil, err
	}
	listing, err := t.bucket.list(ctx, shardPrefix)
	if err != nil {
		return nil, err
	}
	served := t.head.Epoch > 0 && t.head.Owner != backupOwner
	for _, o := range listing {
		t.sizes[o.Key], served = o.Size, served || strings.HasPrefix(o.Key, logPrefix)
		if whole, isPiece := wholeOf(o.Key); isPiece {
			t.inPieces[whole] = true
		}
	}
	if served {
		return nil, errServed
	}
	if err := objstore.Probe(ctx, store); err != nil {
		return nil, err
	}
	data, err := t.bucket.create(ctx, formatKey, wrapJSON(formatMagic, firstFormat, storeFormat{ID: rand.Text(), Shards: 1, BackupOf: sourceID}))
	if err != nil {
		return nil, err
	}
	if format, err := readStoreFormat(data); err != nil {
		return nil, err
	} else if format.BackupOf != sourceID {
		return nil, errors.New("it belongs to another store, or to the backup of one; back up to an empty store or prefix")
	}
	return t, t.recall(ctx)
}

// recall learns what the backup before has. If that is damaged, all is copied again.
func (t *backupTarget) recall(ctx context.Context) error {
	if t.head.Checkpoint == "" {
		return nil
	}
	im, err := loadCheckpoint(ctx, t.bucket, t.head.Checkpoint)
	if isDamage(err) {
		return nil
	} else if err != nil {
		return err
	}
	for _, o := range im.objects {
		if t.listed(o.id, o.size) {
			t.copies[o.fingerprint()] = o.id
		}
	}
	return nil
}

func (t *backupTarget) listed(id objectID, size int64) bool {
	found, exists := t.sizes[id.key()]
	return exists && (found == size || t.inPieces[id.key()])
}

func (t *backupTarget) nameFor(f fingerprint) objectID {
	sum := sha256.Sum256(state.AppendUints(f[:], t.head.Counter))
	return objectID{packed: true, n: binary.BigEndian.Uint64(sum[:])}
}

// has reports whether an object of the source is here, perhaps from a backup that was interrupted.
func (t *backupTarget) has(o *object) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := o.fingerprint()
	_, known := t.copies[f]
	if id := t.nameFor(f); !known && t.listed(id, o.size) {
		t.copies[f], known = id, true
	}
	return known
}

func (t *backupTarget) add(ctx context.Context, o *object, data []byte) error {
	f := o.fingerprint()
	id := t.nameFor(f)
	stored, err := t.bucket.create(ctx, id.key(), data)
	if err == nil && !bytes.Equal(stored, data) {
		_, err = readVerified(ctx, t.bucket, newObject(id, o.size, o.index)) // the same messages may come with another note
	}
	if err != nil {
		return fmt.Errorf("the backup's store: %s", err.Error()) // which must not pass for damage in the source
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.copies[f] = id
	return nil
}

// publish makes an image, all of whose objects are here, the backup. It changes the image.
func (t *backupTarget) publish(ctx context.Context, im *image, source Head) error {
	objects := im.sorted()
	im.catalogue = catalogue{objects: map[objectID]*object{}}
	for _, o := range objects {
		im.add(newObject(t.copies[o.fingerprint()], o.size, o.index))
	}
	if !source.Released { // its consumers go on, so after a restore any message may be a repeat
		for _, mark := range markAllDispatched(im.state) {
			im.state.Apply(mark)
		}
	}
	im.state.Unchronicled, im.lastBatch = state.Unchronicled{}, 0
	im.at = objectID{epoch: max(1, im.at.epoch), n: (t.head.Counter+1)<<32 | uint64(mathrand.Uint32())}

	key, data := im.at.checkpointKey(), im.encode()
	if err := errors.Join(t.bucket.put(ctx, key, data), t.bucket.put(ctx, key+copySuffix, data)); err != nil {
		return fmt.Errorf("the backup's store: %w", err)
	}
	listing, err := t.bucket.list(ctx, shardPrefix) // before the swap, so that it has nothing of the next generation
	if err != nil {
		return fmt.Errorf("the backup's store: %w", err)
	}
	head := Head{
		Epoch: im.at.epoch, Owner: backupOwner, Claim: rand.Text(), Released: true, Checkpoint: key,
		Format: max(firstFormat, source.Format), Counter: t.head.Counter, version: t.head.version,
	}
	var garbage []string
	for _, o := range listing {
		whole, isPiece := wholeOf(o.Key)
		if !isPiece {
			whole = o.Key
		}
		id, isObject := parseObjectKey(whole)
		if at, isCheckpoint := parseCheckpointKey(whole); isCheckpoint && at != im.at || isObject && im.objects[id] == nil {
			garbage = append(garbage, o.Key)
		} else if isPiece {
			head.Format = max(head.Format, piecesFormat)
		}
	}
	if err := t.swapHead(ctx, head); err != nil {
		return fmt.Errorf("the backup's store: %w", err)
	}
	for some := range slices.Chunk(garbage, deleteBatch) {
		if err := t.bucket.retry(ctx, bulkTimeout, func(ctx context.Context) error { return t.bucket.store.Delete(ctx, some...) }); err != nil {
			return fmt.Errorf("the backup is complete, but what only the one before needed is not deleted yet: %w", err)
		}
	}
	return nil
}

func (t *backupTarget) swapHead(ctx context.Context, head Head) (err error) {
	overtaken := false
	err = t.bucket.retry(ctx, requestTimeout, func(ctx context.Context) error {
		_, writeErr := writeHead(ctx, t.bucket.store, head)
		if writeErr == nil {
			return nil
		}
		// Even a refusal may be of a repeat, after an attempt that landed.
		if now, err := ReadHead(ctx, t.bucket.store); err == nil && now.version != head.version {
			overtaken = !now.sameOwner(head)
			return nil
		}
		return errors.New(writeErr.Error()) // no definite answer, whatever it says
	})
	if overtaken {
		return errOvertaken
	}
	return err
}
