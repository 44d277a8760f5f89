package deploy

import (
	"testing"

	"github.com/weirmq/weirmq/objstore/storetest"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

// lab starts instances that ask for a login, as deployed ones do.
type lab struct {
	binary string
	minio  *storetest.Server
}

func TestOnMinIO(t *testing.T) {
	l := lab{minio: storetest.MinIO(t)}
	var err error
	l.binary, err = rig.BuildWeirMQ(t.Context(), t.TempDir())
	must(t, err)
	t.Run("HAProxy", l.testHAProxy)
	t.Run("policy", l.testPolicy)
	t.Run("Python", l.testPython)
}

func (l lab) newStore(t *testing.T) rig.Store {
	t.Helper()
	bucket, err := rig.NewBucket(t.Context(), l.minio)
	must(t, err)
	return bucket.MinIO(l.minio.Addr())
}

func (l lab) prepare(t *testing.T, store rig.Store, flags ...string) *rig.Broker {
	t.Helper()
	b, err := rig.NewWeirMQ(l.binary, t.TempDir(), rig.Options{Store: store, Flags: append(flags, "--user", "app:secret")})
	must(t, err)
	t.Cleanup(func() {
		if b.Process != nil {
			b.Kill()
		}
	})
	return b
}

func (l lab) start(t *testing.T, store rig.Store, flags ...string) *rig.Broker {
	t.Helper()
	b := l.prepare(t, store, flags...)
	must(t, b.Start(t.Context()))
	return b
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
