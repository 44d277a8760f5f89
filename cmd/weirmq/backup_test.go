package main

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker"
)

func backUp(t *testing.T, args ...string) (report broker.BackupReport) {
	t.Helper()
	out, _ := run(t, exitOK, "", append([]string{"backup", "--json"}, args...)...)
	if err := json.Unmarshal([]byte(out), &report); err != nil {
		t.Fatal(err)
	}
	return report
}

func TestTheBucketIsLost(t *testing.T) {
	all, store := serveOnOneStore(t, "--history", "1d")
	folder := t.TempDir()
	vault := "file://" + folder
	run(t, exitOK, strings.Repeat("order\n", 2000), "send", "orders")
	run(t, exitOK, "", words("send reminders later -H AMQ_SCHEDULED_DELAY=3600000")...)
	t.Setenv("WEIRMQ_STORE", "mem://") // WEIRMQ_URL beats it
	shows(t, []string{"backup", vault}, "Backed up 2001 messages from the broker at "+all[2].url, "weirmq serve --store "+vault)
	all[2].log.await(t, `INFO msg=audit action=backup remote=127.0.0.1`)
	contains(t, all[2].get(t, "/api/v1/store/object?key=peer-key", "ann:a"), "no part of a backup")
	contains(t, all[2].get(t, "/api/v1/store/object?key=shards/../peer-key", "ann:a"), "not a valid key")

	all[0].stop() // which writes the history's first file
	run(t, exitOK, "", words("send invoices last")...)
	again := backUp(t, vault)
	files, _ := filepath.Glob(filepath.Join(folder, "history", "events", "*", "*.parquet")) // midnight or a minute's end makes another
	if again.Messages != 2002 || len(files) == 0 || again.HistoryFiles != len(files) {
		t.Errorf("%+v, with the files %q", again, files)
	}
	all[1].stop()
	all[2].stop()
	backUp(t, vault, "--store", store) // although WEIRMQ_URL is set
	_, both := run(t, exitFailed, "", "backup", vault, "--store", store, "--url", all[2].url)
	contains(t, both, "give one of them")
	if idle := backUp(t, vault, "--store", store); idle.CopiedBytes != 0 || idle.Bytes == 0 {
		t.Errorf("with nothing new: %+v", idle)
	}
	shows(t, []string{"inspect", "--store", vault}, "queue://orders 2000")

	drill := "file://" + t.TempDir()
	backUp(t, drill, "--store", vault)
	serveOperators(t, "--store", drill, "--history", "1d")
	shows(t, words("receive invoices -n 1"), "last\n")
	shows(t, words("stats"), "queue://orders 2000")
	shows(t, words("browse --scheduled"), "later")
	shows(t, words("history reminders"), "accepted")
	for target, want := range map[string]string{drill: "a broker has run on it", vault: "another store", "mem://": "a store that lasts", folder: "no scheme"} {
		_, refusal := run(t, exitFailed, "", "backup", target)
		contains(t, refusal, want)
	}
}

func TestOneQueueIsRestoredAndTheOthersAreNotDoubled(t *testing.T) {
	all, _ := serveOnOneStore(t)
	run(t, exitOK, `{"subscription":{"clientId":"c","name":"s","destination":"topic://news.>"}}`, "import")
	run(t, exitOK, "a\nb\nc\n", "send", "orders")
	run(t, exitOK, strings.Repeat(strings.Repeat("x", 300<<10)+"\n", 8), "send", "invoices") // several requests
	run(t, exitOK, "", words("send /topic/news.eu n")...)
	run(t, exitOK, "", words("send orders later -H AMQ_SCHEDULED_DELAY=3600000")...)
	file := filepath.Join(t.TempDir(), "all.jsonl")
	shows(t, []string{"export", file}, "Exported 13 messages")

	run(t, exitOK, "", words("purge orders -y")...)
	run(t, exitOK, "", words("receive invoices -n 1")...)
	shows(t, []string{"import", file, "--destination", "orders"}, "Imported 3 messages, 1 destination and 0 subscriptions.", "Skipped 1 message ")
	shows(t, words("stats"), "queue://orders 3 ", "queue://invoices 7 ")
	shows(t, []string{"import", file, "--url", all[1].url}, "Imported 1 message,", "Skipped 12 messages")
	shows(t, []string{"import", file}, "Imported 0 messages", "Skipped 13 messages")
	shows(t, []string{"import", file, "--destination", "topic://news.eu", "--duplicates"}, "Imported 1 message,")
	shows(t, []string{"export", file, "-y"}, "Exported 14 messages")

	// Each message that is there stands for one line, so copies come back as many as they were.
	run(t, exitOK, "", words("purge --client-id c --subscription s -y")...)
	shows(t, []string{"import", file}, "Imported 2 messages", "Skipped 12 messages")
}

func TestAnExportHasTheRetainedMessages(t *testing.T) {
	s := serve(t, "--mqtt", "127.0.0.1:0")
	t.Setenv("WEIRMQ_URL", s.log.await(t, `http\W+address\W+([\d.:]+)`))
	for _, body := range []string{"old", "price"} {
		run(t, exitOK, "", words("send /topic/prices -H ActiveMQ.Retain=true "+body)...)
	}
	device, err := net.Dial("tcp", s.log.await(t, `mqtt\W+address\W+([\d.:]+)`))
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	fmt.Fprint(device, "\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01d", "\x33\x0e\x00\x06room/1\x00\x01warm") // CONNECT, and a retained PUBLISH
	heard := newOutput()
	go func() { _, _ = device.(*net.TCPConn).WriteTo(heard) }()
	heard.await(t, "\x40\x02\x00\x01")

	exported, _ := run(t, exitOK, "", "export")
	if part, _ := run(t, exitOK, "", words("export --destination topic://room.*")...); strings.Count(exported, `"retained":true`) != 2 || strings.Count(part, `"retained":true`) != 1 {
		t.Fatalf("all:\n%s\nthe rooms:\n%s", exported, part)
	}
	store := "--store=file://" + t.TempDir()
	restored := serve(t, store)
	run(t, exitOK, exported, "import", "--url", restored.log.await(t, `http\W+address\W+([\d.:]+)`))
	restored.stop()
	serveOperators(t, store)
	again, _ := run(t, exitOK, "", "export")
	for line := range strings.Lines(exported) {
		contains(t, again, line)
	}
	run(t, exitOK, "", words("send /topic/prices -H ActiveMQ.Retain=true newer")...)
	out, _ := run(t, exitOK, exported, "import")
	contains(t, out, "Skipped 2 messages")
	for topic, want := range map[string]string{"prices": "newer", "room.1": "warm"} {
		c, err := net.Dial("tcp", os.Getenv("WEIRMQ_SERVER"))
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		heard := newOutput()
		go func() { _, _ = c.(*net.TCPConn).WriteTo(heard) }()
		fmt.Fprintf(c, "CONNECT\n\n\x00SUBSCRIBE\nid:1\nactivemq.retroactive:true\ndestination:/topic/%s\n\n\x00", topic)
		heard.await(t, "\n\n"+want+"\x00")
	}
}

func TestSendReadsWhatReceiveWrites(t *testing.T) {
	serve(t)
	run(t, exitOK, "", "send", "a", "two\nlines", "-H", "priority=7", "-H", "note=x:y\nz", "-H", "reply-to=/queue/back", "-H", "correlation-id=c")
	run(t, exitOK, "\xff\x00", "send", "a", "--non-persistent")
	run(t, exitOK, `{"destination":"a","body":"plain bytes","bytes":true}`+"\n"+`{"destination":"a","body":""}`, "send", "--json")
	withoutIDs := func(text string) (lines []messageLine) {
		for line := range strings.Lines(text) {
			var m messageLine
			if err := json.Unmarshal([]byte(line), &m); err != nil {
				t.Fatal(err)
			}
			m.ID, m.Destination = "", ""
			lines = append(lines, m)
		}
		return lines
	}
	first, _ := run(t, exitOK, "", words("receive a -n 4 --json")...)
	contains(t, first, `"body":"plain bytes","bytes":true`, `"bodyBase64":"/wA="`)
	for queue, args := range map[string]string{"a": "send --json", "b": "send b --json"} {
		run(t, exitOK, "\uFEFF"+strings.ReplaceAll(first, "\n", " \r\n \r\n"), words(args)...)
		second, _ := run(t, exitOK, "", "receive", queue, "-n", "4", "--json")
		want, _ := json.Marshal(withoutIDs(first))
		if got, _ := json.Marshal(withoutIDs(second)); string(got) != string(want) {
			t.Errorf("%s:\n%s\nbecame\n%s", args, want, got)
		}
	}
	const good = `{"destination":"c","body":"x"}`
	for bad, want := range map[string]string{
		"hello": "receive --json", `{"body":"x"}`: "no destination", `{"destination":"c"}`: "one of body", good + good: "more after", `{"bdy":"x"}`: "bdy",
	} {
		_, refusal := run(t, exitFailed, good+"\n\n"+bad+"\n"+good, "send", "--json")
		contains(t, refusal, "line 3: ", want, "confirmed: 1 of 1")
	}
	run(t, exitUsage, "", "send")
}

func FuzzSendJSON(f *testing.F) {
	f.Add([]byte(`{"id":"i","destination":"/queue/a","headers":{"receipt":"1","a\n":"b"},"bodyBase64":"AA=="}`))
	f.Add([]byte(`{"destination":"a","headers":{"a":"\u0000"},"body":""}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		in, _ := new(sendCommand).decode(line)
		for _, header := range in.headers {
			if strings.ContainsAny(header, "\r\n\x00") || strings.HasPrefix(header, "receipt:") {
				t.Errorf("%q would break out of its frame", header)
			}
		}
	})
}
