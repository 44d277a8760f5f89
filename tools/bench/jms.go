package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/weirmq/weirmq/tools/bench/internal/load"
	"github.com/weirmq/weirmq/tools/internal/payload"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

//go:embed JmsLoad.java
var jmsSource []byte

// jmsRound is one line of JmsLoad's output.
type jmsRound struct {
	Sent                      int64
	Seconds, WaitP50, WaitP99 float64
	Audit                     load.AuditError
}

// jms runs JmsLoad.java: one round to warm the client's JVM, and one that counts.
func jms(mode string, producers, consumers int) driver {
	return func(ctx context.Context, t *target, d time.Duration) ([]figure, error) {
		dir, err := t.lab.jmsClient(ctx)
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute+10*d)
		defer cancel()
		java := exec.CommandContext(ctx, "java", "-Xmx1g", "-XX:+UseSerialGC", "-cp", dir+":"+rig.JMSClassPath, "JmsLoad",
			"tcp://"+t.front().OpenWire, mode, strconv.Itoa(producers), strconv.Itoa(consumers), filepath.Join(dir, "bodies.jsonl"))
		var stderr bytes.Buffer
		java.Stderr = &stderr
		stdin, inErr := java.StdinPipe()
		stdout, outErr := java.StdoutPipe()
		if err := errors.Join(inErr, outErr, java.Start()); err != nil {
			return nil, err
		}
		figures, err := jmsRounds(t, java.Process.Pid, stdin, json.NewDecoder(stdout), d)
		stdin.Close()
		if exit := java.Wait(); exit != nil {
			return nil, fmt.Errorf("the JMS client: %w\n%s", exit, &stderr)
		}
		return figures, err
	}
}

func jmsRounds(t *target, pid int, requests io.Writer, replies *json.Decoder, d time.Duration) ([]figure, error) {
	var round jmsRound
	var before reading
	for _, length := range []time.Duration{d / 2, d} {
		before = t.read(pid)
		fmt.Fprintln(requests, length.Milliseconds())
		if err := replies.Decode(&round); err != nil {
			return nil, err
		}
		if round.Audit != (load.AuditError{}) {
			return nil, round.Audit
		}
	}
	used, err := t.used(before, t.read(pid), round.Sent)
	return append([]figure{
		{deliveryRate, float64(round.Sent) / round.Seconds},
		{"send or commit p50, ms", round.WaitP50},
		{"send or commit p99, ms", round.WaitP99},
	}, used...), err
}

// jmsClient returns a folder with the compiled client and its bodies.
func (l *lab) jmsClient(ctx context.Context) (string, error) {
	dir := filepath.Join(l.dir, "jms")
	if _, err := os.Stat(filepath.Join(dir, "JmsLoad.class")); err == nil {
		return dir, nil
	}
	if err := errors.Join(rig.FindActiveMQ(), rig.FindJDK()); err != nil {
		return "", err
	}
	var bodies []byte
	for seq := range uint32(16 << 10) {
		bodies = append(load.Pool(1024).Append(bodies, payload.ID{Seq: seq}), '\n')
	}
	source := filepath.Join(dir, "JmsLoad.java")
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(source, jmsSource, 0o644),
		os.WriteFile(filepath.Join(dir, "bodies.jsonl"), bodies, 0o644)); err != nil {
		return "", err
	}
	if output, err := exec.CommandContext(ctx, "javac", "-Xlint:all", "-Werror", "-cp", rig.JMSClassPath, source).CombinedOutput(); err != nil {
		return "", fmt.Errorf("javac: %w\n%s", err, output)
	}
	return dir, nil
}
