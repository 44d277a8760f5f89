package interop

import (
	"context"
	"log/slog"
	"os/exec"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

func TestProtonTransactions(t *testing.T) {
	const python = "/usr/bin/python3" // the one that sees Debian's packages
	rig.Require(t, rig.Missing(exec.Command(python, "-c", "import proton").Run(), "Qpid Proton", "apt-get install python3-qpid-proton"))
	b, err := broker.Start(t.Context(), broker.Options{StoreURL: "mem://", FreePorts: true, AMQP: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, python, "-u", "testdata/transactions.py", b.AMQPAddr()).CombinedOutput()
	if want := "in a\nin a\nin b\nout A\nout B\n"; err != nil || string(output) != want {
		t.Errorf("the client printed %q and ended with %v, want %q", output, err, want)
	}
}
