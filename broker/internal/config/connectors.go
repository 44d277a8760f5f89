package config

import (
	"fmt"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const tlsVersions = "TLS 1.2 and 1.3 are offered, with safe ciphers only"

// protocols maps the first word of a URI's scheme to a protocol; to "" for one that we lack.
var protocols = map[string]string{
	"tcp": "openwire", "nio": "openwire", "ssl": "openwire", "auto": "openwire", "stomp": "stomp", "ws": "ws", "wss": "ws",
	"amqp": "amqp", "mqtt": "mqtt",
	"http": "", "https": "", "vm": "", "udp": "", "multicast": "", "xmpp": "",
}

// firstProtocols are those of the first release.
var firstProtocols = []string{"openwire", "stomp", "ws"}

func (r *reader) connector(n *node) {
	if n.child("uri") == nil && n.child("name") != nil { // as Amazon MQ writes it
		r.read(n, r.connectorSettings())
		r.ignore(n, "it has no uri, so a flag or the default says where to listen")
		return
	}
	if !r.require(n, "uri") {
		return
	}
	// The scheme comes first, so that the rest of an ignored connector need not resolve.
	scheme := n.child("uri").text
	if strings.HasPrefix(strings.TrimSpace(scheme), "${") {
		scheme, _ = r.placeholders.expand(scheme)
	}
	scheme, _, _ = strings.Cut(strings.ToLower(strings.TrimSpace(scheme)), ":")
	layers := strings.Split(scheme, "+")
	protocol, known := protocols[layers[0]]
	if known && protocol == "" {
		r.differs(layers[0] + " is not supported, so its clients cannot connect")(n)
		return
	}
	if protocol != "" && !slices.Contains(firstProtocols, protocol) {
		defer func(findings, connectors int) {
			if r.forgive(findings) {
				r.config.Connectors = r.config.Connectors[:connectors]
			}
		}(len(r.findings), len(r.config.Connectors))
	}
	c := Connector{Protocol: protocol, TLS: scheme == "wss" || slices.Contains(layers, "ssl"), Line: n.line}
	if layers[0] == "auto" {
		c.Auto = "all"
	}
	starts := true
	r.read(n, rules{
		"autoStart": r.flag(&starts),
		"uri": r.value(func(n *node, uri string) {
			if !known || slices.ContainsFunc(layers[1:], func(layer string) bool { return layer != "nio" && layer != "ssl" }) {
				r.refuse(n, "must start with a scheme such as tcp://, ssl://, stomp://, stomp+ssl://, ws:// or wss://")
			} else {
				r.connectorURI(n, uri, &c)
			}
		}),
	}.with(r.connectorSettings()).with(r.linkStealing(&c)))
	if !r.require(n, "uri") {
		return
	}
	if !starts {
		r.report(n, Honoured, "it is not opened, since autoStart is false")
		return
	}
	if !c.TLS && (c.NeedClientAuth || c.WantClientAuth) {
		r.refuse(n, "client certificates need a scheme with TLS")
		c.NeedClientAuth, c.WantClientAuth = false, false
	}
	r.config.Connectors = append(r.config.Connectors, c)
	r.report(n, Honoured, "%s", c.describe())
}

func (r *reader) connectorURI(n *node, uri string, c *Connector) {
	address, query, _ := strings.Cut(uri, "?")
	parts, err := url.Parse(strings.TrimSpace(address))
	if err == nil {
		_, err = strconv.ParseUint(parts.Port(), 10, 16)
	}
	if err != nil || parts.User != nil || strings.Trim(parts.Path, "/") != "" {
		r.refuse(n, "must be of the form scheme://host:port?option=value")
		return
	}
	c.Address = net.JoinHostPort(parts.Hostname(), parts.Port())
	table := rules{
		"maximumConnections":                   r.integer(&c.MaxConnections, 1, math.MaxInt32),
		"wireFormat.maxFrameSize maxFrameSize": r.size(&c.MaxFrameSize),
		"hbGracePeriodMultiplier":              r.factor(&c.HeartBeatGrace),
		"needClientAuth":                       r.flag(&c.NeedClientAuth),
		"wantClientAuth":                       r.flag(&c.WantClientAuth),

		"auto.protocols": r.value(func(n *node, list string) { r.autoProtocols(n, list, c) }),

		"enabledProtocols": r.value(func(n *node, versions string) {
			if strings.Contains(versions, "1.3") && !strings.Contains(versions, "1.2") {
				r.refuse(n, "TLS 1.2 cannot be turned off")
			} else {
				r.ignore(n, tlsVersions)
			}
		}),
		"enabledCipherSuites":            r.differs(tlsVersions),
		"verifyHostName":                 r.only("false", r.refused("a client's certificate is not checked against its host name")),
		"wireFormat.maxFrameSizeEnabled": r.only("true", r.differs("frames always have a size limit")),
	}.with(r.commonOptions(c))
	if c.Protocol == "amqp" || c.Protocol == "ws" || c.Auto != "" {
		table = table.with(r.amqpOptions(&c.AMQP))
		query = strings.ReplaceAll(query, "wireFormat.amqp.", "wireFormat.") // as an auto connector has them
	}
	table = table.with(r.mqttOptions(c)).with(r.linkStealing(c))
	// Any option may be written with this prefix.
	r.options(n, strings.ReplaceAll("&"+query, "&transport.", "&"), table)
}

func (r *reader) autoProtocols(n *node, list string, c *Connector) {
	var names []string
	for name := range strings.SplitSeq(strings.ToLower(list), ",") {
		if name = strings.TrimSpace(name); name == "default" || name == "openwire" {
			names = slices.Insert(names, 0, "openwire")
		} else if protocols[name] == name && name != "ws" && name != "" {
			names = append(names, name)
		} else {
			r.warn(n, "%q is no protocol that can be detected", name)
		}
	}
	if c.Auto == "" {
		r.ignore(n, "only an auto connector detects protocols")
	} else if names != nil {
		c.Auto = strings.Join(names, ",")
	}
}

// options reads a URI's query as if each option were an attribute.
func (r *reader) options(n *node, query string, table rules) {
	all := &node{name: n.name, line: n.line}
	for option := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(strings.TrimSpace(option), "=")
		if unescaped, err := url.QueryUnescape(value); err == nil {
			value = unescaped
		}
		if group, _, _ := strings.Cut(strings.ToLower(name), "."); group == "socket" || group == "jetty" || group == "http" {
			r.ignore(&node{name: name, line: n.line}, tuning)
		} else if name != "" {
			all.children = append(all.children, &node{name: name, line: n.line, text: value, attribute: true, parent: all})
		}
	}
	r.read(all, table)
}

func (c Connector) describe() string {
	text := c.Protocol + " on " + c.Address
	if c.Auto != "" {
		text = c.Auto + " protocols, told apart, on " + c.Address
	}
	for _, part := range []struct {
		set  bool
		text string
	}{
		{c.TLS, "TLS"},
		{c.NeedClientAuth, "client certificates required"},
		{c.WantClientAuth, "client certificates requested"},
		{c.MaxConnections > 0, fmt.Sprintf("up to %d connections", c.MaxConnections)},
		{c.MaxFrameSize > 0, fmt.Sprintf("frames up to %d bytes", c.MaxFrameSize)},
		{c.HeartBeatGrace > 0, fmt.Sprintf("heart-beats may take %g times as long", c.HeartBeatGrace)},
		{c.MaxSilence > 0 && !c.Unwatched, fmt.Sprintf("clients may be silent for up to %v", c.MaxSilence)},
		{c.MaxSilence == Never || c.Unwatched, "silent clients stay connected"},
	} {
		if part.set {
			text += ", " + part.text
		}
	}
	return text
}
