package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/internal/moment"
)

type serveCommand struct {
	Store          string         `group:"Storage" default:"${store}" placeholder:"URL" help:"Where messages are kept: file://DIR, s3://BUCKET/PREFIX, minio://HOST:PORT/BUCKET/PREFIX or mem:// (default ${store})."`
	Memory         byteSize       `group:"Storage" placeholder:"SIZE" help:"Memory for messages (default 256MiB, or less in a small container). The process takes up to twice this plus 64MiB."`
	CommitInterval *time.Duration `group:"Storage" placeholder:"DURATION" help:"Least time between writes to the store under load (default 50ms for s3://, else 0; 1s with --confirm standby)."`
	Confirm        string         `group:"Storage" default:"store" placeholder:"store|standby" help:"What a persistent send waits for: the store, or a second instance's memory, which the store follows within --commit-interval (default store)."`

	History       period   `group:"History" placeholder:"DURATION" help:"Keep every persistent message and its fate in the store for this long, such as 7d (default off)."`
	HistoryBodies []string `group:"History" placeholder:"PATTERN" help:"The destinations whose bodies the history keeps: all, none, or patterns, with ! before one to leave it out (default all)."`

	Config string   `group:"Configuration" placeholder:"FILE" help:"An activemq.xml. It is reloaded when it changes, and on SIGHUP."`
	Ignore []string `group:"Configuration" placeholder:"NAME" help:"Ignore this element, attribute or bean class instead of refusing to start."`

	OpenWire       string    `group:"Listeners" name:"openwire" placeholder:"ADDR" help:"Address for JMS clients, or off (default: the file's, else 127.0.0.1:61616)."`
	STOMP          string    `group:"Listeners" name:"stomp" placeholder:"ADDR" help:"Address for STOMP clients, or off (default: the file's, else 127.0.0.1:61613)."`
	AMQP           string    `group:"Listeners" name:"amqp" placeholder:"ADDR" help:"Address for AMQP 1.0 clients, such as 127.0.0.1:5672, or off (default: the file's, else off)."`
	MQTT           string    `group:"Listeners" name:"mqtt" placeholder:"ADDR" help:"Address for MQTT clients, such as 127.0.0.1:1883, or off (default: the file's, else off)."`
	HTTP           string    `group:"Listeners" name:"http" placeholder:"ADDR" help:"Address for HTTP, or off (default 127.0.0.1:8161)."`
	DefaultHost    string    `group:"Listeners" placeholder:"HOST" help:"Where to listen, also for other instances, if no flag and no connector gives an address (default 127.0.0.1)."`
	MaxConnections int       `group:"Listeners" placeholder:"N" help:"Clients on each listener (default: the file's maximumConnections, else 20000)."`
	TrustedProxy   []network `group:"Listeners" placeholder:"CIDR" help:"Believe the PROXY protocol headers of balancers in this network."`

	Peer        string         `group:"Cluster" placeholder:"ADDR" help:"Address for other instances, or off (default 127.0.0.1:61617)."`
	Advertise   string         `group:"Cluster" placeholder:"ADDR" help:"HOST or HOST:PORT that other instances dial (default: that of --peer, or of a network interface)."`
	PeerKey     string         `group:"Cluster" placeholder:"SECRET" help:"What instances prove to each other (default: a key kept in the store)."`
	Zone        string         `group:"Cluster" placeholder:"NAME" help:"Where this instance runs. The owner prefers a standby in another zone."`
	StandbyWait *time.Duration `group:"Cluster" placeholder:"DURATION" help:"How long a takeover is left to the standby before its tail is given up (default 10s)."`
	DrainWait   time.Duration  `group:"Cluster" placeholder:"DURATION" help:"After SIGTERM, how long to fail /readyz and still serve, so that a balancer notices (default 0)."`

	User              []string `group:"Access" placeholder:"NAME:PASSWORD[:GROUP+GROUP]" help:"A user who may log in. Write a comma in a password as \\,."`
	UsersFile         string   `group:"Access" placeholder:"FILE" help:"Lines of user=password."`
	GroupsFile        string   `group:"Access" placeholder:"FILE" help:"Lines of group=user,user."`
	AdminGroup        []string `group:"Access" placeholder:"GROUP" help:"Only users of this group may purge, move, delete, kick or make any other change through the API."`
	AllowAnonymous    bool     `group:"Access" help:"Listen beyond loopback although clients need no password."`
	AllowOrigin       []string `group:"Access" placeholder:"URL" help:"Let pages of this site, such as https://app.example.com, open WebSockets."`
	TLSCert           string   `group:"Access" name:"tls-cert" placeholder:"FILE" help:"PEM certificate. Turns TLS on, except for addresses that start with tcp://."`
	TLSKey            string   `group:"Access" name:"tls-key" placeholder:"FILE" help:"PEM key of the certificate."`
	TLSClientCA       string   `group:"Access" name:"tls-client-ca" placeholder:"FILE" help:"Require a client certificate from one of these PEM authorities."`
	TLSClientOptional bool     `group:"Access" name:"tls-client-optional" help:"Also let in clients that show no certificate."`

	LogFormat string     `group:"Log" enum:"text,json" default:"text" help:"text or json."`
	LogLevel  slog.Level `group:"Log" default:"info" help:"debug, info, warn or error."`
}

func (c *serveCommand) Validate() error {
	if c.DrainWait < 0 || c.CommitInterval != nil && *c.CommitInterval < 0 || c.StandbyWait != nil && *c.StandbyWait < 0 {
		return errors.New("--drain-wait, --standby-wait and --commit-interval must not be negative")
	}
	return nil
}

func (c *serveCommand) Run(ctx context.Context, stdio Stdio) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	log, audit := c.loggers(stdio.Err)
	memory := planMemory(int64(c.Memory), containerLimit())
	if memory.tight() {
		log.Warn("--memory is high for the container's limit, which should be twice that plus 64MiB",
			"memory_mib", memory.messages>>20, "container_mib", memory.container>>20)
	}
	defer memory.governCollector()()

	options := c.options(memory.messages, log)
	options.AuditLogger = audit
	b, err := broker.Start(ctx, options)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	for {
		select {
		case <-hangups:
			if err := b.Reload(); err != nil {
				log.Error("the reload failed, so the old settings stay in force", "error", err)
			}
		case err := <-b.Failed():
			return errors.Join(err, b.Close())
		case <-ctx.Done():
			return b.Close()
		}
	}
}

// loggers returns the log, and the same log for audit lines, which no --log-level hides.
func (c *serveCommand) loggers(w io.Writer) (log, audit *slog.Logger) {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	var handler slog.Handler = slog.NewTextHandler(w, options)
	if c.LogFormat == "json" {
		handler = slog.NewJSONHandler(w, options)
	}
	return slog.New(handler), slog.New(everyLevel{handler})
}

type everyLevel struct{ slog.Handler }

func (everyLevel) Enabled(context.Context, slog.Level) bool { return true }

func (c *serveCommand) options(memory int64, log *slog.Logger) broker.Options {
	o := broker.Options{
		StoreURL: c.Store, Memory: memory, ConfigFile: c.Config, Ignore: c.Ignore,
		OpenWire: c.OpenWire, STOMP: c.STOMP, AMQP: c.AMQP, MQTT: c.MQTT, HTTP: c.HTTP, DefaultHost: c.DefaultHost, MaxConnections: c.MaxConnections,
		Peer: c.Peer, Advertise: c.Advertise, PeerKey: c.PeerKey, DrainWait: c.DrainWait,
		Users: c.User, UsersFile: c.UsersFile, GroupsFile: c.GroupsFile, AllowAnonymous: c.AllowAnonymous, AllowOrigins: c.AllowOrigin,
		TLSCert: c.TLSCert, TLSKey: c.TLSKey, TLSClientCA: c.TLSClientCA, TLSClientOptional: c.TLSClientOptional,
		CommitInterval: explicit(c.CommitInterval), StandbyWait: explicit(c.StandbyWait),
		Confirm: broker.Confirm(strings.ToLower(strings.TrimSpace(c.Confirm))), Zone: c.Zone,
		AdminGroups: c.AdminGroup, Logger: log,
		History: time.Duration(c.History), HistoryBodies: c.HistoryBodies,
	}
	for _, n := range c.TrustedProxy {
		o.TrustedProxies = append(o.TrustedProxies, n.prefix)
	}
	return o
}

// explicit returns a flag as an option, where zero would mean the default.
func explicit(given *time.Duration) time.Duration {
	if given == nil {
		return 0
	}
	return cmp.Or(*given, -1)
}

// period is a length of time that may have days, or off.
type period time.Duration

func (p *period) UnmarshalText(text []byte) error {
	if given := strings.TrimSpace(string(text)); given == "" || strings.EqualFold(given, "off") {
		return nil
	}
	length, err := moment.ParseDuration(string(text))
	*p = period(length)
	return err
}

// network is a range of IP addresses, or one address.
type network struct{ prefix netip.Prefix }

func (n *network) UnmarshalText(text []byte) (err error) {
	given := strings.TrimSpace(string(text))
	if address, err := netip.ParseAddr(given); err == nil {
		n.prefix = netip.PrefixFrom(address, address.BitLen())
		return nil
	}
	if n.prefix, err = netip.ParsePrefix(given); err != nil {
		return fmt.Errorf("%q is not a network such as 10.0.0.0/8", given)
	}
	return nil
}
