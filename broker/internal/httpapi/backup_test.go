package httpapi_test

import (
	"testing"

	"github.com/weirmq/weirmq/broker"
)

func TestAnExportLeavesOutStandingPatterns(t *testing.T) {
	t.Parallel()
	in := start(t, "", broker.Options{})
	client := in.stomp("")
	client.do("SUBSCRIBE\nid:1\ndestination:/queue/Consumer.a.VirtualTopic.*")
	client.do("SEND\ndestination:/topic/VirtualTopic.x")
	in.ok("GET destinations", "VirtualTopic.*")
	lacks(t, in.ok("GET export", "queue://Consumer.a.VirtualTopic.x"), "VirtualTopic.*")
}
