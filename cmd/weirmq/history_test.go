package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestUndoingAPurge(t *testing.T) {
	serveOperators(t, "--history", "7d", "--history-bodies", "!cards")
	began := time.Now().UTC()
	for n := range 3 {
		run(t, exitOK, "", words(fmt.Sprintf("send orders order%d -H orderId=101%[1]d -H correlation-id=c%[1]d", n))...)
	}
	shows(t, words("trace c1"), "correlation id c1", "orderId=1011 order1", "accepted queue://orders anonymous", "Now waiting in queue://orders.")
	shows(t, words("purge orders -y"), "Deleted 3 messages.")
	shows(t, words("trace c1"), "purged queue://orders", "Now in no queue or subscription.")
	shows(t, []string{"history", "orders", "--selector", "orderId = '1012'", "--since", "2d"}, "orderId=1012 order2\n", " purged ")
	shows(t, words("history --event accepted --limit 2"), "order1\n", "order2\nThere may be earlier ones")
	shows(t, words("history --until 2001-01-01"), "No events.")
	if out, _ := run(t, exitOK, "", words("history --limit 0 --json")...); strings.Count(out, "\n") != 6 || !strings.Contains(strings.Split(out, "\n")[0], "order0") {
		t.Errorf("want six lines, oldest first:\n%s", out)
	}

	shows(t, words("replay orders --event purged --dry-run"), "Would replay 3 messages.")
	_, asked := run(t, exitFailed, "no\n", words("replay orders --event purged")...)
	contains(t, asked, "Send 3 messages of orders, purged, again to where they were held?", "nothing was changed")
	shows(t, words("browse orders"), "No messages.")
	out, _ := run(t, exitOK, "yes\n", words("replay orders --event purged")...)
	contains(t, out, "Replayed 3 messages.")
	shows(t, words("replay orders --event purged"), "Replayed 0 messages.", "an earlier replay sent them there: 3.")
	shows(t, words("replay orders --event purged --again -y --json"), `{"count":3,"earlier":0,`)
	if out, _ := run(t, exitOK, "", words("receive orders -n 6")...); out != strings.Repeat("order0\norder1\norder2\n", 2) {
		t.Errorf("received %q", out)
	}
	shows(t, words("trace c1"), "replayed queue://orders", ", a replay of ID:")

	run(t, exitOK, "", words("send cards 4111 -H k=v")...)
	shows(t, words("history cards"), "k=v (body not kept)")
	out, refusal := run(t, exitFailed, "", words("replay cards -y")...)
	contains(t, out+refusal, "does not have their bodies: 1 (ID:", "1 message could not be replayed")
	usage, _ := run(t, exitOK, "", "usage")
	stats, _ := run(t, exitOK, "", "stats")
	wanted := []string{"the history takes 0 B in 0 files.", "\nHistory   0 B"}
	if now := time.Now().UTC(); now.Sub(began) >= time.Minute || now.Day() != began.Day() { // either ends the first file
		wanted = []string{"the history takes ", "\nHistory   "}
	}
	contains(t, usage+stats, wanted...)

	for _, empty := range []string{"--selector", "--event", "--to"} {
		_, refusal = run(t, exitFailed, "", "replay", "orders", "-y", empty, "")
		contains(t, refusal, "is empty")
	}
	_, refusal = run(t, exitUsage, "", "replay", "orders", "-y", "--since", "")
	contains(t, refusal, "is not a time")
}

func TestWithoutAHistoryCommandsSayHowToGetOne(t *testing.T) {
	serveOperators(t)
	run(t, exitOK, "", words("send q m -H correlation-id=c")...)
	shows(t, words("trace c"), "This may be incomplete", "--history 7d")
	for _, line := range []string{"history", "replay q", "trace unknown"} {
		_, refusal := run(t, exitFailed, "", words(line)...)
		contains(t, refusal, "--history 7d")
	}
	_, refusal := run(t, exitUsage, "", words("serve --history 7")...)
	contains(t, refusal, "such as 90s, 36h or 7d")
	_, refusal = run(t, exitFailed, "", words("serve --store mem:// --history-bodies none")...)
	contains(t, refusal, "--history-bodies needs --history")
}

func TestABrokenReplaySaysHowToGoOn(t *testing.T) {
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("dryRun") {
			fmt.Fprintln(w, `{"count":9,"asOf":"2026-03-01T10:00:00Z","done":true}`)
		} else if r.URL.Query().Get("until") == "2026-03-01T10:00:00Z" {
			fmt.Fprintln(w, `{"count":4}`)
		}
	}))
	defer broken.Close()
	_, refusal := run(t, exitFailed, "", words("replay q --again -y --url "+broken.URL)...)
	contains(t, refusal, "broke off", "at least 4 of 9", "--again-as-of 2026-03-01T10:00:00Z")
}

func TestADamagedHistoryFileCostsOnlyItself(t *testing.T) {
	folder := t.TempDir()
	store := []string{"--store", "file://" + folder}
	restart := func() server {
		s := serve(t, append(store, "--history", "1w")...)
		t.Setenv("WEIRMQ_URL", s.log.await(t, `http\W+address\W+([\d.:]+)`))
		return s
	}
	for _, body := range []string{"first", "second"} {
		s := restart()
		run(t, exitOK, "", "send", "q", body)
		s.stop()
	}
	shows(t, append(words("inspect"), store...), "in 2 files, with 2 events since", "No damage.")
	files, _ := filepath.Glob(filepath.Join(folder, "history", "events", "*", "*.parquet"))
	if err := os.Truncate(files[0], 500); err != nil {
		t.Fatal(err)
	}

	s := restart()
	shows(t, words("history"), "second\n", "This may be incomplete: the events from about")
	s.stop()
	out, _ := run(t, exitFailed, "", append(words("inspect"), store...)...)
	contains(t, out, "DAMAGED history/events/", "no message in a queue is affected")
	run(t, exitFailed, "no\n", append(words("repair"), store...)...)
	run(t, exitOK, "yes\n", append(words("repair"), store...)...)
	shows(t, append(words("inspect"), store...), "in 1 file, with 1 event since", "No damage.")
	restart()
	shows(t, words("browse q"), "first\n", "second\n")
}
