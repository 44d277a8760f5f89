package httpapi

import (
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/objstore"
)

// Rates are those of the last few minutes.
const (
	sampleInterval = time.Minute
	keptSamples    = 5
	// warmUp is the time after which the requests of the start are left out, and the least that rates are spread over.
	warmUp = 2 * time.Second
)

type storeUse struct {
	telemetry.StoreUse
	RequestsPerSecond  float64 `json:"requestsPerSecond"`
	BytesPerSecond     float64 `json:"bytesPerSecond"`
	MergeablePerSecond float64 `json:"mergeablePerSecond,omitempty"`
}

// toStandby stands among the store's operations for the bytes that reach the standby from another zone, which are billed too.
const toStandby = "to standby"

// zonePrice is AWS's for a GiB that leaves one zone and enters another.
const zonePrice = 0.02

func (a *API) billedUse() []telemetry.StoreUse {
	_, acrossZones := a.Node.Shipped()
	return append(a.Store.Use(), telemetry.StoreUse{Operation: toStandby, Bytes: acrossZones})
}

type storeRates struct {
	mu      sync.Mutex
	samples []sample // oldest first
}

type sample struct {
	use []telemetry.StoreUse
	at  time.Time
}

func (s *storeRates) note(use []telemetry.StoreUse, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.samples = append(s.samples[max(0, len(s.samples)+1-keptSamples):], sample{use, now})
}

// restart forgets the earlier samples.
func (s *storeRates) restart(use []telemetry.StoreUse, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.samples = []sample{{use, now}}
}

// since adds the rates to the current counts.
func (s *storeRates) since(use []telemetry.StoreUse, now time.Time) []storeUse {
	s.mu.Lock()
	defer s.mu.Unlock()
	oldest := s.samples[0]
	seconds := max(now.Sub(oldest.at), warmUp).Seconds()
	rated := make([]storeUse, len(use))
	for i, u := range use {
		then := oldest.use[i]
		rated[i] = storeUse{u, float64(u.Requests-then.Requests) / seconds, float64(u.Bytes-then.Bytes) / seconds, float64(u.Mergeable-then.Mergeable) / seconds}
	}
	return rated
}

func addUse(total, more []storeUse) []storeUse {
	for _, u := range more {
		i := slices.IndexFunc(total, func(t storeUse) bool { return t.Operation == u.Operation })
		if i < 0 {
			total = append(total, u)
			continue
		}
		t := &total[i]
		t.Requests, t.Failures, t.Bytes = t.Requests+u.Requests, t.Failures+u.Failures, t.Bytes+u.Bytes
		t.RequestsPerSecond, t.BytesPerSecond = t.RequestsPerSecond+u.RequestsPerSecond, t.BytesPerSecond+u.BytesPerSecond
		t.Mergeable, t.MergeablePerSecond = t.Mergeable+u.Mergeable, t.MergeablePerSecond+u.MergeablePerSecond
	}
	return total
}

// prices are AWS's for us-east-1, in US dollars: requests by the thousand, and bytes by the GiB. Deletes are free.
var prices = []struct {
	class                            string
	put, get, upload, retrieve, keep float64
}{
	{"S3 Standard", 0.005, 0.0004, 0, 0, 0.023},
	{"S3 Express One Zone", 0.00113, 0.00003, 0.0032, 0.0006, 0.11},
}

type cost struct {
	Class    string  `json:"class"`
	Requests float64 `json:"requests"`
	Transfer float64 `json:"transfer"`
	Storage  float64 `json:"storage"`
	Total    float64 `json:"total"`
}

// estimate returns what 30 days at these rates would cost.
func estimate(use []storeUse, storedBytes int64) []cost {
	const month, gibibyte = 30 * 24 * 3600, 1 << 30
	var costs []cost
	for _, p := range prices {
		c := cost{Class: p.class, Storage: float64(storedBytes) / gibibyte * p.keep}
		for _, u := range use {
			request, transfer := p.put, p.upload
			switch u.Operation {
			case objstore.OpDelete.String():
				continue
			case toStandby:
				transfer = zonePrice
			case objstore.OpGet.String(), objstore.OpGetRange.String():
				request, transfer = p.get, p.retrieve
			}
			c.Requests += (u.RequestsPerSecond - u.MergeablePerSecond) * month / 1000 * request
			c.Transfer += u.BytesPerSecond * month / gibibyte * transfer
		}
		c.Total = c.Requests + c.Transfer + c.Storage
		costs = append(costs, c)
	}
	return costs
}
