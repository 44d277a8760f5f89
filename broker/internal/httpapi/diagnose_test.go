package httpapi_test

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
)

// receiver is an OTLP collector that keeps the spans in the form of the API.
type receiver struct {
	mu    sync.Mutex
	spans []telemetry.Span
	more  chan struct{}
}

// await returns once the spans that have come are enough, or the time is up.
func (c *receiver) await(enough func([]telemetry.Span) bool) {
	for giveUp := time.After(testLimit); !enough(c.received()); {
		select {
		case <-c.more:
		case <-giveUp:
			return
		}
	}
}

func (c *receiver) received() []telemetry.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

func (c *receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request collector.ExportTraceServiceRequest
	body, err := io.ReadAll(r.Body)
	if err != nil || proto.Unmarshal(body, &request) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case c.more <- struct{}{}:
	default:
	}
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				span := telemetry.Span{
					TraceID: hex.EncodeToString(s.TraceId), SpanID: hex.EncodeToString(s.SpanId), ParentID: hex.EncodeToString(s.ParentSpanId),
					Name: s.Name, Kind: strings.ToLower(strings.TrimPrefix(s.Kind.String(), "SPAN_KIND_")), Attributes: attributesOf(s.Attributes),
					Instance: attributesOf(resource.Resource.Attributes)["service.instance.id"].(string),
				}
				for _, link := range s.Links {
					span.Links = append(span.Links, telemetry.Link{SpanID: hex.EncodeToString(link.SpanId)})
				}
				c.spans = append(c.spans, span)
			}
		}
	}
}

func attributesOf(list []*common.KeyValue) map[string]any {
	attributes := map[string]any{}
	for _, a := range list {
		if attributes[a.Key] = a.Value.GetStringValue(); a.Key == string(telemetry.MatchedKey) {
			attributes[a.Key] = a.Value.GetBoolValue()
		}
	}
	return attributes
}

// tree draws the spans beneath a parent, siblings by name, with the attributes that tell the story.
func tree(spans []telemetry.Span, parent, indent string, names *strings.Replacer) string {
	var lines []string
	for _, s := range spans {
		if s.ParentID != parent {
			continue
		}
		line := fmt.Sprintf("%s%s (%s) on %s", indent, s.Name, s.Kind, s.Instance)
		for _, key := range []string{"weirmq.selector", "weirmq.route.matched", "weirmq.consumer.instance", "weirmq.target", "weirmq.reason"} {
			if value, ok := s.Attributes[key]; ok {
				line += fmt.Sprint("; ", value)
			}
		}
		lines = append(lines, names.Replace(line)+"\n"+tree(spans, s.SpanID, indent+"  ", names))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func TestOneTraceFollowsAMessageAcrossInstancesToItsDeath(t *testing.T) {
	otlp := &receiver{more: make(chan struct{}, 1)}
	server := httptest.NewServer(otlp)
	defer server.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", server.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
	owner, follower := startPair(t, orderRoutes)
	type overview struct{ Instance string }
	names := strings.NewReplacer(decode[overview](t, owner.ok("GET overview")).Instance, "owner", decode[overview](t, follower.ok("GET overview")).Instance, "follower")

	const traceID, producerSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	const traceparent = "00-" + traceID + "-" + producerSpan + "-01"
	consumer := owner.stomp("")
	consumer.do("SUBSCRIBE\nid:1\ndestination:/queue/orders.eu\nack:client-individual")
	id := follower.try("POST /api/message/orders?region=eu&JMSCorrelationID=order/17", "the-secret-body", "Traceparent: "+traceparent).header.Get("messageID")
	message := consumer.next()
	contains(t, message, "traceparent:"+traceparent)
	consumer.do("NACK\nid:" + headerOf(message, "ack"))

	const want = `accept orders (consumer) on follower
  commit ActiveMQ.DLQ (internal) on owner
  commit orders (internal) on owner
  dead-letter orders.eu (internal) on owner; queue://ActiveMQ.DLQ; NACK from a STOMP client
  deliver orders.eu (producer) on owner; owner
  route ActiveMQ.DLQ (internal) on owner; true
  route orders.eu (internal) on owner; region = 'eu'; true
  route orders.us (internal) on owner; region = 'us'; false; the selector does not match
`
	follower.eventually("GET traces/"+traceID, "commit ActiveMQ.DLQ")
	for _, key := range []string{traceID, id, "order%2F17"} {
		found := decode[struct{ Spans []telemetry.Span }](t, follower.ok("GET traces/"+key))
		if got := tree(found.Spans, producerSpan, "", names); got != want {
			t.Errorf("by %s, the API has:\n%s", key, got)
		}
	}
	owner.ok("GET traces?destination=orders", traceID)
	owner.ok("GET traces?destination=other", `"spans":[]`)
	owner.expect("GET traces/unknown", "", http.StatusNotFound)

	storyOf := func(all []telemetry.Span) []telemetry.Span {
		return slices.DeleteFunc(slices.Clone(all), func(s telemetry.Span) bool { return s.TraceID != traceID })
	}
	unlinked := func(all []telemetry.Span) (commits []string) {
		for _, s := range storyOf(all) {
			isPut := func(put telemetry.Span) bool { return len(s.Links) == 1 && put.SpanID == s.Links[0].SpanID }
			if strings.HasPrefix(s.Name, "commit") && !slices.ContainsFunc(all, isPut) {
				commits = append(commits, s.Name)
			}
		}
		return commits
	}
	// Close exports the rest, but gives up after a second.
	otlp.await(func(all []telemetry.Span) bool {
		return len(storyOf(all)) >= strings.Count(want, "\n") && len(unlinked(all)) == 0
	})
	follower.Close()
	owner.Close()
	all := otlp.received()
	story := storyOf(all)
	if got := tree(story, producerSpan, "", names); got != want || len(story) != strings.Count(want, "\n") {
		t.Errorf("the collector has %d spans:\n%s", len(story), got)
	}
	for _, commit := range unlinked(all) {
		t.Errorf("%s does not link to the write of its segment", commit)
	}
	lacks(t, fmt.Sprint(all), "the-secret-body")
}

func TestExplainChangesNothing(t *testing.T) {
	t.Parallel()
	in := start(t, orderRoutes+`<destinationPolicy><policyMap><policyEntries><policyEntry queue="orders.us" memoryLimit="1mb"/></policyEntries></policyMap></destinationPolicy>`, broker.Options{})
	in.stomp("").do("SUBSCRIBE\nid:1\ndestination:/queue/orders.*\nselector:rush = 'yes'")
	state := func() string { return in.ok("GET destinations") + in.ok("GET routes") + in.ok("GET traces") }
	before := state()
	in.expect("POST explain", `{"destination":"orders","properties":[{"name":"region","value":"us"},{"name":"AMQ_SCHEDULED_DELAY","value":"5"}]}`, http.StatusOK,
		`"to":"queue://orders.eu","rule":"composite","selector":"region = 'eu'","refusal":"the selector does not match"`, `"due":`,
		`"targets":[{"destination":"queue://orders.us","exists":false`, `"memoryLimit":"1048576"`, `"selector":"rush = 'yes'","takes":false`)
	in.expect("POST explain", `{"destination":"orders"}`, http.StatusOK, `"targets":[]`, "be dropped")
	in.expect("POST explain", `{"destination":"topic://t"}`, http.StatusOK, "No subscriber")
	if after := state(); after != before {
		t.Errorf("before:\n%safter:\n%s", before, after)
	}
}

func TestWhy(t *testing.T) {
	t.Parallel()
	in := start(t, orderRoutes+`<destinationPolicy><policyMap><policyEntries>
		<policyEntry queue="waiting-for-consumers" consumersBeforeDispatchStarts="2" timeBeforeDispatchStarts="600000"/>
		</policyEntries></policyMap></destinationPolicy>`, broker.Options{})
	for code, consumers := range map[string][]string{
		"no-consumer":           {},
		"prefetch-full":         {""},
		"no-selector-matches":   {"\nselector:a = 'b'"},
		"group-owner":           {"", ""},
		"exclusive-owner":       {"\nactivemq.exclusive:true", ""},
		"waiting-for-consumers": {""},
	} {
		for _, headers := range consumers {
			in.stomp("client-id:" + code + fmt.Sprint(len(headers), len(in.ok("GET consumers"))) + "\n").
				do("SUBSCRIBE\nid:1\nack:client\nactivemq.prefetchSize:1\ndestination:/queue/" + code + headers)
		}
		for range 2 {
			in.send(code+map[string]string{"group-owner": "?JMSXGroupID=g"}[code], "m")
		}
		in.eventually("GET why?destination="+code, `"code":"`+code+`"`)
	}
	in.ok("GET why?destination=prefetch-full", "(client prefetch-full", `"waiting":1,"inFlight":1,"consumers":1`)
	lacks(t, in.ok("GET why?destination=no-selector-matches"), "prefetch")
	in.ok("GET why?destination=orders", `"code":"forwarded"`)
	in.expect("GET why?destination=absent", "", http.StatusNotFound)
	in.expect("POST destinations?destination=empty", "", http.StatusNoContent)
	in.ok("GET why?destination=empty", `"reasons":[]`)
}

func TestFiguresCountEachMessageOnce(t *testing.T) {
	t.Parallel()
	owner, follower := startPair(t, "")
	follower.send("q", "m")
	owner.ok("GET /metrics", `weirmq_destination_waiting{destination="q",kind="queue"} 1`, `weirmq_destination_enqueued_total{destination="q",kind="queue"} 1`,
		"weirmq_destination_oldest_age_seconds{", `weirmq_producers_blocked{limit="memoryLimit"} 0`, "weirmq_shard_memory_used_bytes", "weirmq_instance_owner 1")
	lacks(t, follower.ok("GET /metrics", "weirmq_instance_owner 0"), "weirmq_destination")
	follower.ok("GET overview", `"instances":2`, `"waiting":1`, `"operation":"create"`, `"class":"S3 Express One Zone"`)
	follower.ok("GET instances", `"total":2`, `"owner":true`, `"owner":false`)

	const keda = "GET /api/jolokia/read/org.apache.activemq:type=Broker,brokerName=localhost,destinationType=Queue,destinationName=%s/QueueSize"
	for queue, want := range map[string]int{"q": 1, "absent": 0} {
		got := decode[struct{ Value, Status, Timestamp int }](t, follower.try(fmt.Sprintf(keda, queue), "", "Origin: http://broker:8161").body)
		if got.Value != want || got.Status != http.StatusOK || got.Timestamp == 0 {
			t.Errorf("%s: %+v", queue, got)
		}
	}
}
