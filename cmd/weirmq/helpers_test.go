package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") || strings.HasPrefix(name, "WEIRMQ_") {
			os.Unsetenv(name)
		}
	}
	m.Run()
}

// output is a stream that a test can wait on.
type output struct {
	mu      sync.Mutex
	text    bytes.Buffer
	written chan struct{}
}

func newOutput() *output { return &output{written: make(chan struct{}, 1)} }

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case o.written <- struct{}{}:
	default:
	}
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// await returns the last group of the pattern, once that has been written.
func (o *output) await(t *testing.T, pattern string) string {
	t.Helper()
	for giveUp := time.After(30 * time.Second); ; {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(o.String()); match != nil {
			return match[len(match)-1]
		}
		select {
		case <-o.written:
		case <-giveUp:
			t.Fatalf("no %s in:\n%s", pattern, o)
		}
	}
}

// run checks a command's exit code, and returns its standard output and error.
func run(t *testing.T, code int, input string, args ...string) (stdout, stderr string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	out, errs := newOutput(), newOutput()
	if got := Run(ctx, args, Stdio{strings.NewReader(input), out, errs}); got != code || ctx.Err() != nil {
		t.Fatalf("%q: exit code %d, want %d (%v)\n%s%s", args, got, code, ctx.Err(), out, errs)
	}
	return out.String(), errs.String()
}

// server is a serve command that is running.
type server struct {
	log  *output
	stop func()
}

// serve starts a broker on free ports, and points WEIRMQ_SERVER at it.
func serve(t *testing.T, flags ...string) server {
	t.Helper()
	const free = "127.0.0.1:0"
	args := append([]string{"serve", "--store=mem://", "--stomp", free, "--openwire", free, "--http", free, "--peer", free}, flags...)
	ctx, cancel := context.WithCancel(context.Background())
	log, exited := newOutput(), make(chan int)
	go func() { exited <- Run(ctx, args, Stdio{Out: log, Err: log}) }()
	s := server{log, sync.OnceFunc(func() {
		cancel()
		if code := <-exited; code != exitOK {
			t.Errorf("serve: exit code %d\n%s", code, log)
		}
	})}
	t.Cleanup(s.stop)
	log.await(t, `msg\W+ready`)
	t.Setenv("WEIRMQ_SERVER", log.await(t, `stomp\W+address\W+([\d.:]+)`))
	return s
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
