package objstore

import (
	"bytes"
	"context"
	"iter"
	"strconv"
	"strings"
	"sync"
)

// NewMemory returns an empty store that lives in memory. It starts no
// goroutine and no timer, so it works inside testing/synctest.
func NewMemory() Store {
	return checked{&memory{objects: map[string]memoryObject{}}}
}

type memory struct {
	mu      sync.Mutex
	objects map[string]memoryObject
	writes  int
}

type memoryObject struct {
	data    []byte // never changed, so it can be read without the lock
	version string
}

func (m *memory) find(key string) (memoryObject, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	object, ok := m.objects[key]
	if !ok {
		return object, ErrNotFound
	}
	return object, nil
}

func (m *memory) Get(_ context.Context, key string) ([]byte, string, error) {
	object, err := m.find(key)
	return bytes.Clone(object.data), object.version, err
}

func (m *memory) GetRange(_ context.Context, key string, offset, length int64) ([]byte, error) {
	object, err := m.find(key)
	if err != nil {
		return nil, err
	}
	if offset+length > int64(len(object.data)) {
		return nil, ErrShort
	}
	return bytes.Clone(object.data[offset : offset+length]), nil
}

func (m *memory) Create(_ context.Context, key string, data []byte) (string, error) {
	return m.put(key, bytes.Clone(data), "", ErrExists)
}

func (m *memory) Swap(_ context.Context, key string, data []byte, version string) (string, error) {
	return m.put(key, bytes.Clone(data), version, ErrChanged)
}

// put stores data if the key is at the given version; a missing key is at "".
func (m *memory) put(key string, data []byte, version string, refusal error) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.objects[key].version != version {
		return "", refusal
	}
	m.writes++
	object := memoryObject{data, strconv.Itoa(m.writes)}
	m.objects[key] = object
	return object.version, nil
}

func (m *memory) Delete(_ context.Context, keys ...string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range keys {
		delete(m.objects, key)
	}
	return nil
}

// List keeps the map's random order, which exposes callers that rely on one.
func (m *memory) List(_ context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		var found []Object
		m.mu.Lock()
		for key, object := range m.objects {
			if strings.HasPrefix(key, prefix) {
				found = append(found, Object{key, int64(len(object.data))})
			}
		}
		m.mu.Unlock()
		for _, object := range found {
			if !yield(object, nil) {
				return
			}
		}
	}
}
