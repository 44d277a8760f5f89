package browser

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

var cases = flag.String("cases", ".", "run only the cases whose name matches this")

func TestWebSocketClients(t *testing.T) {
	t.Parallel()
	requireChromium(t)
	for _, script := range scripts(t, "*.test.js") {
		t.Run(script, func(t *testing.T) { runScript(t, script, "BROKER="+startBroker(t).HTTPAddr()) })
	}
}

func requireChromium(t *testing.T) {
	t.Helper()
	rig.Require(t, rig.Find("chromium", "apt-get install chromium"))
	rig.Require(t, rig.Find("node", "get Node.js 20 or later"))
	_, err := os.Stat("node_modules/playwright-core")
	rig.Require(t, rig.Missing(err, "playwright-core", "npm ci --prefix tools/browser"))
}

func scripts(t *testing.T, pattern string) []string {
	t.Helper()
	found, err := filepath.Glob(pattern)
	if err != nil || len(found) == 0 {
		t.Fatalf("found no scripts: %v", err)
	}
	return found
}

func runScript(t *testing.T, script string, env ...string) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	node := exec.CommandContext(ctx, "node", "--test-reporter=spec", "--test-name-pattern="+*cases, script)
	node.Env = slices.Concat(os.Environ(), env, []string{"CHROMIUM=" + chromium})
	output := t.Output()
	node.Stdout, node.Stderr, node.WaitDelay = output, output, 5*time.Second
	if err := node.Run(); err != nil {
		t.Fatal(err)
	}
}

func startBroker(t *testing.T) *broker.Broker {
	t.Helper()
	b, err := broker.Start(t.Context(), broker.Options{
		StoreURL: "mem://", FreePorts: true,
		Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}
