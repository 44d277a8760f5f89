package link

import (
	"bytes"
	"encoding/json"
	"testing"
)

func TestFeaturesOfLaterReleasesAreLeftOut(t *testing.T) {
	var got Features
	if err := json.Unmarshal([]byte(`["teleport", "crash-horizon"]`), &got); err != nil || got != CrashHorizon {
		t.Errorf("got %v, %v", got.Names(), err)
	}
	if text, _ := json.Marshal(AllFeatures); json.Unmarshal(text, &got) != nil || got != AllFeatures {
		t.Errorf("%s does not name every feature", text)
	}
}

func TestTheFirstReleaseIsSentNothingNew(t *testing.T) {
	var wire bytes.Buffer
	w := NewWriter(&wire)
	w.Write(Frame{Commands: &Commands{Resume: &Resume{High: 9, GivenToCrashed: 7}}})
	if err, want := w.Flush(), "\x04\x00\x00\x00\x02\x09\x00\x05\x00\x00\x00\x00"; err != nil || wire.String() != want {
		t.Errorf("wrote %q, %v; want %q", wire.String(), err, want)
	}
}
