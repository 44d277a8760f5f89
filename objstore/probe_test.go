package objstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestProbeRefusesAStoreThatIgnoresAHeader(t *testing.T) {
	for _, scheme := range s3Schemes {
		for _, header := range []string{"If-None-Match", "If-Match"} {
			t.Run(scheme+" "+header, func(t *testing.T) {
				host := fakeS3(t, func(_ http.ResponseWriter, r *http.Request) bool {
					r.Header.Del(header)
					return false
				})
				store := open(t, bucketURL(scheme, host, testBucket))
				err := Probe(t.Context(), store)
				wantError(t, err, errUnusable)
				wantMessage(t, err, header)
				wantKeys(t, store, "")
			})
		}
	}
}

// checkThenWrite honours If-None-Match, but not atomically.
type checkThenWrite struct{ Store }

func (s checkThenWrite) Create(ctx context.Context, key string, data []byte) (string, error) {
	if _, _, err := s.Get(ctx, key); err == nil {
		return "", ErrExists
	}
	<-time.After(time.Millisecond)
	_, _ = s.Store.Create(ctx, key, data)
	return "won", nil
}

func TestProbeRefusesOtherFlaws(t *testing.T) {
	failing := func(kind OpKind, err error) Store {
		return WithFaults(NewMemory(), func(op Op) Fault {
			if op.Kind == kind {
				return Fault{FailBefore: err}
			}
			return Fault{}
		})
	}
	for want, store := range map[string]Store{
		"two racing creates": checkThenWrite{NewMemory()},
		"current ETag":       failing(OpSwap, ErrChanged),
		"strong consistency": failing(OpGet, ErrNotFound),
		"injected":           failing(OpCreate, errInjected),
		"access denied":      failing(OpDelete, ErrDenied),
		"no listing":         failing(OpList, fmt.Errorf("%w: no listing", ErrDenied)),
	} {
		synctest.Test(t, func(t *testing.T) { wantMessage(t, Probe(t.Context(), store), want) })
	}
}

func TestProbeRidesOutFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(1, 2))
		store := NewMemory()
		flaky := WithFaults(store, func(Op) Fault {
			mu.Lock()
			defer mu.Unlock()
			return [20]Fault{{FailBefore: errInjected}, {FailAfter: errInjected}}[random.IntN(20)]
		})
		for range 1000 {
			must(t, Probe(t.Context(), flaky))
		}
		wantKeys(t, store, "")
	})
}

func TestProbeTakesFiveRoundTripsAndSweeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, start := NewMemory(), time.Now()
		inUse := fmt.Sprintf("probe/%d-other", start.Unix())
		create(t, store, inUse, "")
		create(t, store, "probe/1-killed", "")
		must(t, Probe(t.Context(), WithFaults(store, func(Op) Fault { return Fault{DelayBefore: time.Second} })))
		if took := time.Since(start); took != 5*time.Second {
			t.Errorf("took %v at a second a request", took)
		}
		wantKeys(t, store, "", inUse)
	})
}
