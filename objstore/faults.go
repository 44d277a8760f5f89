package objstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/weirmq/weirmq/internal/pause"
)

// OpKind names a method of Store.
type OpKind int

// The methods of Store.
const (
	OpGet OpKind = iota
	OpGetRange
	OpCreate
	OpSwap
	OpDelete
	OpList
)

func (k OpKind) String() string {
	return [...]string{"get", "get range", "create", "swap", "delete", "list"}[k]
}

// Op describes one call to a Store.
type Op struct {
	Kind OpKind
	Key  string // the prefix of a List; the first key of a Delete
}

// Fault says what goes wrong with one call. The zero Fault changes nothing.
type Fault struct {
	// DelayBefore and DelayAfter hold the call before and after the store
	// acts. Either ends early, with an error, when the call's context does.
	DelayBefore, DelayAfter time.Duration

	// FailBefore is returned without asking the store. FailAfter is returned
	// in place of the store's answer, like a reply that was lost.
	FailBefore, FailAfter error

	// Late makes the call fail at once, with FailBefore or FailAfter if one is
	// set, while its write reaches the store that much later.
	Late time.Duration
}

var errLate = errors.New("injected fault: the request is held up on its way to the store")

// WithFaults returns a view of store that asks decide, once per call and
// from the caller's goroutine, what should go wrong. It works inside
// testing/synctest.
func WithFaults(store Store, decide func(Op) Fault) Store {
	return faulty{store, decide}
}

type faulty struct {
	store  Store
	decide func(Op) Fault
}

func (f faulty) Get(ctx context.Context, key string) ([]byte, string, error) {
	var version string
	data, err := inject(ctx, f.decide(Op{OpGet, key}), func(ctx context.Context) (data []byte, err error) {
		data, version, err = f.store.Get(ctx, key)
		return data, err
	})
	if err != nil {
		return nil, "", err
	}
	return data, version, nil
}

func (f faulty) GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	return inject(ctx, f.decide(Op{OpGetRange, key}), func(ctx context.Context) ([]byte, error) {
		return f.store.GetRange(ctx, key, offset, length)
	})
}

func (f faulty) Create(ctx context.Context, key string, data []byte) (string, error) {
	fault := f.decide(Op{OpCreate, key})
	if fault.Late > 0 {
		data = bytes.Clone(data)
	}
	return inject(ctx, fault, func(ctx context.Context) (string, error) {
		return f.store.Create(ctx, key, data)
	})
}

func (f faulty) Swap(ctx context.Context, key string, data []byte, version string) (string, error) {
	fault := f.decide(Op{OpSwap, key})
	if fault.Late > 0 {
		data = bytes.Clone(data)
	}
	return inject(ctx, fault, func(ctx context.Context) (string, error) {
		return f.store.Swap(ctx, key, data, version)
	})
}

func (f faulty) Delete(ctx context.Context, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	keys = slices.Clone(keys)
	_, err := inject(ctx, f.decide(Op{OpDelete, keys[0]}), func(ctx context.Context) (struct{}, error) {
		return struct{}{}, f.store.Delete(ctx, keys...)
	})
	return err
}

// List reads the whole listing first, so that DelayAfter makes it stale.
func (f faulty) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		objects, err := inject(ctx, f.decide(Op{OpList, prefix}), func(ctx context.Context) ([]Object, error) {
			return collect(f.store.List(ctx, prefix))
		})
		if err != nil {
			yield(Object{}, err)
			return
		}
		for _, object := range objects {
			if !yield(object, nil) {
				return
			}
		}
	}
}

func collect(listing iter.Seq2[Object, error]) ([]Object, error) {
	var objects []Object
	for object, err := range listing {
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

func inject[T any](ctx context.Context, fault Fault, call func(context.Context) (T, error)) (T, error) {
	var none T
	if err := pause.For(ctx, fault.DelayBefore); err != nil {
		return none, err
	}
	if fault.Late > 0 {
		time.AfterFunc(fault.Late, func() { _, _ = call(context.WithoutCancel(ctx)) })
		return none, cmp.Or(fault.FailBefore, fault.FailAfter, errLate)
	}
	if fault.FailBefore != nil {
		return none, fault.FailBefore
	}
	result, err := call(ctx)
	if err := cmp.Or(pause.For(ctx, fault.DelayAfter), fault.FailAfter, err); err != nil {
		return none, err
	}
	return result, nil
}
