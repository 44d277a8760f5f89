// Package objstore is the small part of an object store that the broker
// relies on: whole and ranged reads, two conditional writes, delete and list.
// [Open] picks a driver by URL, and all drivers pass one conformance test.
//
// No driver retries. Only the caller knows whether a repeat is safe, and a
// hidden retry would turn a lost reply into a false [ErrExists].
package objstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"strings"
)

// Store is a set of objects named by keys. It is safe for concurrent use.
//
// A key is a relative path with "/" between its parts. No part is empty or
// starts with a dot, and no key may be the folder of another.
//
// A write that fails with an error other than those of this package has an
// unknown outcome: it may have taken effect, or may do so later.
type Store interface {
	// Get returns an object and its version, or ErrNotFound. Equal bytes may
	// have equal versions, so an object that is swapped must never repeat.
	Get(ctx context.Context, key string) (data []byte, version string, err error)

	// GetRange returns exactly length bytes from offset on, or ErrShort or
	// ErrNotFound. The length must be positive.
	GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error)

	// Create writes an object if the key is free, and otherwise returns
	// ErrExists. The caller must not change data afterwards: a request that
	// has failed may still be reading it.
	Create(ctx context.Context, key string, data []byte) (version string, err error)

	// Swap replaces an object that is at the given version, and otherwise
	// returns ErrChanged. It refuses an empty version. Never swap a key that
	// may have been deleted: older MinIO releases create it. As with Create,
	// data must not change afterwards.
	Swap(ctx context.Context, key string, data []byte, version string) (newVersion string, err error)

	// Delete removes objects. A missing key is no error. After a failure, any
	// of the keys may be gone.
	Delete(ctx context.Context, keys ...string) error

	// List yields, in any order, every object below prefix, which is empty or
	// ends in "/". An error is the last thing it yields.
	List(ctx context.Context, prefix string) iter.Seq2[Object, error]
}

// Object is one entry of a listing.
type Object struct {
	Key  string // in full, with the prefix that was listed
	Size int64
}

// The definite answers of a Store. Test for them with [errors.Is].
var (
	ErrNotFound = errors.New("object not found")
	ErrExists   = errors.New("object already exists")
	ErrChanged  = errors.New("object has changed since it was read")
	ErrShort    = errors.New("object ends before the requested range does")
	ErrDenied   = errors.New("access denied")
	// ErrTooLarge and ErrFull say that this request wrote nothing. An earlier one with the same bytes still may have.
	ErrTooLarge = errors.New("object is larger than the store, or a proxy before it, takes")
	ErrFull     = errors.New("store is full")
)

var errEmptyVersion = errors.New("the version is empty, which some stores take as leave to overwrite")

// checked does what is the same for every driver: it refuses bad arguments
// and names the operation and key in each error.
type checked struct{ driver Store }

func (c checked) Get(ctx context.Context, key string) (data []byte, version string, err error) {
	if err = checkCall(ctx, key); err == nil {
		data, version, err = c.driver.Get(ctx, key)
	}
	return data, version, describe(OpGet, key, err)
}

func (c checked) GetRange(ctx context.Context, key string, offset, length int64) (data []byte, err error) {
	if offset < 0 || length <= 0 || length > math.MaxInt64-offset {
		err = fmt.Errorf("%d bytes at offset %d is not a range", length, offset)
	} else if err = checkCall(ctx, key); err == nil {
		data, err = c.driver.GetRange(ctx, key, offset, length)
	}
	return data, describe(OpGetRange, key, err)
}

func (c checked) Create(ctx context.Context, key string, data []byte) (version string, err error) {
	if err = checkCall(ctx, key); err == nil {
		version, err = c.driver.Create(ctx, key, data)
	}
	return version, describe(OpCreate, key, err)
}

func (c checked) Swap(ctx context.Context, key string, data []byte, version string) (newVersion string, err error) {
	if version == "" {
		err = errEmptyVersion
	} else if err = checkCall(ctx, key); err == nil {
		newVersion, err = c.driver.Swap(ctx, key, data, version)
	}
	return newVersion, describe(OpSwap, key, err)
}

func (c checked) Delete(ctx context.Context, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	for _, key := range keys {
		if err := checkCall(ctx, key); err != nil {
			return describe(OpDelete, key, err)
		}
	}
	err := c.driver.Delete(ctx, keys...)
	if err != nil && len(keys) > 1 {
		return fmt.Errorf("delete %q and %d more: %w", keys[0], len(keys)-1, err)
	}
	return describe(OpDelete, keys[0], err)
}

func (c checked) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		err := ctx.Err()
		if folder, ok := strings.CutSuffix(prefix, "/"); ok {
			err = checkCall(ctx, folder)
		} else if prefix != "" {
			err = errors.New(`a prefix must be empty or end in "/"`)
		}
		if err != nil {
			yield(Object{}, describe(OpList, prefix, err))
			return
		}
		for object, err := range c.driver.List(ctx, prefix) {
			if !yield(object, describe(OpList, prefix, err)) || err != nil {
				return
			}
		}
	}
}

func checkCall(ctx context.Context, key string) error {
	if !validKey(key) {
		return errors.New("not a valid key: it needs parts between slashes that are not empty, " +
			"do not start with a dot and hold no backslash")
	}
	return ctx.Err()
}

// validKey leaves names that start with a dot to the directory driver's own files.
func validKey(key string) bool {
	return fs.ValidPath(key) && key[0] != '.' && !strings.Contains(key, "/.") && !strings.Contains(key, `\`)
}

func describe(kind OpKind, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %q: %w", kind, key, err)
}
