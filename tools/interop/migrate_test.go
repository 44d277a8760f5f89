package interop

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/internal/stompclient"
	"github.com/weirmq/weirmq/tools/internal/port"
	"github.com/weirmq/weirmq/tools/internal/relay"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

// A migration must not follow this route.
const detour = `<destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>
  <compositeQueue name="bodies"><forwardTo><queue physicalName="astray"/></forwardTo></compositeQueue>
  <virtualTopic name="VirtualTopic.>"/>
</virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>`

// pair is an ActiveMQ and a WeirMQ.
type pair struct {
	binary, classes string
	old, weirMQ     *rig.Broker
}

func required[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		rig.Require(t, err)
		return value
	}
}

func keep(t *testing.T, b *rig.Broker) {
	t.Helper()
	rig.Require(t, b.Start(t.Context()))
	t.Cleanup(func() {
		if b.Kill(); t.Failed() {
			t.Log(b.Explain(errors.New("a broker of the test")))
		}
	})
}

func TestMigration(t *testing.T) {
	rig.Require(t, errors.Join(rig.FindActiveMQ(), rig.FindJDK()))
	dir := t.TempDir()
	p := &pair{classes: t.TempDir(), old: required[*rig.Broker](t)(rig.NewActiveMQ(t.TempDir(), policy))}
	compiled := make(chan error, 1)
	go func() { compiled <- compile(t.Context(), p.classes) }()
	keep(t, p.old)
	p.binary = required[string](t)(rig.BuildWeirMQ(t.Context(), dir))
	p.weirMQ = required[*rig.Broker](t)(rig.NewWeirMQ(p.binary, dir, rig.Options{Store: rig.Store{URL: "file://" + filepath.Join(dir, "data")}, Policy: policy + detour}))
	keep(t, p.weirMQ)
	rig.Require(t, <-compiled)

	t.Run("Everything", p.movesEverything)
	t.Run("Schedule", p.movesTheSchedule)
	t.Run("Mistakes", p.refusesMistakes)
	t.Run("Kills", func(t *testing.T) { p.keepsJobsApart(t, p.survivesKills) })
	t.Run("Bridges", p.bridges)
}

func (p *pair) command(t *testing.T, old, weirMQ string, flags ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), p.binary, append([]string{"migrate", "tcp://" + old, "--broker", weirMQ}, flags...)...)
}

// migrate checks the exit code, and returns all output.
func (p *pair) migrate(t *testing.T, code int, flags ...string) string {
	t.Helper()
	cmd := p.command(t, p.old.OpenWire, p.weirMQ.OpenWire, flags...)
	output, _ := cmd.CombinedOutput()
	if t.Logf("migrate %v\n%s", flags, output); cmd.ProcessState.ExitCode() != code {
		t.Fatalf("exit code %d, want %d", cmd.ProcessState.ExitCode(), code)
	}
	return string(output)
}

// summary returns "found moved left target" and any reason to stay, by the items' names.
func (p *pair) summary(t *testing.T, code int, flags ...string) map[string]string {
	t.Helper()
	output := p.migrate(t, code, append(flags, "--json", "--yes")...)
	var answer struct{ Items []broker.MigrationItem }
	rig.Require(t, json.NewDecoder(strings.NewReader(output[strings.Index(output, "{"):])).Decode(&answer))
	lines := map[string]string{}
	for _, it := range answer.Items {
		name := it.Name
		if it.Kind == "queue" {
			name = strings.TrimPrefix(it.Destination, "queue://")
		} else if it.Kind == "transaction" || name == "" {
			name = it.Kind
		}
		lines[name] = strings.TrimSpace(fmt.Sprintln(it.Found, it.Moved, it.Left, it.Target, it.Stays))
	}
	return lines
}

func expect(t *testing.T, got, starts map[string]string) {
	t.Helper()
	for name, start := range starts {
		prefix, open := strings.CutSuffix(start, "…")
		if line := got[name]; line != start && (!open || !strings.HasPrefix(line, prefix)) {
			t.Errorf("%s: got %q, want %q", name, line, start)
		}
	}
}

func stomp(t *testing.T, b *rig.Broker, headers ...string) *stompclient.Conn {
	t.Helper()
	c := required[*stompclient.Conn](t)(stompclient.Dial(t.Context(), b.STOMP, headers...))
	t.Cleanup(func() { c.Close() })
	rig.Require(t, c.SetDeadline(time.Now().Add(3*time.Minute)))
	return c
}

func (p *pair) migrant(t *testing.T, b *rig.Broker, args ...string) string {
	t.Helper()
	return string(required[[]byte](t)(java(t, p.classes, append([]string{"Migrant", b.OpenWire}, args...)...).Output()))
}

func (p *pair) movesEverything(t *testing.T) {
	sent := p.migrant(t, p.old, "fill")
	busy := stomp(t, p.old, "client-id:busy")
	rig.Require(t, busy.Call(nil, "SUBSCRIBE", "id:1", "destination:/topic/other", "activemq.subscriptionName:live"))
	rig.Require(t, busy.Call(nil, "SUBSCRIBE", "id:2", "destination:/queue/picky", "selector:false"))
	rig.Require(t, busy.Call(nil, "SEND", "destination:/queue/picky", "persistent:true"))
	staying := map[string]string{"live": "? 0 ? ? it is in use…", "picky": "1 0 1 ? it is in use…", "transaction": "? 0 ? ? it is a prepared XA branch…"}

	plan := p.summary(t, 1, "--dry-run")
	expect(t, plan, staying)
	expect(t, plan, map[string]string{"bodies": "7 0 7 ?", "ActiveMQ.DLQ": "1 0 1 ?", "all": "6 0 6 ?", "red": "2 0 2 ?"})
	if output := p.migrate(t, 1); !strings.Contains(output, `Type "yes"`) || !strings.Contains(output, "nothing was moved") {
		t.Error("it did not ask, or went on without an answer")
	}
	outcome := p.summary(t, 1)
	expect(t, outcome, staying)
	expect(t, outcome, map[string]string{"bodies": "7 7 0 7", "ActiveMQ.DLQ": "1 1 0 1", "Consumer.idle.VirtualTopic.events": "0 0 0 0",
		"all": "6 6 0 6", "red": "2 2 0 2", "far": "4 4 0 4"})
	if again := p.summary(t, 1); again["bodies"] != "0 0 0 7" || again["all"] != "" {
		t.Errorf("a second run found %v", again)
	}

	// ActiveMQ has seen these ids, and WeirMQ then has too. Neither may take them for repeats.
	expect(t, p.summary(t, 1, "--back"), map[string]string{"bodies": "7 7 0 7", "ActiveMQ.DLQ": "1 1 0 1", "red": "2 0 2 ? ActiveMQ has no way…"})
	expect(t, p.summary(t, 1, "--destination", "bodies,*.DLQ"), map[string]string{"bodies": "7 7 0 7", "ActiveMQ.DLQ": "1 1 0 1", "picky": ""})

	if got := p.migrant(t, p.weirMQ, "bodies=7", "all=6", "far=4", "red=2", "ActiveMQ.DLQ=1"); got != sent {
		t.Errorf("got\n%s\nwant\n%s", got, sent)
	}
}

type scheduled struct {
	ID, Destination string
	Due             time.Time
	Repeats         int
}

func (p *pair) schedule(t *testing.T) map[string]scheduled {
	t.Helper()
	response := required[*http.Response](t)(http.Get("http://" + p.weirMQ.HTTP + "/api/v1/schedule")) //nolint:bodyclose // it is, below
	defer response.Body.Close()
	var page struct{ Items []scheduled }
	rig.Require(t, json.NewDecoder(response.Body).Decode(&page))
	jobs := map[string]scheduled{}
	for _, j := range page.Items {
		jobs[strings.TrimPrefix(j.Destination, "queue://later.")] = j
	}
	return jobs
}

func (p *pair) movesTheSchedule(t *testing.T) {
	c, began := stomp(t, p.old), time.Now()
	for name, headers := range map[string][]string{
		"plain":   {"AMQ_SCHEDULED_DELAY:3600000"},
		"skewed":  {"AMQ_SCHEDULED_DELAY:7200000", "timestamp:1000000000000"},
		"repeats": {"AMQ_SCHEDULED_DELAY:1", "AMQ_SCHEDULED_PERIOD:1800000", "AMQ_SCHEDULED_REPEAT:5"},
		"cron":    {"AMQ_SCHEDULED_CRON:0 0 1 1 *"},
		"stale":   {"AMQ_SCHEDULED_DELAY:3600000", "expires:1"},
	} {
		rig.Require(t, c.Call(nil, "SEND", append(headers, "destination:/queue/later."+name, "persistent:true")...))
	}
	c.Write("SUBSCRIBE", "id:1", "destination:/queue/later.repeats", "ack:client")
	first := required[*stompclient.Frame](t)(c.Read())
	c.Ack(first.Header("ack"))
	rig.Require(t, c.Call(nil, "DISCONNECT"))
	ended := time.Now()

	check := func(jobs map[string]scheduled, slack time.Duration) {
		t.Helper()
		for name, delay := range map[string]time.Duration{"plain": time.Hour, "skewed": 2 * time.Hour, "repeats": time.Hour / 2} {
			if due := jobs[name].Due; due.Before(began.Add(delay-slack)) || due.After(ended.Add(delay+slack)) {
				t.Errorf("%s is due after %v, want %v", name, due.Sub(began), delay)
			}
		}
		if cron := jobs["cron"].Due.Add(time.Minute).Local(); len(jobs) != 4 || jobs["repeats"].Repeats != 4 || cron.YearDay() != 1 {
			t.Errorf("got %+v", jobs)
		}
	}
	expect(t, p.summary(t, 1, "--destination", "later.>"), map[string]string{"schedule": "4 4 0 4", "past their time to live": "1 0 1 ? ActiveMQ does not show…"})
	moved := p.schedule(t)
	check(moved, time.Second)

	expect(t, p.summary(t, 0, "--destination", "later.>", "--back"), map[string]string{"schedule": "4 4 0 4"})
	expect(t, p.summary(t, 1, "--destination", "later.>"), map[string]string{"schedule": "4 4 0 4"})
	again := p.schedule(t)
	check(again, 10*time.Second) // a delay starts when ActiveMQ gets to the message
	if !maps.EqualFunc(moved, again, func(a, b scheduled) bool { return a.ID == b.ID }) {
		t.Errorf("the ids of %+v are now %+v", moved, again)
	}
}

// keepsJobsApart has jobs share their ids, as ActiveMQ numbers them: with plain messages of their producer and, after a restart, with each other.
func (p *pair) keepsJobsApart(t *testing.T, restart func(*testing.T)) {
	const count = 60 // more than ActiveMQ has numbered so far
	send := func(c *stompclient.Conn, queue string, count int, headers ...string) {
		for range count {
			rig.Require(t, c.Call(nil, "SEND", append(headers, "destination:/queue/"+queue, "persistent:true")...))
		}
	}
	const delay = "AMQ_SCHEDULED_DELAY:3600000"
	c := stomp(t, p.old)
	send(c, "mixed", 1, delay)
	send(c, "mixed", count)
	expect(t, p.summary(t, 1, "--destination=mixed"), map[string]string{"mixed": "60 60 0 60", "schedule": "1 1 0 5"})

	c = stomp(t, p.weirMQ)
	send(c, "twin.a", 1, delay)
	send(c, "twin.b", count, delay)
	p.migrate(t, 0, "--destination=twin.a", "--back", "--yes")
	restart(t)
	p.migrate(t, 0, "--destination=twin.b", "--back", "--yes")
	expect(t, p.summary(t, 1, "--destination=twin.b"), map[string]string{"schedule": "60 59 1 64 some jobs share an id…"})
	expect(t, p.summary(t, 1, "--destination=twin.>"), map[string]string{"schedule": "2 2 0 66"})
}

func (p *pair) refusesMistakes(t *testing.T) {
	rig.Require(t, stomp(t, p.old).Call(nil, "SEND", "destination:/queue/open.a", "persistent:true"))
	var nobody string
	rig.Require(t, port.Reserve(&nobody))
	old, own := p.old.OpenWire, p.weirMQ.OpenWire
	for _, tc := range []struct{ old, weirMQ, flag, want string }{
		{nobody, own, "", "ActiveMQ at tcp://" + nobody + ": nothing listens there"},
		{old, nobody, "", "WeirMQ at tcp://" + nobody + ": nothing listens there"},
		{old, p.weirMQ.HTTP, "", "does not speak OpenWire"},
		{own, old, "", "that is a WeirMQ"},
		{old, own, "--old-user=guest:wrong", "password is invalid"},
		{old, own, "--user=guest:wrong", "password is invalid"},
		{old, own, "--old-user=guest:open sesame", "not authorized to read"},
		{old, own, "--user=guest:open sesame", `user "guest" lacks the admin right`},
	} {
		output, err := p.command(t, tc.old, tc.weirMQ, slices.DeleteFunc([]string{"--yes", tc.flag}, func(s string) bool { return s == "" })...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), tc.want) || !strings.Contains(string(output), "nothing was moved") {
			t.Errorf("got %v and %q, want %q", err, output, tc.want)
		}
	}
	expect(t, p.summary(t, 1, "--destination", "open.>"), map[string]string{"open.a": "1 1 0 1"})
}

func fill(t *testing.T, b *rig.Broker, destination string, count int) {
	t.Helper()
	c := stomp(t, b)
	c.Write("BEGIN", "transaction:all")
	for i := range count {
		c.SendText(fmt.Appendf(nil, "%-1000d", i), 0, "destination:"+destination, "persistent:true", "transaction:all")
	}
	rig.Require(t, c.Call(nil, "COMMIT", "transaction:all"))
}

// drain expects what fill has sent, once each and in order. A last message of its own shows that nothing else is there.
func drain(t *testing.T, c *stompclient.Conn, destination string, count int, headers ...string) {
	t.Helper()
	c.SendText([]byte("end"), 0, "destination:"+destination, "persistent:true")
	c.Write("SUBSCRIBE", append(headers, "id:1", "destination:"+destination)...)
	for i := range count + 1 {
		want := fmt.Sprint(i)
		if i == count {
			want = "end"
		}
		if got := bytes.TrimSpace(required[*stompclient.Frame](t)(c.Read()).Body); string(got) != want {
			t.Fatalf("%s: got message %s, want %s", destination, got, want)
		}
	}
	rig.Require(t, c.Call(nil, "DISCONNECT"))
}

// interrupt starts a migration, and kills a broker, or else the command, once so many bytes have gone to or from WeirMQ.
func (p *pair) interrupt(t *testing.T, victim *rig.Broker, after int64, flags ...string) {
	t.Helper()
	between := required[*relay.Relay](t)(relay.Start(p.weirMQ.OpenWire))
	defer between.Refuse()
	stalled := between.StallAfter(after)
	var output bytes.Buffer
	cmd, ended := p.command(t, p.old.OpenWire, between.Addr(), append(flags, "--yes")...), make(chan error, 1)
	cmd.Stdout, cmd.Stderr = &output, &output
	rig.Require(t, cmd.Start())
	go func() { ended <- cmd.Wait() }()
	select {
	case <-stalled:
	case err := <-ended:
		t.Fatalf("it ended too early, with %v:\n%s", err, &output)
	}
	if victim == nil {
		rig.Require(t, cmd.Process.Kill())
	} else {
		victim.Kill()
	}
	rig.Require(t, between.Mend())
	if <-ended; victim != nil {
		if !strings.Contains(output.String(), "the same command goes on from here") {
			t.Errorf("the kill went unnoticed:\n%s", &output)
		}
		rig.Require(t, victim.Start(t.Context()))
	}
}

func (p *pair) survivesKills(t *testing.T) {
	const count, countBack = 6000, 3200
	subscriber := stomp(t, p.old, "client-id:keen")
	rig.Require(t, subscriber.Call(nil, "SUBSCRIBE", "id:1", "destination:/topic/bulk", "activemq.subscriptionName:deep"))
	rig.Require(t, subscriber.Call(nil, "DISCONNECT"))
	fill(t, p.old, "/queue/bulk", count)
	fill(t, p.old, "/topic/bulk", count)

	only := "--destination=bulk,topic://bulk"
	for i, victim := range []*rig.Broker{nil, p.weirMQ, p.old} {
		p.interrupt(t, victim, int64(5+i)<<19, only)
	}
	outcome := p.summary(t, 1, only) // the prepared branch is still there
	for _, name := range []string{"bulk", "deep"} {
		if !strings.HasSuffix(outcome[name], fmt.Sprint(" 0 ", count)) {
			t.Errorf("%s: %s", name, outcome[name])
		}
	}
	drain(t, stomp(t, p.weirMQ, "client-id:keen"), "/topic/bulk", count, "activemq.subscriptionName:deep")
	drain(t, stomp(t, p.weirMQ), "/queue/bulk", count)

	fill(t, p.weirMQ, "/queue/homeward", countBack)
	for i, victim := range []*rig.Broker{nil, nil, nil, p.weirMQ, p.old} {
		p.interrupt(t, victim, int64(600+i*77)<<10, "--destination=homeward", "--back")
	}
	p.migrate(t, 0, "--destination=homeward", "--back", "--yes")
	drain(t, stomp(t, p.old), "/queue/homeward", countBack)
}
