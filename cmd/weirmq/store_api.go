package main

import (
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	"github.com/weirmq/weirmq/objstore"
)

// apiStore is a broker's store, read through one of its instances.
type apiStore struct{ api *apiFlags }

var errReadOnly = errors.New("a store is only read through the API")

var storeAnswers = map[int]error{
	http.StatusGone: objstore.ErrNotFound, http.StatusRequestedRangeNotSatisfiable: objstore.ErrShort,
	http.StatusUnauthorized: objstore.ErrDenied, http.StatusForbidden: objstore.ErrDenied, http.StatusNotFound: objstore.ErrDenied,
}

// Is lets a refusal pass for the store's answer that it stands for.
func (r *apiRefusal) Is(target error) bool { return storeAnswers[r.status] == target }

func (s apiStore) read(ctx context.Context, parameters url.Values) (data []byte, version string, err error) {
	response, err := s.api.ask(ctx, http.MethodGet, "store/object", parameters, nil)
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	data, err = io.ReadAll(response.Body)
	return data, response.Header.Get("ETag"), err
}

func (s apiStore) Get(ctx context.Context, key string) ([]byte, string, error) {
	return s.read(ctx, query("key", key))
}

func (s apiStore) GetRange(ctx context.Context, key string, offset, length int64) (data []byte, err error) {
	const longest = 4 << 20 // that the route takes
	for end := offset + length; offset < end && err == nil; offset += longest {
		var some []byte
		some, _, err = s.read(ctx, query("key", key, "offset", strconv.FormatInt(offset, 10), "length", strconv.FormatInt(min(longest, end-offset), 10)))
		data = append(data, some...)
	}
	return data, err
}

func (s apiStore) List(ctx context.Context, prefix string) iter.Seq2[objstore.Object, error] {
	return func(yield func(objstore.Object, error) bool) {
		var sizes map[string]int64
		if _, err := s.api.get(ctx, "store/objects", query("prefix", prefix), &sizes); err != nil {
			yield(objstore.Object{}, err)
			return
		}
		for key, size := range sizes {
			if !yield(objstore.Object{Key: key, Size: size}, nil) {
				return
			}
		}
	}
}

func (apiStore) Create(context.Context, string, []byte) (string, error) { return "", errReadOnly }

func (apiStore) Swap(context.Context, string, []byte, string) (string, error) { return "", errReadOnly }

func (apiStore) Delete(context.Context, ...string) error { return errReadOnly }
