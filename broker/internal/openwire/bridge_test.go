package openwire

import (
	"reflect"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/segment"
)

func TestBridgeSettingsReachTheOtherEnd(t *testing.T) {
	want := config.DefaultBridge()
	want.Name, want.Duplex, want.Conduit, want.MessageTTL, want.Prefetch = "ä=\\ \n", true, false, -1, 5
	want.Included = []segment.Destination{{Kind: segment.Queue, Name: "a.>"}, {Kind: segment.Topic, Name: "grüße"}}
	got, err := readBridgeSettings(&brokerInfo{duplex: true, settings: writeBridgeSettings(&want, "user", "secret")})
	if err != nil || len(got.Excluded)+len(got.Static) > 0 {
		t.Fatalf("got %+v and %v", got, err)
	}
	if got.Excluded, got.Static = nil, nil; !reflect.DeepEqual(*got, want) {
		t.Errorf("got %+v, want %+v", *got, want)
	}
}

func FuzzBridgeSettings(f *testing.F) {
	f.Add("prefetchSize=0\nmessageTTL=999\nexcludedDestinations=[queue\\://a?forceDurable\\=true, topic\\://b]\nname=\\u00e4")
	f.Fuzz(func(t *testing.T, text string) {
		if b, err := readBridgeSettings(&brokerInfo{settings: text}); err == nil && (b.Prefetch < 1 || max(b.MessageTTL, b.ConsumerTTL) > config.MaxTTL) {
			t.Errorf("out of bounds: %+v", b)
		}
	})
}
