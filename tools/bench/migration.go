package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weirmq/tools/bench/internal/load"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

//go:embed JmsDrain.java
var jmsDrainSource []byte

// migratedPerSecond of --duration makes 100,000 messages of its default.
const migratedPerSecond = 10_000

func migrationScenario(distant weirMQ) scenario {
	return scenario{name: "migration", about: "A backlog of 10,000 messages for each second of the duration leaves ActiveMQ: by weirmq migrate" + slowStore +
		", and to one stock JMS consumer that commits batches of 1,000",
		goal: "0.8× the consumer", headline: deliveryRate, cold: true,
		sides: []side{{"migrate", distant, migrate}, {"one consumer", activeMQ{}, consumeBacklog}}}
}

func fillActiveMQ(ctx context.Context, b *rig.Broker, d time.Duration) (*load.Load, load.Spec, error) {
	spec := persistent(func(s *load.Spec) { s.Consumers, s.Count = 1, max(1, int(d.Seconds()*migratedPerSecond)) })
	l, err := load.New(spec)
	if err == nil {
		_, err = l.Fill(ctx, b.STOMP)
	}
	return l, spec, err
}

// migrate times the whole command, with its plan, and then audits what has arrived.
func migrate(ctx context.Context, t *target, d time.Duration) ([]figure, error) {
	old, err := t.lab.start(ctx, activeMQ{})
	if err != nil {
		return nil, err
	}
	defer old.close()
	l, spec, err := fillActiveMQ(ctx, old.front(), d)
	if err != nil {
		return nil, old.explain(err)
	}
	command := exec.CommandContext(ctx, t.lab.binary, "migrate", "tcp://"+old.front().OpenWire, "--broker", t.front().OpenWire, "--yes")
	began := time.Now()
	if output, err := command.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("weirmq migrate: %w\n%s", err, output)
	}
	took := time.Since(began)
	_, err = l.Drain(ctx, t.front().STOMP)
	return []figure{{deliveryRate, float64(spec.Count) / took.Seconds()}, {"messages", float64(spec.Count)}}, err
}

// consumeBacklog leaves the start of the client's JVM out of the time.
func consumeBacklog(ctx context.Context, t *target, d time.Duration) ([]figure, error) {
	if err := rig.FindJDK(); err != nil {
		return nil, err
	}
	source := filepath.Join(t.dir, "JmsDrain.java")
	if err := os.WriteFile(source, jmsDrainSource, 0o644); err != nil {
		return nil, err
	}
	_, spec, err := fillActiveMQ(ctx, t.front(), d)
	if err != nil {
		return nil, err
	}
	java := exec.CommandContext(ctx, "java", "-Xmx1g", "-XX:+UseSerialGC", "-cp", rig.JMSClassPath, source, "tcp://"+t.front().OpenWire, spec.Name, strconv.Itoa(spec.Count))
	var stderr strings.Builder
	java.Stderr = &stderr
	output, err := java.Output()
	if err != nil {
		return nil, fmt.Errorf("the JMS client: %w\n%s", err, &stderr)
	}
	seconds, err := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
	return []figure{{deliveryRate, float64(spec.Count) / seconds}, {"messages", float64(spec.Count)}}, err
}
