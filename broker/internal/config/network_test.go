package config

import (
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/segment"
)

func networkConnector(attributes, inside string) string {
	return "<networkConnectors><networkConnector " + attributes + ">" + inside + "</networkConnector></networkConnectors>"
}

func TestNetworkConnectorSettings(t *testing.T) {
	got := mustLoad(t, networkConnector(`name="move" uri="static:( tcp://a:1 , failover:(ssl://b:2,nio://c:3) )?maxReconnectDelay=5000"
		userName="u" password="p" duplex="true" networkTTL="3" messageTTL="-1" conduitSubscriptions="false" dynamicOnly="true"
		decreaseNetworkConsumerPriority="true" prefetchSize="10" bridgeTempDestinations="false"`,
		`<excludedDestinations><queue physicalName="x.>"/></excludedDestinations>
		<staticallyIncludedDestinations><topic physicalName="s"/></staticallyIncludedDestinations>`)).Bridges
	first := Bridge{
		Name: "move", Addresses: []BridgeAddress{{"a:1", false}}, FirstPause: time.Second, LongestPause: 5 * time.Second, User: "u", Password: "p",
		Duplex: true, DynamicOnly: true, DecreasePriority: true, PriorityBase: -5, Prefetch: 10, MessageTTL: -1, ConsumerTTL: 3,
		Excluded: []segment.Destination{queue("x.>")}, Static: []segment.Destination{topic("s")},
	}
	second := first
	second.Addresses = []BridgeAddress{{"b:2", true}, {"c:3", false}}
	equal(t, got, []Bridge{first, second})
}

func TestNetworkConnectorRefusals(t *testing.T) {
	for attributes, want := range map[string]string{
		`uri="multicast://default"`:                           "refused networkConnector: brokers are not discovered",
		`uri="static:(http://a:1)"`:                           "tcp://host:port",
		`uri="masterslave:(tcp://a:1,tcp://b)"`:               "tcp://host:port",
		`uri="static:(ssl://a:1?verifyHostName=false)"`:       "must be for its host name",
		`uri="static:(tcp://a:1)" networkTTL="0"`:             "-1, or from 1 to 255",
		`uri="static:(tcp://a:1)" useVirtualDestSubs="true"`:  "include that statically",
		`uri="static:(tcp://a:1)" destinationFilter="Queue."`: "dynamicallyIncludedDestinations",
	} {
		if _, report := judge(t, networkConnector(attributes, ""), Options{}); !strings.Contains(lines(report), want) || !strings.Contains(lines(report), "refused") {
			t.Errorf("%s: no %q in:\n%s", attributes, want, lines(report))
		}
	}
}

func TestAWaivedNetworkConnectorOpensNoBridge(t *testing.T) {
	for _, uri := range []string{"static:(tcp://a:1)", "multicast://default"} {
		c, report := judge(t, networkConnector(`uri="`+uri+`"`, ""), Options{Waive: []string{"networkConnector"}})
		equal(t, len(c.Bridges), 0, strings.Contains(lines(report), "ignored networkConnector: waived"), true)
	}
}

func FuzzCutComposite(f *testing.F) {
	f.Add("static:(tcp://a:1,failover:(tcp://b:2,tcp://c:3)?x=1)?y=2")
	f.Add("static://tcp://a:1)(,")
	f.Fuzz(func(t *testing.T, uri string) {
		_, members, _ := cutComposite(uri)
		for _, member := range members {
			if !strings.Contains(uri, member) {
				t.Errorf("%q is no part of %q", member, uri)
			}
		}
	})
}
