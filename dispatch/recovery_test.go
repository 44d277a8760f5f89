package dispatch

import (
	"testing"
	"time"

	"github.com/weirmq/weirmq/internal/retain"
	"github.com/weirmq/weirmq/segment"
)

func bodies(messages []*segment.Message) (text string) {
	for _, m := range messages {
		text += string(m.Body)
	}
	return text
}

func TestHistoryKeepsTheNewestThatFit(t *testing.T) {
	size := int64((&segment.Message{Body: []byte("a")}).Size())
	for policy, want := range map[Recovery]string{
		{}:                         "",
		{Count: 1}:                 "d",
		{Count: 9}:                 "abcd",
		{Bytes: 3*size - 1}:        "cd",
		{Bytes: size - 1}:          "",
		{Age: 3 * time.Second}:     "bcd",
		{Count: 2, Age: time.Hour}: "cd",
	} {
		var history History
		now := time.Unix(0, 0)
		for _, body := range []byte("abcd") {
			history.Add(&segment.Message{Body: []byte{body}}, policy, now)
			now = now.Add(time.Second)
		}
		if got := bodies(history.Replay(policy, now)); got != want || history.Size() != size*int64(len(want)) {
			t.Errorf("%+v: replays %q in %d bytes, want %q", policy, got, history.Size(), want)
		}
		if history.Trim(Recovery{}, now); history.Size() != 0 {
			t.Errorf("%+v: %d bytes outlast the policy", policy, history.Size())
		}
	}
}

func TestRetainedMessage(t *testing.T) {
	var history History
	policy, now := Recovery{Count: 3}, time.Unix(0, 0)
	publish := func(body string) *segment.Message {
		m := &segment.Message{ID: segment.MessageID{Producer: "p" + body}, Body: []byte(body)}
		m.Properties = m.Properties.With(retain.RequestProperty, segment.StringValue("true"))
		history.Add(m, policy, now)
		return m
	}
	history.Add(&segment.Message{Body: []byte("a")}, policy, now)
	publish("1")
	sent := publish("2")
	replay := history.Replay(policy, now)
	if got := bodies(replay); got != "2a1" {
		t.Fatalf("replays %q", got)
	}
	_, marked := replay[0].Properties.Get(retain.MarkProperty)
	if _, changed := sent.Properties.Get(retain.MarkProperty); !marked || changed {
		t.Errorf("the replay is marked: %v; the original is: %v", marked, changed)
	}
	publish("")
	if got := bodies(history.Replay(policy, now)); got != "a12" {
		t.Errorf("after clearing, replays %q", got)
	}
	policy.Count = 1
	publish("3")
	if got := bodies(history.Replay(policy, now)); got != "3" {
		t.Errorf("with a retained last image, replays %q", got)
	}
}
