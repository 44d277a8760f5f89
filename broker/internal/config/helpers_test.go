package config

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/segment"
)

func queue(name string) segment.Destination { return segment.ParseDestination(name, segment.Queue) }
func topic(name string) segment.Destination { return segment.ParseDestination(name, segment.Topic) }

func environment(name string) (string, bool) {
	value, ok := map[string]string{"SHOP_PASSWORD": "s3cret", "KEY_PASSWORD": "s3cret", "FROM_ENV": "environment"}[name]
	return value, ok
}

// write saves a document, with files beside it given as name and content, and returns its path.
func write(t *testing.T, document string, beside ...string) string {
	t.Helper()
	folder := t.TempDir()
	for file := range slices.Chunk(append(beside, "activemq.xml", document), 2) {
		if err := os.WriteFile(filepath.Join(folder, file[0]), []byte(file[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(folder, "activemq.xml")
}

// judge loads a document, or what goes inside <broker>, and checks that the report keeps the secret.
func judge(t *testing.T, text string, options Options, beside ...string) (*Config, Report) {
	t.Helper()
	if !strings.Contains(text, "<broker") && !strings.Contains(text, "<beans") {
		text = "<broker>" + text + "</broker>"
	}
	options.LookupEnv = environment
	c, report, err := Load(write(t, text, beside...), options)
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(lines(report), "s3cret") {
		t.Errorf("the report shows a secret:\n%s", lines(report))
	}
	return c, report
}

func mustLoad(t *testing.T, text string, beside ...string) *Config {
	t.Helper()
	c, report := judge(t, text, Options{}, beside...)
	if report.Refused() {
		t.Fatalf("refused:\n%s", lines(report))
	}
	return c
}

func lines(report Report) string {
	var text strings.Builder
	for _, f := range report.Findings {
		text.WriteString(f.String() + "\n")
	}
	return text.String()
}

// equal compares pairs of got and want.
func equal(t *testing.T, pairs ...any) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if !reflect.DeepEqual(pairs[i], pairs[i+1]) {
			t.Errorf("pair %d: got %+v, want %+v", i/2+1, pairs[i], pairs[i+1])
		}
	}
}

func entries(text string) string {
	return "<destinationPolicy><policyMap><policyEntries>" + text + "</policyEntries></policyMap></destinationPolicy>"
}

func virtual(text string) string {
	return "<destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>" + text +
		"</virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>"
}

func plugins(text string) string { return "<plugins>" + text + "</plugins>" }

func connector(uri string) string {
	return `<transportConnectors><transportConnector uri="` + strings.ReplaceAll(uri, "&", "&amp;") + `"/></transportConnectors>`
}
