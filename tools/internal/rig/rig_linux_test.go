package rig

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/objstore/storetest"
	"github.com/weirmq/weirmq/tools/internal/storeproxy"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnEarlyExitShowsTheLog(t *testing.T) {
	t.Setenv("AWS_PROFILE", "production")
	p, err := Start(t.TempDir(), []string{"GIVEN=yes"}, "/bin/sh", "-c", `echo "given=$GIVEN profile=$AWS_PROFILE."; exit 3`)
	must(t, err)
	err = p.Await(t.Context(), func(context.Context) bool { return false })
	if err == nil || !strings.Contains(err.Error(), "exit status 3") || !strings.Contains(err.Error(), "given=yes profile=.") {
		t.Errorf("got %v", err)
	}
}

func TestUsage(t *testing.T) {
	const size = 32 << 20
	held := strings.Repeat("x", size)
	u, err := UsageOf(os.Getpid())
	if err != nil || u.RSS < size || u.PeakRSS < u.RSS || held[size-1] != 'x' {
		t.Errorf("with %d bytes in use: %+v, %v", size, u, err)
	}
}

// Signed requests of both drivers pass the proxy, and none goes around it.
func TestBucketBehindTheProxy(t *testing.T) {
	server := storetest.MinIO(t)
	bucket, err := NewBucket(t.Context(), server)
	must(t, err)
	proxy, err := storeproxy.Start(server.Addr(), 1)
	must(t, err)
	defer proxy.Close()

	const size = 3 << 20 // enough for Expect: 100-continue
	for _, at := range []Store{bucket.S3(proxy.Addr()), bucket.MinIO(proxy.Addr())} {
		for _, variable := range at.Env {
			name, value, _ := strings.Cut(variable, "=")
			t.Setenv(name, value)
		}
		store, err := objstore.Open(t.Context(), at.URL)
		must(t, err)
		_, err = store.Create(t.Context(), strings.Split(at.URL, ":")[0], make([]byte, size))
		must(t, err)
	}
	stored, err := bucket.Size(t.Context())
	if puts := proxy.Counts()["PUT"]; err != nil || stored != 2*size || puts.Requests != 2 || puts.Up < 2*size {
		t.Errorf("stored %d bytes (%v) and counted %+v", stored, err, puts)
	}
	must(t, bucket.Remove(t.Context()))
}
