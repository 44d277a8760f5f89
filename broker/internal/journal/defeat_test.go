package journal

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/weirmq/weirmq/objstore"
)

// Each of these stores defeats one storage rule.

type listing = iter.Seq2[objstore.Object, error]

// overwriting ignores If-None-Match.
type overwriting struct{ objstore.Store }

func (s overwriting) Create(ctx context.Context, key string, data []byte) (string, error) {
	version, err := s.Store.Create(ctx, key, data)
	if errors.Is(err, objstore.ErrExists) && key != headKey {
		return unconditional(s).Swap(ctx, key, data, "")
	}
	return version, err
}

// unconditional ignores If-Match.
type unconditional struct{ objstore.Store }

func (s unconditional) Swap(ctx context.Context, key string, data []byte, _ string) (string, error) {
	_, version, err := s.Get(ctx, key)
	if err != nil {
		return "", err
	}
	return s.Store.Swap(ctx, key, data, version)
}

// hopeful takes a PUT in doubt for one that landed.
type hopeful struct{ objstore.Store }

func (s hopeful) Create(ctx context.Context, key string, data []byte) (string, error) {
	version, err := s.Store.Create(ctx, key, data)
	if errors.Is(err, errInjected) && strings.HasPrefix(key, logPrefix) {
		return "in doubt", nil
	}
	return version, err
}

// credulous takes "exists" for our own bytes, without reading them.
type credulous struct{ objstore.Store }

func (s credulous) Create(ctx context.Context, key string, data []byte) (string, error) {
	version, err := s.Store.Create(ctx, key, data)
	if errors.Is(err, objstore.ErrExists) && strings.HasPrefix(key, logPrefix) {
		return "not read", nil
	}
	return version, err
}

// sealless deletes every seal as soon as it is written.
type sealless struct{ objstore.Store }

func (s sealless) Create(ctx context.Context, key string, data []byte) (string, error) {
	version, err := s.Store.Create(ctx, key, data)
	id, _ := parseObjectKey(key)
	if logged, bad := decodeSegment(id, 0, data); err == nil && bad == nil && logged.seal {
		err = s.Delete(ctx, key)
	}
	return version, err
}

// boastful says that head names a checkpoint although the swap never arrived.
type boastful struct{ objstore.Store }

func (s boastful) Swap(ctx context.Context, key string, data []byte, version string) (string, error) {
	newVersion, err := s.Store.Swap(ctx, key, data, version)
	if errors.Is(err, errInjected) && bytes.Contains(data, []byte(checkpointPrefix)) {
		return version, nil
	}
	return newVersion, err
}
