// Bench measures message brokers, and audits every message that it sends.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/weirmq/weirmq/tools/bench/internal/load"
)

const description = `Measure message brokers, auditing every message. Figures go to standard output as Markdown, and progress to standard error.

The exit status is 1 if a broker fails, or if a message is lost, doubled, invented, damaged or out of order. A missed target is only printed.

Examples:

  go run ./tools/bench compare
  go run ./tools/bench compare --only 'persistent*' --runs 1 --duration 3s
  go run ./tools/bench capacity backlog --count 1000000
  go run ./tools/bench load --addr 127.0.0.1:61613 --producers 8`

type cli struct {
	Load     loadCommand     `cmd:"" help:"Run one STOMP or AMQP load against a broker that is already running."`
	Compare  compareCommand  `cmd:"" help:"Start MinIO, WeirMQ and ActiveMQ, run each load on them in turn, and print medians and ratios. Needs Linux, minio on PATH and Debian's activemq; a JDK for the JMS loads; nats and nats-server for the NATS load; mosquitto and libmqtt-client-java for the MQTT loads."`
	Capacity capacityCommand `cmd:"" help:"Start a broker on MinIO and measure what it can hold."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	command := kong.Parse(&cli{}, kong.Name("bench"), kong.Description(description), kong.BindFor(ctx))
	command.FatalIfErrorf(command.Run())
}

type loadCommand struct {
	Addr string    `required:"" placeholder:"HOST:PORT" help:"The broker's STOMP address, or with --amqp that for AMQP."`
	Spec load.Spec `embed:""`
}

func (c *loadCommand) Run(ctx context.Context) error {
	result, err := runLoad(ctx, c.Addr, c.Spec)
	if err != nil {
		return err
	}
	printFigures(append(loadFigures(result), figure{"messages sent", float64(result.Sent)},
		figure{"deliveries audited, all correct", float64(result.Delivered)}))
	return nil
}
