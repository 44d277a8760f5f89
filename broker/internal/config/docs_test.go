package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

type existing []segment.Destination

func (e existing) Existing(pattern segment.Destination) []segment.Destination {
	return slices.DeleteFunc(slices.Clone(e), func(d segment.Destination) bool { return !dispatch.Matches(pattern, d) })
}

func (existing) Standing(segment.Destination) []segment.Destination { return nil }

func (existing) Wanted(segment.Destination, *segment.Message) bool { return true }

func route(c *Config, to segment.Destination, region string, known ...segment.Destination) string {
	m := &segment.Message{}
	m.Properties = m.Properties.With("region", segment.StringValue(region))
	return fmt.Sprint(c.Routes.Route(to, m, existing(known), nil))
}

// documented holds what each example in the reference must mean, by its heading.
var documented = map[string]func(*testing.T, *Config){
	"Placeholders": func(t *testing.T, c *Config) { equal(t, c.BrokerName, "east", c.Scheduler, true) },
	"Connectors": func(t *testing.T, c *Config) {
		equal(t, c.Connectors, []Connector{
			{Protocol: "openwire", Address: "0.0.0.0:61616", MaxConnections: 1000, MaxFrameSize: 10 << 20, Line: 2},
			{Protocol: "stomp", Address: "0.0.0.0:61612", TLS: true, NeedClientAuth: true, HeartBeatGrace: 1.5, Line: 3},
		}, filepath.IsAbs(c.KeyStores.KeyStore), true, filepath.Base(c.KeyStores.TrustStore), "clients.p12", c.KeyStores.KeyStorePassword, "s3cret")
	},
	"Policy entries": func(t *testing.T, c *Config) {
		for name, limit := range map[string]int64{"invoices.a": 64 << 20, "orders.bulk.eu": 8 << 20, "other": 1 << 20, "temp-queue://a": 256 << 10} {
			equal(t, c.PolicyFor(queue(name)).MemoryLimit, limit, c.PolicyFor(queue(name)).Prioritized, limit == 64<<20)
		}
	},
	"Composite destinations": func(t *testing.T, c *Config) {
		equal(t, route(c, queue("orders"), "eu"), "[queue://archive queue://orders.eu queue://orders]",
			route(c, queue("orders"), "us"), "[queue://archive queue://orders]")
	},
	"Wildcard and missing targets": func(t *testing.T, c *Config) {
		equal(t, route(c, queue("broadcast"), "", queue("shops.a"), queue("shops.b")), "[queue://shops.a queue://shops.b]")
	},
	"Virtual topics": func(t *testing.T, c *Config) {
		equal(t, c.Routes.VirtualTopics, []dispatch.VirtualTopic{{Topic: "events.>", Prefix: "Reader.*.", SelectorAware: true}},
			c.SelectorCache, true, c.SingleSelectorCache, true)
	},
	"Mirrored queues": func(t *testing.T, c *Config) { equal(t, route(c, queue("a"), ""), "[queue://a topic://a.mirror]") },
	"Creating and removing destinations": func(t *testing.T, c *Config) {
		p := c.PolicyFor(queue("replies.1"))
		equal(t, c.Destinations, []segment.Destination{queue("orders"), topic("prices")}, p.CollectInactive, true, p.InactiveTimeout, 30*time.Second,
			c.PurgePeriod, 10*time.Second, c.OfflineDurableTimeout, 24*time.Hour, c.OfflineDurablePeriod, time.Hour)
	},
	"Queues": func(t *testing.T, c *Config) {
		p := c.PolicyFor(queue("jobs.a"))
		equal(t, p.StrictOrderDispatch, true, p.QueuePrefetch, 10, p.AllExclusive, true, p.UseConsumerPriority, false,
			p.ConsumersBeforeDispatch, 2, p.TimeBeforeDispatch, 5*time.Second, p.GroupBuckets, 256)
	},
	"Topics": func(t *testing.T, c *Config) {
		equal(t, c.PolicyFor(topic("prices.a")).Dispatch, dispatch.RoundRobin{}, c.PolicyFor(topic("b")).Dispatch, dispatch.Simple{})
	},
	"Subscription recovery": func(t *testing.T, c *Config) {
		equal(t, c.PolicyFor(topic("news")).Recovery, dispatch.Recovery{Count: 10}, c.PolicyFor(topic("news")).AlwaysRetroactive, true)
	},
	"Slow subscribers": func(t *testing.T, c *Config) {
		p := c.PolicyFor(topic("quotes.a"))
		equal(t, p.PendingLimit, 1000, p.Eviction, EvictSuperseded, p.EvictionProperty, "symbol")
	},
	"Expiry and dead letters": func(t *testing.T, c *Config) {
		q, shared := c.PolicyFor(queue("a")), c.PolicyFor(topic("a")).DeadLetters
		equal(t, q.ExpiryPeriod, 5*time.Second, q.DeadLetters.Target(queue("a"), "", ""), queue("DLQ.a"),
			q.DeadLetters.ProcessNonPersistent, true, q.DeadLetters.Expiration, 7*24*time.Hour,
			shared.Target(topic("a"), "", ""), queue("graveyard"), shared.ProcessExpired, false,
			c.PolicyFor(queue("metrics.a")).DeadLetters.Discard, true,
			c.Discard(queue("scratch.a")), true, c.Discard(queue("my.scratch.a")), false, c.Discard(queue("temp-queue://a")), true)
	},
	"Redelivery and scheduled messages": func(t *testing.T, c *Config) {
		equal(t, c.Scheduler, true, c.Redelivery.Policy(queue("other")) == nil, true, *c.Redelivery.Policy(queue("orders.a")),
			RedeliveryPolicy{Maximum: 4, InitialDelay: time.Second / 2, NextDelay: time.Second, MaximumDelay: time.Minute, Multiplier: 2})
	},
	"Timestamps": func(t *testing.T, c *Config) {
		equal(t, *c.Timestamps, Timestamps{ZeroExpirationOverride: 24 * time.Hour, TTLCeiling: 7 * 24 * time.Hour, FutureOnly: true})
	},
	"Aborting slow consumers": func(t *testing.T, c *Config) {
		equal(t, c.PolicyFor(queue("jobs.a")).Abort,
			Abort{CheckPeriod: 5 * time.Second, MaxDuration: 30 * time.Second, Connection: true, ByAcks: true, MaxSilence: time.Minute, IgnoreIdle: true})
	},
	"Changing what is sent": func(t *testing.T, c *Config) {
		order, metric := &segment.Message{Destination: queue("orders"), Timestamp: 1}, &segment.Message{Destination: queue("metrics.a"), Timestamp: 1}
		c.Intercept(order, time.UnixMilli(5))
		c.Intercept(metric, time.UnixMilli(5))
		equal(t, c.MaxUncommitted, 10000, order.Persistent, true, order.Expiration, int64(0), metric.Persistent, false, metric.Expiration, int64(60005))
	},
	"Statistics": func(t *testing.T, c *Config) { equal(t, c.Statistics, true) },
	"Advisories": func(t *testing.T, c *Config) {
		equal(t, c.Advisories, true, c.PolicyFor(queue("orders")).Advise, Advise{Consumed: true, Full: true, IncludeBody: true},
			c.PolicyFor(topic("temp-topic://a")).Advise, Advise{NoConsumers: true})
	},
	"Networks of brokers": func(t *testing.T, c *Config) {
		b := c.Bridges[0]
		equal(t, len(c.Bridges), 1, b.Name, "east", b.Duplex, true, b.Excluded, []segment.Destination{queue("private.>")},
			b.Addresses, []BridgeAddress{{Address: "east-1:61616"}, {Address: "east-2:61616"}})
	},
	"Users and rights": func(t *testing.T, c *Config) {
		shop, _ := c.Users.Authenticate("shop", "s3cret")
		guest, _ := c.Users.Authenticate("", "")
		equal(t, guest, auth.Identity{User: "anonymous", Groups: []string{"guests"}},
			c.Rights.Allows(shop, auth.Write, queue("orders.a")), true, c.Rights.Allows(guest, auth.Write, queue("orders.a")), false,
			c.Rights.Allows(shop, auth.Read, queue("orders.a")), false, c.Rights.Allows(guest, auth.Read, topic("ActiveMQ.Advisory.Queue")), true,
			c.Rights.Allows(shop, auth.Admin, queue("temp-queue://a")), true, c.Rights.Allows(guest, auth.Admin, queue("temp-queue://a")), false)
	},
	"JAAS": func(t *testing.T, c *Config) {
		id, _ := c.Users.Authenticate("shop", "s3cret")
		equal(t, id, auth.Identity{User: "shop", Groups: []string{"writers"}})
	},
	"Cursors": func(t *testing.T, c *Config) {
		equal(t, c.PolicyFor(queue("fast.a")).VMQueueCursor, true, c.PolicyFor(queue("a")).VMQueueCursor, false,
			c.PolicyFor(topic("a")).VMSubscriberCursor, false, c.PolicyFor(topic("a")).VMDurableCursor, true)
	},
	"Flow control": func(t *testing.T, c *Config) {
		p := c.PolicyFor(queue("bulk.a"))
		equal(t, p.MemoryLimit, int64(16<<20), p.FailIfNoSpace, true, p.ProducerFlowControl, true, c.PolicyFor(topic("a")).ProducerFlowControl, false,
			c.Usage, Usage{MemoryLimit: 256 << 20, StoreLimit: 100 << 30, TempLimit: 10 << 30, FailAfter: 3 * time.Second})
	},
}

// examples returns the XML of the reference, by the heading above it.
func examples(t testing.TB) map[string]string {
	page, err := os.ReadFile("../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]string{}
	for section := range strings.SplitSeq(string(page), "\n##") {
		heading, _, _ := strings.Cut(strings.TrimLeft(section, "# "), "\n")
		if _, rest, ok := strings.Cut(section, "```xml\n"); ok {
			found[heading], _, _ = strings.Cut(rest, "```")
		}
	}
	if blocks := strings.Count(string(page), "```xml"); blocks != len(found) || blocks != len(documented) {
		t.Fatalf("%d examples under %d headings, and %d checks", blocks, len(found), len(documented))
	}
	return found
}

func TestDocumentedExamples(t *testing.T) {
	for heading, example := range examples(t) {
		t.Run(heading, func(t *testing.T) {
			c, report := judge(t, example, Options{}, "broker.properties", "broker.name=east", "broker.p12", "", "clients.p12", "",
				"users.properties", "shop=s3cret", "groups.properties", "writers=shop")
			for _, f := range report.Findings {
				if f.Verdict != Honoured && f.Verdict != Note && f.Name != "dataDirectory" {
					t.Error(f)
				}
			}
			if documented[heading] == nil {
				t.Fatal("the example has no check")
			}
			documented[heading](t, c)
		})
	}
}
