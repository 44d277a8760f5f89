package mqtt

import (
	"slices"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/mqtt/packet"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

var translations = map[string]string{
	"a/b": "a.b", "v1.2/x": "v1/2.x", "2*3/>": "2+3.#", "/a//": ".a..", "a b?c=d/100%/x%20y": "a b?c=d.100%.x%20y",
	"a,b": "a%2Cb", "a%2Cb": "a%252Cb", " a/b\t": "%20a.b%09", "queue:..q": "queue%3A//q", "a%00": "a%00",
}

func TestNames(t *testing.T) {
	for name, want := range translations {
		if got := (naming{}).topic(name).Name; got != want {
			t.Errorf("%q is the topic %q, want %q", name, got, want)
		}
	}
}

// FuzzNames checks that a topic is one plain destination whatever its name, and that names come back as they went.
func FuzzNames(f *testing.F) {
	for name := range translations {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if !packet.IsTopic(name) {
			return
		}
		var n naming
		if shown := n.name(segment.Destination{Kind: segment.Topic, Name: name}); len(name) <= maxNameLength && !packet.IsTopic(shown) {
			t.Errorf("another protocol's topic %q shows as %q", name, shown)
		}
		d := n.topic(name)
		if !slices.Equal(d.Parts(), []segment.Destination{d}) || dispatch.IsPattern(d.Name) || n.name(d) != name {
			t.Errorf("%q is %q, and comes back as %q", name, d.Parts(), n.name(d))
		}
		for kind := segment.Queue; kind <= segment.TempTopic; kind++ {
			if d := (segment.Destination{Kind: kind, Name: name}); n.destination(n.replyName(d)) != d {
				t.Errorf("a reply to %s goes to %s", d, n.destination(n.replyName(d)))
			}
		}
	})
}
