package config

import (
	"cmp"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weirmq/segment"
)

// Bridge is a connection to one other broker, as a networkConnector describes it.
type Bridge struct {
	Name string
	// Addresses all lead to that broker, and are tried in turn.
	Addresses []BridgeAddress
	// The pause before another try grows from the first to the longest.
	FirstPause, LongestPause time.Duration

	User, Password             string // at both brokers
	RemoteUser, RemotePassword string // at the other, if set

	Duplex           bool
	Conduit          bool // one subscription stands for all consumers of a destination, whatever their selectors
	DynamicOnly      bool // durable subscriptions are served only once their subscriber has been seen
	StaticOnly       bool // staticBridge: consumers are not asked about
	Temporary        bool // bridgeTempDestinations
	DecreasePriority bool
	PriorityBase     int
	Prefetch         int
	// The TTLs are how many bridges a message or the news of a consumer may cross; -1 for any number.
	MessageTTL, ConsumerTTL int

	Included, Excluded, Static []segment.Destination
}

// BridgeAddress is where another broker listens for OpenWire.
type BridgeAddress struct {
	Address string // host:port
	TLS     bool
}

// MaxTTL bounds the TTLs of a bridge, unless they are -1.
const MaxTTL = 255

// DefaultBridge has ActiveMQ's defaults.
func DefaultBridge() Bridge {
	return Bridge{
		Name: "NC", FirstPause: time.Second, LongestPause: 30 * time.Second,
		Conduit: true, Temporary: true, PriorityBase: -5, Prefetch: 1000, MessageTTL: 1, ConsumerTTL: 1,
	}
}

const (
	noDiscovery     = "brokers are not discovered; list them, as in static:(tcp://host:61616)"
	noVirtualDemand = "the queues of a virtual destination make no demand for its topic; a bridge must include that statically"
)

func (r *reader) networkConnector(n *node) {
	// The first release refused the element, and whoever has waived that must not find a bridge open after an upgrade.
	if slices.ContainsFunc(r.Waive, n.is) {
		r.refuse(n, "no bridge is opened")
		return
	}
	b := DefaultBridge()
	var brokers [][]BridgeAddress
	var networkTTL, messageTTL, consumerTTL int
	list := func(into *[]segment.Destination) rule {
		return r.many(r.destinations(func(n *node, d segment.Destination) {
			if strings.Contains(d.Name, "?") {
				r.refuse(n, "options such as forceDurable are not supported")
			}
			*into = append(*into, d)
		}))
	}
	ttl := func(into *int) rule {
		return parsed(r, into, "-1, or from 1 to "+strconv.Itoa(MaxTTL), func(text string) (int, bool) {
			hops, err := strconv.Atoi(text)
			return hops, err == nil && hops >= -1 && hops != 0 && hops <= MaxTTL
		})
	}
	r.read(n, rules{
		"uri":      r.value(func(given *node, uri string) { brokers = r.bridgeURI(n, given, uri, &b) }),
		"name":     r.text(&b.Name),
		"userName": r.text(&b.User), "password": r.password(&b.Password),
		"remoteUserName": r.text(&b.RemoteUser), "remotePassword": r.password(&b.RemotePassword),

		"duplex": r.flag(&b.Duplex), "conduitSubscriptions": r.flag(&b.Conduit), "dynamicOnly": r.flag(&b.DynamicOnly),
		"staticBridge": r.flag(&b.StaticOnly), "bridgeTempDestinations": r.flag(&b.Temporary),
		"decreaseNetworkConsumerPriority": r.flag(&b.DecreasePriority),
		"consumerPriorityBase":            r.integer(&b.PriorityBase, math.MinInt8, math.MaxInt8),
		"prefetchSize":                    r.integer(&b.Prefetch, 1, math.MaxInt16),
		"networkTTL":                      ttl(&networkTTL), "messageTTL": ttl(&messageTTL), "consumerTTL": ttl(&consumerTTL),

		"dynamicallyIncludedDestinations": list(&b.Included),
		"staticallyIncludedDestinations":  list(&b.Static),
		"excludedDestinations":            list(&b.Excluded),

		"alwaysSyncSend":                 r.only("true", r.ignored("a message always stays until the other broker has confirmed it")),
		"syncDurableSubs":                r.only("true", r.ignored("the other broker is always asked for its durable subscriptions, unless dynamicOnly is set")),
		"checkDuplicateMessagesOnDuplex": r.only("true", r.ignored("a message that comes a second time is always recognised")),
		"useVirtualDestSubs":             r.only("false", r.refused(noVirtualDemand)),
		"destinationFilter":              r.refused("use dynamicallyIncludedDestinations"),
		"discoveryAgent":                 r.refused(noDiscovery),
		"bridgeFactory connectionFilter": r.refused("a Java class cannot run here"),
		"sslContext":                     r.refused("bridges use the broker's own sslContext"),
		"suppressDuplicateQueueSubscriptions suppressDuplicateTopicSubscriptions conduitNetworkQueueSubscriptions": r.differs(
			"each bridge serves the demand that it hears of, so a ring with a TTL above 1 can double topic messages"),
		"advisoryAckPercentage advisoryPrefetchSize advisoryForFailedForward brokerName brokerURL clientIdToken dispatchAsync " +
			"gcDestinationViews gcSweepTime useBrokerNamesAsIdSeed useCompression": r.ignored(tuning),
	})
	if !r.require(n, "uri") || brokers == nil {
		return
	}
	b.MessageTTL, b.ConsumerTTL = cmp.Or(messageTTL, networkTTL, 1), cmp.Or(consumerTTL, networkTTL, 1)
	for _, b.Addresses = range brokers {
		r.config.Bridges = append(r.config.Bridges, b)
	}
	r.honour(n)
}

// bridgeURI returns the addresses of each broker that a URI names.
func (r *reader) bridgeURI(connector, n *node, uri string, b *Bridge) (brokers [][]BridgeAddress) {
	scheme, members, query := cutComposite(uri)
	switch scheme {
	case "masterslave":
		brokers = append(brokers, r.bridgeAddresses(n, members))
	case "static":
		for _, member := range members {
			alternatives := []string{member}
			if inner, listed, options := cutComposite(member); inner == "failover" {
				alternatives = listed
				r.options(n, options, rules{failoverOptions: r.ignored(inTurn)})
			}
			brokers = append(brokers, r.bridgeAddresses(n, alternatives))
		}
	default:
		r.refuse(connector, noDiscovery)
		return nil
	}
	grows := true
	r.options(n, query, rules{
		"initialReconnectDelay": r.millis(&b.FirstPause), "maxReconnectDelay": r.millis(&b.LongestPause),
		"useExponentialBackOff":                         r.flag(&grows),
		"backOffMultiplier":                             r.only("2", r.ignored("the pause doubles")),
		"maxReconnectAttempts minConnectTime randomize": r.ignored(inTurn),
	})
	if b.FirstPause = max(b.FirstPause, 10*time.Millisecond); !grows || b.LongestPause < b.FirstPause {
		b.LongestPause = b.FirstPause
	}
	return brokers
}

const (
	inTurn          = "the addresses are tried in turn, for ever"
	failoverOptions = "maxReconnectAttempts startupMaxReconnectAttempts randomize initialReconnectDelay maxReconnectDelay " +
		"useExponentialBackOff priorityBackup backup timeout updateURIsSupported"
)

// cutComposite splits "scheme:(a,b)?query". Members may be composite too, and the brackets may be missing.
func cutComposite(uri string) (scheme string, members []string, query string) {
	scheme, rest, _ := strings.Cut(uri, ":")
	scheme, rest = strings.ToLower(strings.TrimSpace(scheme)), strings.TrimSpace(strings.TrimPrefix(rest, "//"))
	if end := strings.LastIndexByte(rest, ')'); strings.HasPrefix(rest, "(") && end > 0 {
		rest, query = rest[1:end], strings.TrimPrefix(strings.TrimSpace(rest[end+1:]), "?")
	}
	depth, start := 0, 0
	for i, c := range rest + "," {
		switch {
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == ',' && (depth == 0 || i == len(rest)):
			members, start = append(members, strings.TrimSpace(rest[start:i])), i+1
		}
	}
	return scheme, members, query
}

func (r *reader) bridgeAddresses(n *node, uris []string) (addresses []BridgeAddress) {
	for _, uri := range uris {
		plain, query, _ := strings.Cut(uri, "?")
		address, ok := ParseBridgeAddress(plain)
		if !ok {
			r.refuse(n, "each broker must be of the form tcp://host:port or ssl://host:port")
			return nil
		}
		r.options(n, strings.ReplaceAll("&"+query, "&socket.", "&"), rules{
			"verifyHostName":                       r.only("true", r.refused("the other broker's certificate must be for its host name")),
			"enabledProtocols enabledCipherSuites": r.ignored(tlsVersions),
			"wireFormat.maxInactivityDuration wireFormat.maxInactivityDurationInitalDelay wireFormat.maxFrameSize " +
				"wireFormat.cacheEnabled wireFormat.tightEncodingEnabled connectionTimeout keepAlive soTimeout soWriteTimeout " +
				"socketBufferSize ioBufferSize tcpNoDelay trace": r.ignored(tuning),
		})
		addresses = append(addresses, address)
	}
	return addresses
}

// ParseBridgeAddress reads tcp://host:port and ssl://host:port, with or without nio.
func ParseBridgeAddress(uri string) (_ BridgeAddress, ok bool) {
	parts, err := url.Parse(strings.TrimSpace(uri))
	if err != nil || parts.User != nil || parts.Hostname() == "" || strings.Trim(parts.Path, "/") != "" || parts.RawQuery != "" {
		return BridgeAddress{}, false
	}
	secure, known := map[string]bool{"tcp": false, "nio": false, "ssl": true, "nio+ssl": true}[parts.Scheme]
	_, err = strconv.ParseUint(parts.Port(), 10, 16)
	return BridgeAddress{Address: net.JoinHostPort(parts.Hostname(), parts.Port()), TLS: secure}, known && err == nil
}

func (r *reader) bridgeFilter(p *Policy) rule {
	return r.one(rules{
		"defaultNetworkBridgeFilterFactory": r.element(rules{}),
		"conditionalNetworkBridgeFilterFactory": r.element(rules{
			"replayWhenNoConsumers":  r.flag(&p.ReplayWhenNoConsumers),
			"replayDelay":            r.only("0", r.differs("messages go back as soon as the queue has no consumer")),
			"rateLimit rateDuration": r.differs("a bridge's rate is not limited"),
			"selectorAware":          r.only("false", r.differs("any consumer keeps the messages here, whatever its selector")),
		}),
	})
}

func (r *reader) dialsTLS() bool {
	return slices.ContainsFunc(r.config.Bridges, func(b Bridge) bool {
		return slices.ContainsFunc(b.Addresses, func(a BridgeAddress) bool { return a.TLS })
	})
}
