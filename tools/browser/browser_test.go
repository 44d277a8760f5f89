package browser

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

func TestInChromium(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	rig.Require(t, rig.Missing(err, "chromium", "apt-get install chromium"))
	rig.Require(t, rig.Find("node", "get Node.js 20 or later"))
	_, err = os.Stat("node_modules/playwright-core")
	rig.Require(t, rig.Missing(err, "playwright-core", "npm ci --prefix tools/browser"))

	scripts, err := filepath.Glob("*.test.js")
	if err != nil || len(scripts) == 0 {
		t.Fatalf("found no scripts: %v", err)
	}
	for _, script := range scripts {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
			defer cancel()
			node := exec.CommandContext(ctx, "node", "--test-reporter=spec", script)
			node.Env = append(os.Environ(), "CHROMIUM="+chromium, "BROKER="+startBroker(t).HTTPAddr())
			output := t.Output()
			node.Stdout, node.Stderr, node.WaitDelay = output, output, 5*time.Second
			if err := node.Run(); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func startBroker(t *testing.T) *broker.Broker {
	t.Helper()
	b, err := broker.Start(t.Context(), broker.Options{
		StoreURL: "mem://", FreePorts: true, ConfigFile: "testdata/activemq.xml",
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
