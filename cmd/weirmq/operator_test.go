package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// serveOperators is serve that also points WEIRMQ_URL at the broker.
func serveOperators(t *testing.T, flags ...string) {
	t.Helper()
	t.Setenv("WEIRMQ_URL", serve(t, flags...).log.await(t, `http\W+address\W+([\d.:]+)`))
}

// shows runs a command that must succeed, and compares its output with runs of spaces made one.
func shows(t *testing.T, args []string, parts ...string) {
	t.Helper()
	out, _ := run(t, exitOK, "", args...)
	contains(t, strings.Join(strings.FieldsFunc(out, func(r rune) bool { return r == ' ' }), " "), parts...)
}

// fails runs a command that must be refused with these words.
func fails(t *testing.T, line string, parts ...string) {
	t.Helper()
	_, refusal := run(t, exitFailed, "", words(line)...)
	contains(t, refusal, parts...)
}

// answers returns the values that a command prints with --json.
func answers[T any](t *testing.T, line string) (values []T) {
	t.Helper()
	out, _ := run(t, exitOK, "", words(line+" --json")...)
	for text := range strings.Lines(out) {
		var value T
		must(t, json.Unmarshal([]byte(text), &value))
		values = append(values, value)
	}
	return values
}

func browse(t *testing.T, what string) []listedMessage {
	t.Helper()
	return answers[listedMessage](t, "browse "+what)
}

func words(line string) []string { return strings.Fields(line) }

func TestFindingAMisroutedMessage(t *testing.T) {
	serveOperators(t, "--config", writeFile(t, "activemq.xml", `<broker><destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>
		<compositeQueue name="orders"><forwardTo><filteredDestination selector="total > 100" queue="large"/><queue physicalName="audit"/></forwardTo></compositeQueue>
		</virtualDestinations></virtualDestinationInterceptor></destinationInterceptors></broker>`))
	run(t, exitOK, "", words("send orders m -H total=500 -H correlation-id=order/17")...)
	shows(t, words("trace order/17"), "accept queue://orders", "NOT TAKEN: composite, from queue://orders, selector total > 100", "commit queue://orders")
	shows(t, words("trace"), "queue://orders", "order/17")
	shows(t, words("explain orders -H total=500"), "reach 1 destination.", "total > 100 NOT TAKEN")
	shows(t, words("explain orders -H total=500 -T total=int"), "reach 2 destinations.", "queue://large (would be created)\n policy: the built-in default")
	shows(t, words("routes"), "queue://orders queue://large composite 0 1 total > 100")
	shows(t, words("why audit"), "1 waiting", "- The queue has no consumer.")
	shows(t, words("stats"), "1 instance", "queue://audit 1 0")
	shows(t, words("instances"), " owner ")
	shows(t, words("usage"), "queue queue://audit - 1")
	shows(t, words("consumers"), "No consumers.")
	for _, line := range []string{"trace order/17", "explain orders", "routes", "why audit", "stats", "instances", "usage", "subscriptions", "browse audit"} {
		if out, _ := run(t, exitOK, "", append(words(line), "--json")...); !json.Valid([]byte(out)) {
			t.Errorf("%s --json printed %s", line, out)
		}
	}
}

func TestDestructiveCommandsAskFirst(t *testing.T) {
	serveOperators(t)
	run(t, exitOK, "a\nb\nc\n", words("send q -H k=v")...)
	run(t, exitOK, "", words("send q later -H AMQ_SCHEDULED_DELAY=3600000")...)
	first := browse(t, "q")[0]
	for line, question := range map[string]string{
		"purge q":                        "Delete 3 messages from q?",
		"move q r --selector k='v'":      "Move 3 messages matching k='v' from q to r?",
		"delete q":                       "Delete q with 3 messages?",
		"delete q --id " + first.ID:      "Delete 1 message with the id " + first.ID + " from q?",
		"purge q --entry " + first.Entry: "Delete 1 message at entry " + first.Entry + " from q?",
		"purge --scheduled":              "Delete 1 message from the schedule?",
	} {
		_, asked := run(t, exitFailed, "no\n", words(line)...)
		contains(t, asked, question+` Type "yes"`, "nothing was changed")
		shows(t, words(line+" --dry-run --yes"), "Would ")
	}
	shows(t, words("retry q --dry-run"), "Would retry 0 messages.", "3 messages would stay", "not a dead letter")
	shows(t, words("purge q --selector k='w'"), "Deleted 0 messages.")
	_, refusal := run(t, exitFailed, "", "purge", "q", "--yes", "--selector", "")
	contains(t, refusal, "--selector is empty")
	shows(t, words("browse q --limit 2"), "waiting 1 B k=v a\n", "k=v b\nThere may be more")

	shows(t, words("delete q -y --id "+first.ID), "Deleted 1 message.")
	out, _ := run(t, exitOK, "yes\n", words("move q r")...)
	contains(t, out, "Moved 2 messages.")
	_, refusal = run(t, exitFailed, "", words("retry r -y")...)
	contains(t, refusal, "2 messages stayed", "not a dead letter")
	shows(t, words("purge r -y --json"), `{"count":2}`)
	shows(t, words("delete r -y"), "Deleted r.")
	_, refusal = run(t, exitFailed, "", words("browse r")...)
	contains(t, refusal, "queue://r does not exist")
}

func TestOperatorsSeeNoControlCharacters(t *testing.T) {
	serveOperators(t)
	const hostile = "\x1b[2J\u009b\u202e"
	run(t, exitOK, "", "send", "q\u202e", hostile+"\nrow", "-H", "k="+hostile, "-H", "correlation-id="+hostile)
	for _, args := range [][]string{{"browse", "q\u202e"}, {"browse", "q\u202e", "--full"}, {"stats"}, {"trace"}, {"trace", hostile}, {"why", "q\u202e"}, {"explain", "q\u202e"}, {"usage"}} {
		for _, format := range []string{"--json=false", "--json"} {
			if out, _ := run(t, exitOK, "", append(args, format)...); strings.ContainsAny(out, "\x1b\u009b\u202e") || strings.Contains(out, "\nrow") || !strings.Contains(out, `\u202e`) {
				t.Errorf("%q %s printed %q", args, format, out)
			}
		}
	}
}

func TestExportAndImport(t *testing.T) {
	serveOperators(t, "--user", "ann:secret")
	_, refusal := run(t, exitFailed, "", "export")
	contains(t, refusal, "--user and --password")
	t.Setenv("WEIRMQ_USER", "ann:secret")
	_, warning := run(t, exitOK, `{"subscription":{"clientId":"c","name":"s","destination":"topic://t"}}`, "import")
	contains(t, warning, `no "end" line`)
	run(t, exitOK, "", words("send /topic/t é")...)
	run(t, exitOK, "", words("send q later -H AMQ_SCHEDULED_DELAY=3600000")...)
	run(t, exitOK, strings.Repeat(strings.Repeat("x", 180<<10)+"\n", 6), "send", "q") // more than one chunk
	file := filepath.Join(t.TempDir(), "backup.jsonl")
	const all = "8 messages, 2 destinations and 1 subscription"
	shows(t, []string{"export", file}, "Exported "+all)
	run(t, exitFailed, "no\n", "export", file)
	backup, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}

	serveOperators(t)
	saved, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(string(backup), "\n", "\r\n")) // it is valid UTF-8
	shows(t, []string{"import", writeFile(t, "powershell.jsonl", saved)}, "Imported "+all)
	if again, _ := run(t, exitOK, "", "export"); again != string(backup) {
		t.Errorf("the second export differs: %.2000s", strings.ReplaceAll(again, "xxxx", ""))
	}
	shows(t, words("subscriptions t"), "c s topic://t offline since")
	shows(t, words("browse --client-id c --subscription s"), " é\n")
	shows(t, words("browse --scheduled"), "queue://q 5 B AMQ_SCHEDULED_DELAY=3600000 later")
	shows(t, words("purge --scheduled -y"), "Deleted 1 message.")
	shows(t, words("delete --client-id c --subscription s -y"), "Deleted subscription")

	lines := strings.Count(string(backup), "\n")
	_, refusal = run(t, exitFailed, string(backup)+"{broken\n", words("import --from-line 2")...)
	contains(t, refusal, fmt.Sprintf("line %d: ", lines+1))
}

func TestABrokenExportLeavesNoFile(t *testing.T) {
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"destination":"queue://q"}`+"\n"+`{"error":"an object is damaged"}`+"\n")
	}))
	defer broken.Close()
	folder := t.TempDir()
	_, refusal := run(t, exitFailed, "", "export", filepath.Join(folder, "backup.jsonl"), "--url", broken.URL)
	contains(t, refusal, "broke off after 1 line: an object is damaged")
	if left, err := os.ReadDir(folder); err != nil || len(left) > 0 {
		t.Errorf("%v, %v", left, err)
	}
}
