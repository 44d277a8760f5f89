package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
)

func TestHelpAndVersion(t *testing.T) {
	for args, want := range map[string]string{
		"": "Commands:", "help send": "--window", "serve -h": "$WEIRMQ_OPENWIRE", "version": "weirmq ", "--version": "weirmq ",
	} {
		out, _ := run(t, exitOK, "", strings.Fields(args)...)
		contains(t, out, want)
	}
}

func TestUsageErrorsSuggestACommand(t *testing.T) {
	for args, want := range map[string][]string{
		"recieve q":                        {`did you mean "receive"`, "Try: weirmq --help"}, //nolint:misspell // the typo is the test
		"send":                             {"<destination>", "Try: weirmq send --help"},
		"send q x -H colour":               {"name=value"},
		"send q x -H receipt=1":            {"cannot be set"},
		"send q --window 0":                {"from 1 to"},
		"receive q --count=-1":             {"negative"},
		"serve --memory lots":              {"such as 256MiB", "Try: weirmq serve --help"},
		"serve --stor mem://":              {"--store"},
		"serve --trusted-proxy 10.0.0/8":   {"such as 10.0.0.0/8"},
		"serve --log-format xml":           {"json"},
		"serve --commit-interval=-1s":      {"negative"},
		"serve --log-level loud --store=x": {"--log-level"},
	} {
		_, errs := run(t, exitUsage, "", strings.Fields(args)...)
		contains(t, errs, want...)
	}
}

func TestFlagsBeatVariables(t *testing.T) {
	t.Setenv("WEIRMQ_MEMORY", "32 mib")
	t.Setenv("WEIRMQ_LOG_FORMAT", "json")
	t.Setenv("WEIRMQ_COMMIT_INTERVAL", "1s")
	t.Setenv("WEIRMQ_STORE", "nowhere")
	s := serve(t, "--commit-interval=7ms")
	contains(t, s.log.String(), `"store":"mem://","memory_mib":32,"commit_interval":"7ms"`)
}

func TestAnExplicitZeroCommitIntervalMeansNone(t *testing.T) {
	if got := (&serveCommand{CommitInterval: new(time.Duration(0))}).options(0, nil).CommitInterval; got >= 0 {
		t.Errorf("the option is %v, which would mean the store's default", got)
	}
}

func TestServeSaysWhyItCannotStart(t *testing.T) {
	_, errs := run(t, exitFailed, "", "serve", "--store=mem://", "--stomp=0.0.0.0:0")
	contains(t, errs, "--allow-anonymous")
}

func TestCheck(t *testing.T) {
	file := writeFile(t, "activemq.xml", "\uFEFF<broker>\r\n<persistenceAdapter><kahaDB/></persistenceAdapter>\r\n"+
		`<networkConnectors><networkConnector uri="multicast://default"/></networkConnectors></broker>`)
	out, errs := run(t, exitFailed, "", "check", file)
	contains(t, out, file+":2: ignored", file+":3: refused networkConnector", "1 refused")
	contains(t, errs, "--ignore")

	out, _ = run(t, exitOK, "", "check", file, "--ignore", "networkConnector", "--json")
	var result struct {
		OK       bool
		Findings []broker.Finding
	}
	if err := json.Unmarshal([]byte(out), &result); err != nil || !result.OK || result.Findings[len(result.Findings)-1].Line != 3 {
		t.Errorf("%v in %s", err, out)
	}
	_, errs = run(t, exitFailed, "", "check", writeFile(t, "cut.xml", "<broker>\n<plugins>"))
	contains(t, errs, "cut.xml", "line 2")
}

func TestInspectAndRepair(t *testing.T) {
	folder := t.TempDir()
	store := "--store=file://" + folder
	_, errs := run(t, exitFailed, "", "inspect", store)
	contains(t, errs, "no broker has used")

	s := serve(t, store)
	run(t, exitOK, "one\ntwo\n", "send", "orders")
	_, errs = run(t, exitFailed, "", "repair", store, "--yes")
	contains(t, errs, "stop all instances")
	s.stop()
	out, _ := run(t, exitOK, "", "inspect", store)
	contains(t, out, "queue://orders  2", "stopped gracefully", "No damage")
	_, errs = run(t, exitOK, "", "repair", store)
	contains(t, errs, "nothing to repair")

	segments, _ := filepath.Glob(filepath.Join(folder, "shards", "0", "log", "*", "*"))
	packed, _ := filepath.Glob(filepath.Join(folder, "shards", "0", "packed", "*"))
	for _, path := range append(segments, packed...) {
		if err := os.Truncate(path, 9); err != nil {
			t.Fatal(err)
		}
	}
	out, _ = run(t, exitFailed, "", "inspect", store, "--json")
	contains(t, out, `"holder":"queue://orders"`)
	out, errs = run(t, exitFailed, "no\n", "repair", store)
	contains(t, out+errs, "DAMAGED shards/0/", "queue://orders loses", "nothing was repaired")
	run(t, exitFailed, "", "inspect", store)
	run(t, exitOK, "Yes\r\n", "repair", store)
	run(t, exitOK, "", "inspect", store)

	serve(t, store)
	run(t, exitOK, "", "send", "orders", "three")
	if out, _ := run(t, exitOK, "", "receive", "orders", "-n1"); out != "three\n" {
		t.Errorf("received %q", out)
	}
}
