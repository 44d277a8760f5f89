package interop

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/tools/internal/rig"
)

var (
	onActiveMQ = flag.Bool("activemq", false, "run against ActiveMQ instead of WeirMQ")
	only       = flag.String("cases", "", "run only the Java cases whose name contains this")
)

// classPath picks Spring out of the package's optional jars, some of which are links to nothing.
func classPath(more ...string) string {
	for _, part := range []string{"aop", "beans", "context", "core", "expression", "jms", "transaction"} {
		more = append(more, filepath.Join(filepath.Dir(rig.JMSClassPath), "optional", "spring3-"+part+".jar"))
	}
	return strings.Join(append(more, rig.JMSClassPath), ":")
}

// Clients without a name may do anything, and guest may only use open.>.
const policy = `
<destinationPolicy><policyMap><policyEntries>
  <policyEntry queue="narrow.>" memoryLimit="128kb">
    <pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy>
  </policyEntry>
  <policyEntry queue="watched.>" advisoryForConsumed="true" includeBodyForAdvisory="true"/>
  <policyEntry queue="rationed.>" queuePrefetch="2"/>
</policyEntries></policyMap></destinationPolicy>
<plugins>
  <simpleAuthenticationPlugin anonymousAccessAllowed="true">
    <users><authenticationUser username="guest" password="open sesame" groups="guests"/></users>
  </simpleAuthenticationPlugin>
  <authorizationPlugin><map><authorizationMap><authorizationEntries>
    <authorizationEntry queue=">" read="anonymous" write="anonymous" admin="anonymous"/>
    <authorizationEntry topic=">" read="anonymous" write="anonymous" admin="anonymous"/>
    <authorizationEntry queue="open.>" read="guests" write="guests" admin="guests"/>
    <authorizationEntry topic="ActiveMQ.Advisory.>" read="guests" write="guests" admin="guests"/>
  </authorizationEntries></authorizationMap></map></authorizationPlugin>
</plugins>`

func TestStockClient(t *testing.T) {
	rig.Require(t, errors.Join(rig.FindActiveMQ(), rig.FindJDK()))
	classes := t.TempDir()
	compiled := make(chan error, 1)
	go func() { compiled <- compile(t.Context(), classes) }()
	broker := startBroker(t)
	if err := <-compiled; err != nil {
		t.Fatal(err)
	}

	t.Run("SpringExample", func(t *testing.T) {
		output, err := java(t, classes, "Orders", "tcp://"+broker.OpenWire).Output()
		if want := codeBlock(manual(t), "text"); err != nil || string(output) != want {
			t.Errorf("the example printed %q and ended with %v, want %q", output, err, want)
		}
	})
	t.Run("SpringSendAndReceiveWaitsOnce", func(t *testing.T) { testRequestReply(t, broker, classes) })
	t.Run("AnswersAMQPAndMQTT", func(t *testing.T) { testResponder(t, broker, classes) })
	t.Run("TLS", func(t *testing.T) { testTLS(t, classes) })
	runCases(t, broker, java(t, classes, "Main", broker.OpenWire, broker.STOMP, *only, broker.HTTP))
}

func testRequestReply(t *testing.T, broker *rig.Broker, classes string) {
	if *onActiveMQ {
		t.Skip("it counts WeirMQ's commits")
	}
	// Only the segments that somebody has waited for are timed.
	const awaited, requests, forTheQueue = "weirmq_commit_duration_seconds_count", 20, 2
	before, beforeErr := broker.Metric(t.Context(), awaited)
	runErr := java(t, classes, "RequestReply", "tcp://"+broker.OpenWire, strconv.Itoa(requests)).Run()
	after, afterErr := broker.Metric(t.Context(), awaited)
	if err := errors.Join(beforeErr, runErr, afterErr); err != nil || after-before < requests || after-before > requests+forTheQueue {
		t.Errorf("%d requests waited for %v commits, and ended with %v", requests, after-before, err)
	}
}

const manualPath = "../../docs/jms.md"

func manual(t *testing.T) []byte {
	page, err := os.ReadFile(manualPath)
	if err != nil {
		t.Fatal(err)
	}
	return page
}

// codeBlock returns the first fenced block in that language.
func codeBlock(page []byte, language string) string {
	_, rest, _ := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), "```"+language+"\n")
	block, _, _ := strings.Cut(rest, "```")
	return block
}

func compile(ctx context.Context, classes string) error {
	example := filepath.Join(classes, "Orders.java")
	page, readErr := os.ReadFile(manualPath)
	sources, globErr := filepath.Glob("java/*.java")
	if err := errors.Join(readErr, globErr, os.WriteFile(example, []byte(codeBlock(page, "java")), 0o600)); err != nil {
		return err
	}
	args := []string{"-J-XX:TieredStopAtLevel=1", "-Xlint:all", "-Werror", "-proc:none", "-encoding", "UTF-8", "-cp", classPath(), "-d", classes, example}
	if output, err := exec.CommandContext(ctx, "javac", append(args, sources...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("javac: %w\n%s", err, output)
	}
	return nil
}

func startBroker(t *testing.T) *rig.Broker {
	broker, err := newBroker(t.Context(), t.TempDir())
	if err == nil {
		err = broker.Start(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		broker.Kill()
		if t.Failed() {
			t.Log(broker.Explain(errors.New("the broker under test")))
		}
	})
	return broker
}

func newBroker(ctx context.Context, dir string) (*rig.Broker, error) {
	if *onActiveMQ {
		return rig.NewActiveMQ(dir, policy)
	}
	binary, err := rig.BuildWeirMQ(ctx, dir)
	if err != nil {
		return nil, err
	}
	return rig.NewWeirMQ(binary, dir, rig.Options{Store: rig.Store{URL: "file://" + filepath.Join(dir, "data")}, Policy: policy})
}

func java(t *testing.T, classes string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	cmd := exec.CommandContext(ctx, "java", append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m", "-cp", classPath(classes),
		"-Dactivemq.idgenerator.hostname=localhost", "-Dactivemq.idgenerator.localport=1", // or the client looks up the host
	}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	t.Cleanup(func() {
		if cancel(); t.Failed() {
			t.Logf("%s wrote:\n%s", args[0], &stderr)
		}
	})
	return cmd
}

// runCases turns each result that Main prints into a subtest, and crashes the broker when it asks.
func runCases(t *testing.T, broker *rig.Broker, main *exec.Cmd) {
	stdin, inErr := main.StdinPipe()
	stdout, outErr := main.StdoutPipe()
	if err := errors.Join(inErr, outErr, main.Start()); err != nil {
		t.Fatal(err)
	}
	results := 0
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		name, failure, isResult := strings.Cut(lines.Text(), "\t")
		switch {
		case isResult:
			results++
			t.Run(name, func(t *testing.T) {
				if failure != "" {
					t.Error(failure)
				}
			})
		case name == "crash":
			broker.Kill()
			if err := broker.Start(t.Context()); err != nil {
				t.Error(err)
			}
			fmt.Fprintln(stdin, "restarted")
		}
	}
	if err := main.Wait(); err != nil || results == 0 {
		t.Errorf("the cases ended with %v after %d results", err, results)
	}
}
