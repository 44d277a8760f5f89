package objstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
)

func TestConformance(t *testing.T) {
	t.Run("memory", func(t *testing.T) {
		conform(t, func(*testing.T) string { return "mem://" })
	})
	t.Run("directory", func(t *testing.T) {
		conform(t, func(t *testing.T) string { return "file://" + t.TempDir() + "/new/store" })
	})
	t.Run("gofakes3", func(t *testing.T) {
		host := fakeS3(t, nil)
		conformS3(t, host, testBucket)
		for _, scheme := range s3Schemes {
			t.Run(scheme+"/pages", func(t *testing.T) { conformPages(t, open(t, bucketURL(scheme, host, testBucket+"/"+scheme))) })
		}
	})
	t.Run("MinIO", func(t *testing.T) {
		host := realMinIO(t)
		conformS3(t, host, testBucket)
		for _, scheme := range s3Schemes {
			t.Run(scheme+"/wrong keys", func(t *testing.T) {
				t.Setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
				_, err := Open(t.Context(), bucketURL(scheme, host, testBucket))
				wantError(t, err, ErrDenied)
				wantMessage(t, err, "check AWS_SECRET_ACCESS_KEY")
			})
		}
		t.Run("new bucket and no region", func(t *testing.T) {
			t.Setenv("AWS_REGION", "")
			must(t, Probe(t.Context(), open(t, bucketURL("minio", host, "made-on-demand"))))
		})
	})
}

func conformS3(t *testing.T, host, bucket string) {
	for _, scheme := range s3Schemes {
		t.Run(scheme, func(t *testing.T) {
			conform(t, func(*testing.T) string { return bucketURL(scheme, host, bucket+"/"+rand.Text()) })
			must(t, Probe(t.Context(), open(t, bucketURL(scheme, host, bucket, "checksum=md5"))))
		})
	}
}

func conform(t *testing.T, freshURL func(*testing.T) string) {
	for name, test := range map[string]func(*testing.T, Store){
		"create": conformCreate, "swap": conformSwap, "range": conformRange, "delete": conformDelete,
		"list": conformList, "arguments": conformArguments, "races": conformRaces, "large": conformLarge,
		"probe": conformProbe,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t, freshURL(t))) })
	}
}

func conformCreate(t *testing.T, store Store) {
	for key, data := range map[string]string{"a/b/c": "first", "empty": "", "odd/a b+c%20&é=": "odd"} {
		_, _, err := store.Get(t.Context(), key)
		wantError(t, err, ErrNotFound)
		version := create(t, store, key, data)
		_, err = store.Create(t.Context(), key, []byte("second"))
		wantError(t, err, ErrExists)
		if got := wantObject(t, store, key, data); got != version || got == "" {
			t.Errorf("Get gave version %q, Create %q", got, version)
		}
	}
	wantKeys(t, store, "odd/", "odd/a b+c%20&é=")
	_, _, err := store.Get(t.Context(), "a/b")
	wantError(t, err, ErrNotFound)
}

func conformSwap(t *testing.T, store Store) {
	first := create(t, store, "head", "1")
	second, err := store.Swap(t.Context(), "head", []byte("2"), first)
	must(t, err)
	_, err = store.Swap(t.Context(), "head", []byte("3"), first)
	wantError(t, err, ErrChanged)
	_, err = store.Swap(t.Context(), "head", []byte("3"), "")
	wantError(t, err, errEmptyVersion)
	if got := wantObject(t, store, "head", "2"); got != second {
		t.Errorf("Get gave version %q, Swap %q", got, second)
	}
}

func conformRange(t *testing.T, store Store) {
	create(t, store, "digits", "0123456789")
	for _, tc := range []struct {
		offset, length int64
		want           string
		err            error
	}{
		{0, 10, "0123456789", nil}, {0, 1, "0", nil}, {3, 4, "3456", nil}, {9, 1, "9", nil},
		{9, 2, "", ErrShort}, {10, 1, "", ErrShort}, {99, 1, "", ErrShort}, {0, 1 << 50, "", ErrShort},
	} {
		got, err := store.GetRange(t.Context(), "digits", tc.offset, tc.length)
		if string(got) != tc.want || !errors.Is(err, tc.err) {
			t.Errorf("%d bytes at %d = %q, %v; want %q, %v", tc.length, tc.offset, got, err, tc.want, tc.err)
		}
	}
	create(t, store, "empty", "")
	_, err := store.GetRange(t.Context(), "empty", 0, 1)
	wantError(t, err, ErrShort)
	_, err = store.GetRange(t.Context(), "absent", 0, 1)
	wantError(t, err, ErrNotFound)
}

func conformDelete(t *testing.T, store Store) {
	for _, key := range []string{"log/1/0", "log/1/1", "log/2/0"} {
		create(t, store, key, "old")
	}
	must(t, store.Delete(t.Context()))
	must(t, store.Delete(t.Context(), "never/there"))
	must(t, store.Delete(t.Context(), "log/1/0", "absent", "log/1/1"))
	wantKeys(t, store, "", "log/2/0")
	create(t, store, "log/1/0", "new")
	wantObject(t, store, "log/1/0", "new")
}

func conformList(t *testing.T, store Store) {
	wantKeys(t, store, "")
	for _, key := range []string{"top", "log/1/0", "log/1/1", "log/10/0"} {
		create(t, store, key, key)
	}
	wantKeys(t, store, "", "top", "log/1/0", "log/1/1", "log/10/0")
	wantKeys(t, store, "log/1/", "log/1/0", "log/1/1")
	wantKeys(t, store, "absent/")
	wantKeys(t, store, "top/")
	for object, err := range store.List(t.Context(), "log/") {
		if err != nil || object.Size != int64(len(object.Key)) {
			t.Errorf("listed %v, %v", object, err)
		}
		break // a driver that yields again makes the runtime panic
	}
}

func conformPages(t *testing.T, store Store) {
	keys := make([]string, deleteBatch+2)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
		create(t, store, keys[i], "x")
	}
	wantKeys(t, store, "", keys...)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, last = range store.List(ctx, "") {
		cancel()
	}
	wantError(t, last, context.Canceled)

	must(t, store.Delete(t.Context(), keys...))
	wantKeys(t, store, "")
}

func conformArguments(t *testing.T, store Store) {
	for _, key := range []string{"", ".", "/a", "a/", "a//b", "../a", "a/../b", ".staging/a", `a\b`} {
		_, err := store.Create(t.Context(), key, nil)
		wantMessage(t, err, "not a valid key")
		wantMessage(t, store.Delete(t.Context(), key), "not a valid key")
	}
	_, err := collect(store.List(t.Context(), "log"))
	wantMessage(t, err, "end in")
	for _, r := range [][2]int64{{-1, 1}, {0, 0}, {1 << 62, 1 << 62}} {
		_, err = store.GetRange(t.Context(), "a", r[0], r[1])
		wantMessage(t, err, "not a range")
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = store.Create(cancelled, "a", nil)
	wantError(t, err, context.Canceled)
	wantKeys(t, store, "")
}

func conformRaces(t *testing.T, store Store) {
	for round := range 3 {
		key := fmt.Sprint("race/", round)
		version := wantOneWinner(t, store, key, ErrExists, func(data []byte) (string, error) {
			return store.Create(t.Context(), key, data)
		})
		wantOneWinner(t, store, key, ErrChanged, func(data []byte) (string, error) {
			return store.Swap(t.Context(), key, data, version)
		})
	}
}

// wantOneWinner repeats unclear writes, since MinIO drops some losers' connections.
func wantOneWinner(t *testing.T, store Store, key string, refusal error, write func([]byte) (string, error)) (version string) {
	t.Helper()
	winners := make(chan string, 6)
	var racing sync.WaitGroup
	for range cap(winners) {
		racing.Go(func() {
			data := rand.Text()
			err := persist(t.Context(), func() error {
				_, err := write([]byte(data))
				return err
			})
			if err == nil {
				winners <- data
			} else if !errors.Is(err, refusal) {
				t.Error(err)
			}
		})
	}
	racing.Wait()
	if len(winners) != 1 {
		t.Fatalf("%d writers won", len(winners))
	}
	return wantObject(t, store, key, <-winners)
}

// conformLarge goes just past the size at which minio-go would turn to multipart.
func conformLarge(t *testing.T, store Store) {
	data := strings.Repeat("0123456789abcdef", 1<<20) + "!"
	create(t, store, "large", data)
	again := []byte(data)
	wantError(t, persist(t.Context(), func() error {
		_, err := store.Create(t.Context(), "large", again)
		return err
	}), ErrExists)
	tail, err := store.GetRange(t.Context(), "large", 1<<24-1, 2)
	if string(tail) != "f!" {
		t.Errorf("the object ends in %q, %v", tail, err)
	}
	must(t, store.Delete(t.Context(), "large"))
}

func conformProbe(t *testing.T, store Store) {
	var probing sync.WaitGroup
	for range 3 {
		probing.Go(func() {
			if err := Probe(t.Context(), store); err != nil {
				t.Error(err)
			}
		})
	}
	probing.Wait()
	wantKeys(t, store, "")
	if warnings := Warnings(t.Context(), store); len(warnings) > 0 {
		t.Errorf("a plain store drew the warnings %q", warnings)
	}
}

func BenchmarkStore(b *testing.B) {
	measure := func(b *testing.B, store Store) {
		b.Run("probe", func(b *testing.B) {
			for b.Loop() {
				must(b, Probe(b.Context(), store))
			}
		})
		for _, size := range []int{1 << 10, 1 << 20} {
			b.Run(fmt.Sprintf("create %d KiB", size>>10), func(b *testing.B) {
				data := make([]byte, size)
				b.ReportAllocs()
				for b.Loop() {
					_, err := store.Create(b.Context(), "shards/0/log/1/"+rand.Text(), data)
					must(b, err)
				}
			})
		}
	}
	b.Run("directory", func(b *testing.B) { measure(b, open(b, "file://"+b.TempDir())) })
	for _, scheme := range s3Schemes {
		b.Run(scheme, func(b *testing.B) {
			measure(b, open(b, bucketURL(scheme, realMinIO(b), testBucket)))
		})
	}
}
