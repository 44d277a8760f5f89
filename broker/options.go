package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"time"

	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/objstore"
)

// What a zero option means.
const (
	DefaultStoreURL = "file://./weirmq-data"
	DefaultMemory   = 256 << 20
)

const (
	leastMemory           = 1 << 20
	defaultMaxConnections = 20000
	// s3CommitInterval holds a busy broker near 20 PUTs a second where each is billed.
	s3CommitInterval = 50 * time.Millisecond

	defaultStandbyInterval = time.Second
	defaultStandbyWait     = 10 * time.Second
)

// Confirm is what a persistent send, a commit or an acknowledgement waits for.
type Confirm string

const (
	// ConfirmStore waits for the store, so what is confirmed survives the loss of every instance.
	ConfirmStore Confirm = "store"
	// ConfirmStandby waits for a second instance's memory, so what is confirmed survives the loss of any one.
	ConfirmStandby Confirm = "standby"
)

// Options describes a broker. The zero value is what "weirmq serve" does with
// no flags, and errors call an option by the name of its flag.
type Options struct {
	// StoreURL is where messages are kept, in a form that [objstore.Open] reads.
	StoreURL string
	// Store is the program's own store, in place of StoreURL.
	Store objstore.Store
	// CommitInterval is the least time between writes under load. Zero means
	// 50 ms for s3:// and none for other stores; a negative value means none.
	// With ConfirmStandby it is how soon the store follows the standby, and zero means 1 s.
	CommitInterval time.Duration
	// Confirm is what a send waits for. Empty means ConfirmStore. The owner's counts for the whole cluster.
	Confirm Confirm
	// Zone is where the instance runs. The owner prefers a standby in another.
	Zone string
	// StandbyWait is how long a takeover is left to the standby. Zero means 10 s; a negative value means not at all.
	StandbyWait time.Duration
	// Memory is how many bytes messages may occupy.
	Memory int64

	// History is how long every persistent message and its fate are kept in the store. Zero keeps none.
	History time.Duration
	// HistoryBodies are patterns of the destinations whose bodies the history keeps, or "none". Empty means all.
	// A pattern after "!" is left out.
	HistoryBodies []string

	// ConfigFile is the path of an activemq.xml.
	ConfigFile string
	// Ignore names what the file may contain although it would be refused.
	Ignore []string
	// DispatchPolicies are the program's own, by the element or bean class name that the file uses.
	DispatchPolicies map[string]dispatch.Policy

	// These are where clients connect: HOST:PORT, several with commas between, or "off".
	// An address may start with tls:// or tcp://, to serve TLS or not whatever the
	// default is. Empty means the file's connectors, or else the usual port on 127.0.0.1.
	OpenWire, STOMP, HTTP string
	// AMQP and MQTT are the same, except that empty means only the file's connectors.
	AMQP, MQTT string
	// Peer is where other instances connect: HOST:PORT or "off". Advertise is the address that they dial.
	Peer, Advertise string
	// PeerKey is what instances prove to each other, in place of the key in the store.
	PeerKey string
	// DefaultHost takes the place of 127.0.0.1 where neither an option nor the file gives an address.
	DefaultHost string
	// FreePorts puts every listener that has no address above on a free port of 127.0.0.1.
	FreePorts bool
	// MaxConnections is how many clients each listener takes. Zero means the file's limit, or else 20,000.
	MaxConnections int
	// TrustedProxies are the balancers whose PROXY protocol headers are believed.
	TrustedProxies []netip.Prefix
	// DrainWait is how long Close goes on serving after it has turned not ready.
	DrainWait time.Duration

	// Users have the form name:password[:group+group], and add to those of the files.
	Users []string
	// UsersFile and GroupsFile are JAAS properties files.
	UsersFile, GroupsFile string
	// AdminGroups, if any, are the only groups whose users may make changes through the HTTP API.
	AdminGroups []string
	// AllowAnonymous permits listening beyond loopback although clients need no password.
	AllowAnonymous bool
	// AllowOrigins are other sites, as SCHEME://HOST[:PORT], whose pages may open WebSockets.
	AllowOrigins []string

	// TLSCert and TLSKey are PEM files. They turn TLS on for all client listeners but the file's plain connectors.
	TLSCert, TLSKey string
	// TLSClientCA is a PEM file of authorities. Clients need a certificate from one, unless TLSClientOptional is set.
	TLSClientCA       string
	TLSClientOptional bool

	// Logger is slog.Default() if nil.
	Logger *slog.Logger
	// AuditLogger gets the lines on changes, reloads and failed logins. It is Logger if nil.
	AuditLogger *slog.Logger
}

func (o *Options) validate() error {
	switch {
	case o.Memory < leastMemory:
		return fmt.Errorf("--memory is %d bytes, and must be at least 1MiB; write a unit, as in 256MiB", o.Memory)
	case o.Confirm != "" && o.Confirm != ConfirmStore && o.Confirm != ConfirmStandby:
		return fmt.Errorf("--confirm is %q, and must be store or standby", o.Confirm)
	case o.Confirm == ConfirmStandby && strings.EqualFold(strings.TrimSpace(o.Peer), "off"):
		return errors.New("--confirm standby needs --peer, through which the standby links")
	case o.MaxConnections < 0:
		return errors.New("--max-connections must not be negative")
	case o.TLSKey != "" && o.TLSCert == "":
		return errors.New("--tls-key needs --tls-cert")
	case o.TLSClientOptional && o.TLSClientCA == "":
		return errors.New("--tls-client-optional needs --tls-client-ca")
	case len(o.AdminGroups) > 0 && len(o.adminGroups()) == 0:
		return errors.New("--admin-group is empty, and must name a group")
	case o.GroupsFile != "" && o.UsersFile == "":
		return errors.New("--groups-file needs --users-file")
	}
	if _, err := o.history(); err != nil {
		return err
	}
	_, err := o.origins()
	return err
}

// openStore also returns a name for the log, which is safe since Open refuses a URL that holds keys.
func (o *Options) openStore(ctx context.Context, open func(context.Context, string) (objstore.Store, error)) (store objstore.Store, name string, err error) {
	if o.Store == nil {
		name = cmp.Or(strings.TrimSpace(o.StoreURL), DefaultStoreURL)
		store, err = open(ctx, name)
		return store, name, err
	}
	if o.StoreURL != "" {
		return nil, "", errors.New("give either Store or StoreURL, not both")
	}
	return o.Store, fmt.Sprintf("%T", o.Store), nil
}

// commitInterval is the pace of writes while the store confirms.
func (o *Options) commitInterval() time.Duration {
	var usual time.Duration
	if strings.HasPrefix(strings.ToLower(strings.TrimSpace(o.StoreURL)), "s3://") {
		usual = s3CommitInterval
	}
	if o.Confirm == ConfirmStandby {
		return min(usual, o.standbyInterval())
	}
	return orDefault(o.CommitInterval, usual)
}

func (o *Options) standbyInterval() time.Duration {
	return orDefault(o.CommitInterval, defaultStandbyInterval)
}

// orDefault takes zero for the default, and a negative duration for none.
func orDefault(given, usual time.Duration) time.Duration { return max(0, cmp.Or(given, usual)) }
