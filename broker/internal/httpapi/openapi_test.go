package httpapi

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weirmq/weirmq/broker/internal/build"
	"github.com/weirmq/weirmq/broker/internal/cluster"
	"github.com/weirmq/weirmq/broker/internal/history"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/shard"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/segment"
)

type parameter struct {
	Ref      string `yaml:"$ref"`
	Name, In string
}

type operation struct {
	Parameters  []parameter
	RequestBody map[string]any `yaml:"requestBody"`
}

type description struct {
	Paths map[string]struct {
		Parameters        []parameter
		Get, Post, Delete *operation
	}
	Components struct {
		Parameters map[string]parameter
		Schemas    map[string]struct{ Properties map[string]any }
	}
}

func readDescription(t *testing.T) (d description) {
	if err := yaml.Unmarshal(openAPI, &d); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestOpenAPIHasEveryRouteAndParameter(t *testing.T) {
	d := readDescription(t)
	described := map[string][]string{}
	for path, item := range d.Paths {
		for method, op := range map[string]*operation{"GET": item.Get, "POST": item.Post, "DELETE": item.Delete} {
			if op == nil {
				continue
			}
			var names []string
			for _, p := range slices.Concat(item.Parameters, op.Parameters) {
				if p.Ref != "" {
					p = d.Components.Parameters[strings.TrimPrefix(p.Ref, "#/components/parameters/")]
				}
				if p.In != "path" {
					names = append(names, p.Name)
				}
			}
			if op.RequestBody != nil {
				names = append(names, "+body")
			}
			described[method+" "+path] = slices.Sorted(slices.Values(names))
		}
	}
	unguarded := []route{{pattern: "GET /healthz"}, {pattern: "GET /readyz"}, {pattern: "GET /stomp"}}
	for _, r := range append(new(API).routes(), unguarded...) {
		pattern := strings.ReplaceAll(r.pattern, "...", "")
		want := slices.DeleteFunc(slices.Sorted(strings.FieldsSeq(r.parameters)), func(word string) bool { return word[0] == '+' && word != "+body" })
		if got, ok := described[pattern]; !ok {
			t.Errorf("%s is not described", pattern)
		} else if !slices.Contains(want, anyParameters) && !slices.Equal(got, want) {
			t.Errorf("%s is described with %v, and takes %v", pattern, got, want)
		}
		delete(described, pattern)
	}
	for pattern := range described {
		t.Errorf("%s is described and not served", pattern)
	}
}

func TestOpenAPIHasEveryField(t *testing.T) {
	schemas := readDescription(t).Components.Schemas
	for name, value := range map[string]any{
		"Overview": overview{}, "StoreUse": storeUse{}, "Destination": shard.DestinationFigures{}, "Consumer": operate.Consumer{},
		"Route": operate.Route{}, "Subscription": operate.Subscription{}, "Instance": instance{}, "Holding": operate.Holding{},
		"Messages": messagePage{}, "Message": operate.Message{}, "Property": operate.Property{}, "Explanation": operate.Explanation{},
		"Diagnosis": operate.Diagnosis{}, "Span": telemetry.Span{}, "Line": operate.Line{}, "Counts": operate.Counts{},
		"Connection": operate.Connection{}, "Change": progress{},
		"Caller": caller{}, "Release": build.Info{},
		"Confirmation": cluster.Confirmation{}, "Event": history.Event{}, "Events": history.Page{}, "Tally": replayLine{},
		"HistoryStatus": history.Status{}, "Keeper": operate.Keeper{},
		"MQTTSession": operate.MQTTSession{},
	} {
		var fields []string
		for _, field := range reflect.VisibleFields(reflect.TypeOf(value)) {
			if tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); tag != "" {
				fields = append(fields, tag)
			}
		}
		slices.Sort(fields)
		if got := slices.Sorted(maps.Keys(schemas[name].Properties)); !slices.Equal(got, fields) {
			t.Errorf("%s is described with %v, and has %v", name, got, fields)
		}
	}
}

func TestAYoungInstancesRateIsItsPace(t *testing.T) {
	var rates storeRates
	start := time.Now()
	rates.note([]telemetry.StoreUse{{}}, start)
	rates.restart([]telemetry.StoreUse{{Requests: 50}}, start.Add(warmUp))
	if got := rates.since([]telemetry.StoreUse{{Requests: 250}}, start.Add(warmUp+10*time.Second)); got[0].RequestsPerSecond != 20 {
		t.Errorf("got %+v, want 20 a second", got)
	}
}

func TestCostOfOnePutASecond(t *testing.T) {
	var rates storeRates
	start := time.Now()
	counts := func(requests int64) []telemetry.StoreUse {
		return []telemetry.StoreUse{{Operation: "create", Requests: requests}, {Operation: "delete", Requests: requests}}
	}
	rates.note(counts(0), start.Add(-time.Hour)) // a quiet past, which must be forgotten
	for minute := range int64(keptSamples) {
		rates.note(counts(30*minute), start.Add(time.Duration(minute)*time.Minute))
	}
	half := rates.since(counts(30*keptSamples), start.Add(keptSamples*time.Minute))
	costs := estimate(addUse(addUse(nil, half), half), 100<<30)
	for i, want := range []float64{12.96 + 2.3, 2.929 + 11} {
		if math.Abs(costs[i].Total-want) > 0.001 {
			t.Errorf("%+v, want a total of %v", costs[i], want)
		}
	}
}

func TestSeriesAreBoundedAndKeepTheSum(t *testing.T) {
	var all []shard.DestinationFigures
	for i := range 3 * namedDestinations {
		name := segment.Destination{Kind: []segment.Kind{segment.Queue, segment.TempQueue}[i%2], Name: time.Duration(i).String()}
		all = append(all, shard.DestinationFigures{Destination: name, Waiting: 1, Counters: shard.Counters{Enqueued: 2}})
	}
	named, waiting, enqueued := series(all), 0, 0
	for _, f := range named {
		waiting, enqueued = waiting+f.Waiting, enqueued+int(f.Enqueued)
	}
	if len(named) != namedDestinations+2 || waiting != len(all) || enqueued != 2*len(all) {
		t.Errorf("%d series with %d waiting and %d enqueued", len(named), waiting, enqueued)
	}
}

func TestLeasesAreBounded(t *testing.T) {
	var ls leases
	for range maxLeases {
		if err := ls.reserve(); err != nil {
			t.Fatal(err)
		}
	}
	if err := ls.reserve(); statusOf(err) != 429 {
		t.Errorf("one too many: %v", err)
	}
	if ls.unreserve(); ls.reserve() != nil {
		t.Error("a freed place is not given out again")
	}
}

func TestParseOrigin(t *testing.T) {
	for text, want := range map[string]string{
		" HTTPS://App.Example.com:443/ ": "https://app.example.com", "http://localhost:3000": "http://localhost:3000",
		"app.example.com": "", "*": "", "https://*.example.com": "", "https://example.com/page": "", "null": "",
	} {
		if got, err := ParseOrigin(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: %q, %v", text, got, err)
		}
	}
}
