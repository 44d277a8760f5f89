package journal

import (
	"context"
	"errors"
	"slices"

	"github.com/weirmq/weirmq/objstore"
)

var errUnused = errors.New("no broker has used the store that is to be backed up; check its URL")

// backupSource reads committed states of a store whose owner may be at work.
type backupSource struct {
	bucket *bucket
	// checkpoints are those that head has been seen to name. The second may have been
	// taken before we began, but an owner takes the next only once that is published.
	checkpoints []string
}

// identify returns the store's id.
func (s *backupSource) identify(ctx context.Context) (string, error) {
	data, err := s.bucket.get(ctx, formatKey)
	if errors.Is(err, objstore.ErrNotFound) {
		return "", errUnused
	} else if err != nil {
		return "", err
	}
	format, err := readStoreFormat(data)
	return format.ID, err
}

// state returns the replay of a prefix of the log that has all that was stored before the first call, and a head read after it.
func (s *backupSource) state(ctx context.Context) (*image, Head, error) {
	head, err := s.head(ctx)
	for attempt := 0; err == nil && attempt < backupRounds; attempt++ {
		var im *image
		var readErr error
		// A busy owner publishes faster than its log can be read, so a checkpoint that is recent enough stands alone.
		alone := len(s.checkpoints) > 2
		if alone {
			im, readErr = loadCheckpoint(ctx, s.bucket, head.Checkpoint)
		} else {
			im, readErr = s.replay(ctx, head)
		}
		if readErr != nil && !isDamage(readErr) {
			return nil, head, readErr
		}
		// Nothing after a checkpoint is collected while head names it. Otherwise a gap or a seal in the log proves nothing.
		before := head
		if head, err = s.head(ctx); err == nil && (head.Checkpoint == before.Checkpoint || alone && readErr == nil) {
			head.Released = head.Released && head.version == before.version
			return im, head, readErr
		}
	}
	if err == nil {
		err = errors.New("the owner replaces its checkpoints faster than they can be read")
	}
	return nil, head, err
}

func (s *backupSource) head(ctx context.Context) (Head, error) {
	head, err := s.bucket.head(ctx)
	if err == nil && head.Epoch == 0 {
		if err = checkUnused(ctx, s.bucket); err == nil {
			err = errUnused
		}
	}
	if err == nil && len(s.checkpoints) <= 2 && !slices.Contains(s.checkpoints, head.Checkpoint) {
		s.checkpoints = append(s.checkpoints, head.Checkpoint)
	}
	return head, err
}

// replay ends with the first epoch that has no seal, since a takeover may be about to add to it.
func (s *backupSource) replay(ctx context.Context, head Head) (*image, error) {
	r, from := replay{bucket: s.bucket, image: newImage()}, objectID{epoch: 1}
	if head.Checkpoint != "" {
		im, err := loadCheckpoint(ctx, s.bucket, head.Checkpoint)
		if err != nil {
			return nil, err
		}
		r.image, from = im, objectID{epoch: im.at.epoch, n: im.at.n + 1}
	}
	for {
		// An epoch is sealed before the next has a segment, so what is listed first settles whether a seal is due.
		later, err := s.hasLaterEpoch(ctx, from.epoch, head)
		if err != nil {
			return nil, err
		}
		end, err := r.epoch(ctx, from)
		if err != nil || !later {
			return r.image, err
		}
		if seal, err := readWholeSegment(ctx, s.bucket, end); err != nil {
			return nil, err
		} else if seal == nil || !seal.seal {
			return nil, &DamageError{end.key(), errMissing}
		}
		r.image.seals, from = append(r.image.seals, end), objectID{epoch: end.epoch + 1}
	}
}

func (s *backupSource) hasLaterEpoch(ctx context.Context, epoch uint64, head Head) (bool, error) {
	for epoch++; epoch <= head.Epoch; epoch++ {
		if objects, err := s.bucket.list(ctx, epochPrefix(epoch)); err != nil || len(objects) > 0 {
			return err == nil, err
		}
	}
	return false, nil
}
