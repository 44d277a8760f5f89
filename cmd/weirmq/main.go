// Command weirmq is a message broker that speaks ActiveMQ's protocols and keeps
// its messages in an object store, and the tools that go with it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	_ "time/tzdata" // the image has no zones, and operators name them

	"github.com/alecthomas/kong"

	"github.com/weirmq/weirmq/broker"
)

// The exit codes.
const (
	exitOK = iota
	exitFailed
	exitUsage
)

// commands is the command line. Each has a method Run, which may take a context.Context and a Stdio.
type commands struct {
	Serve   serveCommand   `cmd:"" help:"Run a broker instance."`
	Check   checkCommand   `cmd:"" help:"Say what of an activemq.xml is honoured, ignored and refused."`
	Send    sendCommand    `cmd:"" help:"Send a message, or each line of standard input."`
	Receive receiveCommand `cmd:"" help:"Print messages and acknowledge them."`
	Inspect inspectCommand `cmd:"" help:"Verify a store and list what it holds, without changing it."`
	Repair  repairCommand  `cmd:"" help:"Show what a damaged store has lost and, if you agree, go on without it."`
	Migrate migrateCommand `cmd:"" help:"Move queues, durable subscriptions and the schedule in from ActiveMQ, or back."`
	Version versionCommand `cmd:"" help:"Print the version, the commit, and the formats and features that it speaks."`

	Completion completionCommand `cmd:"" help:"Print the script that completes commands and flags in a shell."`
	Complete   completeCommand   `cmd:"" hidden:""`

	Operator operatorCommands `embed:"" group:"Operator commands, for any instance's HTTP address:"`
}

// Stdio is a command's standard streams.
type Stdio struct {
	In       io.Reader
	Out, Err io.Writer
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		// Process 1 of a container is not ended by a signal that it does not handle.
		again := make(chan os.Signal, 1)
		signal.Notify(again, os.Interrupt, syscall.SIGTERM)
		stop()
		<-again
		os.Exit(exitFailed)
	})
	os.Exit(Run(ctx, os.Args[1:], Stdio{os.Stdin, os.Stdout, os.Stderr}))
}

// Run carries out a command line and returns the exit code. The end of ctx asks for a graceful stop.
func Run(ctx context.Context, args []string, stdio Stdio) int {
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = append(args[1:len(args):len(args)], "--help")
	case args[0] == "--version":
		args = []string{"version"}
	}
	helped := false
	parser := kong.Must(&commands{}, kong.Name("weirmq"),
		kong.Description("A message broker with ActiveMQ's clients and configuration, whose only state is a bucket."),
		kong.DefaultEnvars("WEIRMQ"), kong.Vars{"store": broker.DefaultStoreURL},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Writers(stdio.Out, stdio.Err), kong.Exit(func(int) { helped = true }),
		kong.BindTo(ctx, (*context.Context)(nil)), kong.Bind(stdio))
	parsed, err := parser.Parse(args)
	if helped {
		return exitOK
	}
	if err != nil {
		command := "weirmq"
		if failed, ok := errors.AsType[*kong.ParseError](err); ok && failed.Context != nil && failed.Context.Selected() != nil {
			command = failed.Context.Selected().FullPath()
		}
		fmt.Fprintf(stdio.Err, "weirmq: %s\nTry: %s --help\n", printable(err.Error()), command)
		return exitUsage
	}
	if err := parsed.Run(); err != nil {
		fmt.Fprintln(stdio.Err, "weirmq:", printable(strings.TrimSpace(err.Error())))
		return exitFailed
	}
	return exitOK
}
