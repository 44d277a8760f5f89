package storeproxy

import (
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// start returns a proxy, and the number of requests that reached its store.
func start(t *testing.T) (*Proxy, *atomic.Int32) {
	var reached atomic.Int32
	store := httptest.NewUnstartedServer(nil)
	p, err := Start(store.Listener.Addr().String(), 1)
	if err != nil {
		t.Fatal(err)
	}
	store.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reached.Add(1)
		if r.Host != p.Addr() {
			t.Errorf("the signed Host header became %s", r.Host)
		}
		if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, "1234567")
		}
	})
	store.Start()
	t.Cleanup(store.Close)
	t.Cleanup(p.Close)
	return p, &reached
}

// status returns 0 if no answer came.
func status(t *testing.T, p *Proxy, method, path, body string) int {
	r, err := http.NewRequestWithContext(t.Context(), method, "http://"+p.Addr()+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

func TestCountsAsS3Bills(t *testing.T) {
	p, _ := start(t)
	status(t, p, "PUT", "/b/k", "earlier")
	earlier := p.Counts()
	status(t, p, "PUT", "/b/k", "abc")
	status(t, p, "GET", "/b/k", "")
	status(t, p, "GET", "/b/k", "")
	status(t, p, "GET", "/b?list-type=2", "")
	status(t, p, "POST", "/b?delete", "ab")
	status(t, p, "DELETE", "/b/k", "")
	want := Counts{"PUT": {1, 3, 0}, "GET": {2, 0, 14}, "LIST": {1, 0, 7}, "DELETE": {2, 2, 0}}
	if got := p.Counts().Since(earlier); !maps.Equal(got, want) {
		t.Errorf("counted %v, want %v", got, want)
	}
}

func TestFailures(t *testing.T) {
	p, reached := start(t)
	for _, tc := range []struct {
		faults  Faults
		status  int
		reached int32
	}{
		{Faults{FailBefore: 1}, 500, 0},
		{Faults{FailAfter: 1}, 500, 1},
		{Faults{Blackout: true}, 0, 0},
		{Faults{}, 200, 1},
	} {
		p.SetFaults(tc.faults)
		got := status(t, p, "PUT", "/b/k", "abc")
		if n := reached.Swap(0); got != tc.status || n != tc.reached {
			t.Errorf("%+v: status %d after %d store requests, want %d after %d", tc.faults, got, n, tc.status, tc.reached)
		}
	}
}

func TestDelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const usual, slow = 50 * time.Millisecond, time.Second
		p := &Proxy{forward: http.NotFoundHandler(), random: rand.New(rand.NewPCG(1, 0)), counts: Counts{}}
		p.SetFaults(Faults{Latency: usual, SlowPutEvery: 2, SlowPut: slow})
		var took []time.Duration
		for _, method := range []string{"PUT", "GET", "GET", "PUT", "PUT"} {
			began := time.Now()
			p.serve(httptest.NewRecorder(), httptest.NewRequest(method, "/b/k", nil))
			took = append(took, time.Since(began))
		}
		if want := []time.Duration{usual, usual, usual, slow, usual}; !slices.Equal(took, want) {
			t.Errorf("took %v, want %v", took, want)
		}
	})
}
