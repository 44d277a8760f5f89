package moment

import (
	"testing"
	"time"
	_ "time/tzdata"
)

var now = time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("operator", 2*3600))

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"now":                            "2026-03-10T10:00:00Z",
		"2d":                             "2026-03-08T10:00:00Z",
		" 1W 2d 90m AGO\r\n":             "2026-03-01T08:30:00Z",
		"-1.5h":                          "2026-03-10T08:30:00Z",
		"9:30":                           "2026-03-10T07:30:00Z",
		"09:30 utc":                      "2026-03-10T09:30:00Z",
		"\uFEFF2026-03-01":               "2026-02-28T22:00:00Z",
		"2026-03-01 14:30":               "2026-03-01T12:30:00Z",
		"2026-03-01t14:30:05.25z":        "2026-03-01T14:30:05.25Z",
		"2026-03-01T14:30:00-05:00":      "2026-03-01T19:30:00Z",
		"2026-03-01 14:30 +0100":         "2026-03-01T13:30:00Z",
		"2026-07-01 14:30 Europe/Berlin": "2026-07-01T12:30:00Z",

		"": "", "7": "", "ago": "", "2026-02-30": "", "03/01/2026": "", "14:30 Mars": "", "1000000d": "", "1..d": "",
	} {
		got, err := Parse(text, now)
		if (err != nil) != (want == "") || err == nil && got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q: %v, %v, want %q", text, got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"1w2d3h", "14:30 UTC", "2026-03-01T14:30:00+01:00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if length, err := ParseDuration(text); err == nil && length < 0 {
			t.Errorf("%q is %v long", text, length)
		}
		at, err := Parse(text, now)
		if err != nil || at.UTC().Year() < 0 || at.UTC().Year() > 9999 {
			return
		}
		if again, err := Parse(at.UTC().Format(time.RFC3339Nano), now); err != nil || !again.Equal(at) {
			t.Errorf("%q is %v, which reads back as %v, %v", text, at, again, err)
		}
	})
}
