package broker

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/config"
)

const freePort = "127.0.0.1:0"

// endpoint is a place to listen, with its settings.
type endpoint struct {
	config.Connector
	usual bool // nobody chose the address
	// optional marks a connector that the first release ignored. A file that worked there must still start.
	optional     bool
	bind         *net.TCPAddr
	tls          *tls.Config        // nil for none
	certificates *auth.Certificates // behind tls
}

func (e endpoint) flag() string {
	if e.Protocol == webSocketProtocol {
		return httpProtocol
	}
	return e.Protocol
}

// planEndpoints takes each protocol's addresses from the options, else the file, else the defaults.
func (o *Options) planEndpoints(settings *config.Config, log *slog.Logger) ([]endpoint, error) {
	var all []endpoint
	for _, p := range services {
		var filed []endpoint
		for _, c := range settings.Connectors {
			if e := (endpoint{Connector: c, optional: p.usual == ""}); e.flag() == p.Name {
				filed = append(filed, e)
			}
		}
		if given := strings.TrimSpace(p.given(o)); given != "" {
			flagged, err := o.parseEndpoints(p.Name, given, filed)
			if err != nil {
				return nil, fmt.Errorf("--%s %q: %w", p.Name, given, err)
			}
			for _, e := range filed {
				log.Info("--"+p.Name+" replaces a transportConnector", "line", e.Line, "file_address", e.Address, "flag", given)
			}
			all = append(all, flagged...)
			continue
		}
		if len(filed) == 0 && p.usual != "" || p.Name == httpProtocol {
			host, port, _ := net.SplitHostPort(p.usual)
			address := net.JoinHostPort(cmp.Or(strings.Trim(o.DefaultHost, " []"), host), port)
			usual := config.Connector{Protocol: p.Name, Address: address, TLS: o.TLSCert != "" && p.Name != peerProtocol}
			filed = slices.Insert(filed, 0, endpoint{Connector: usual, usual: true})
		}
		for _, e := range filed {
			if o.FreePorts {
				e.Address = freePort
			}
			all = append(all, e)
		}
	}
	all = dropOptional(all, log, func(e endpoint) error {
		if e.TLS && settings.KeyStores == nil && o.TLSCert == "" {
			return errNoCertificate
		}
		resolved := []endpoint{e}
		if err := resolve(resolved); err != nil {
			return err
		}
		return o.checkExposure(settings, resolved)
	})
	if err := resolve(all); err != nil {
		return nil, err
	}
	return all, o.secure(all, settings.KeyStores, log)
}

var errNoCertificate = errors.New("a listener uses TLS but there is no certificate; give --tls-cert and --tls-key, or an sslContext in the file")

// dropOptional leaves out, with a warning, the optional endpoints that have a fault.
func dropOptional(all []endpoint, log *slog.Logger, fault func(endpoint) error) []endpoint {
	return slices.DeleteFunc(all, func(e endpoint) bool {
		if !e.optional {
			return false
		}
		err := fault(e)
		if err != nil {
			log.Warn("a transportConnector stays closed", "line", e.Line, "reason", err.Error())
		}
		return err != nil
	})
}

// parseEndpoints reads a flag's addresses. They keep the settings of the
// connectors that they replace, so that moving a port never drops TLS or a limit.
func (o *Options) parseEndpoints(flag, given string, replaced []endpoint) ([]endpoint, error) {
	if strings.EqualFold(given, "off") {
		return nil, nil
	}
	if flag == peerProtocol && strings.ContainsAny(given, ",/") {
		return nil, errors.New("give one HOST:PORT, or off; links between instances are always encrypted")
	}
	if flag == httpProtocol {
		replaced = nil // a WebSocket connector says nothing about the rest of HTTP
	}
	onlyTLS := len(replaced) > 0 && !slices.ContainsFunc(replaced, func(e endpoint) bool { return !e.TLS })
	var endpoints []endpoint
	for address := range strings.SplitSeq(given, ",") {
		address = strings.TrimSpace(address)
		secure := flag != peerProtocol && (o.TLSCert != "" || onlyTLS)
		if scheme, rest, ok := strings.Cut(address, "://"); ok {
			switch address = rest; strings.ToLower(scheme) {
			case "tls", "ssl", "https", "stomp+ssl", flag + "+ssl", flag + "s":
				secure = true
			case "tcp", "http", "stomp", flag:
				secure = false
			default:
				return nil, errors.New("an address may start with tcp:// or tls://")
			}
		}
		if _, port, err := net.SplitHostPort(address); err != nil || port == "" {
			return nil, errors.New("write HOST:PORT, such as 127.0.0.1:61613 or 0.0.0.0:61613, or off")
		}
		var e endpoint
		if len(replaced) > 0 {
			e = replaced[max(0, slices.IndexFunc(replaced, func(e endpoint) bool { return e.TLS == secure }))]
		}
		e.Protocol, e.Address, e.TLS, e.optional = flag, address, secure, false
		endpoints = append(endpoints, e)
	}
	return endpoints, nil
}

// resolve fixes the addresses, so that what is judged to be loopback is what gets bound.
func resolve(all []endpoint) error {
	for i := range all {
		var err error
		if all[i].bind, err = net.ResolveTCPAddr("tcp", all[i].Address); err != nil {
			return fmt.Errorf("cannot listen for %s on %s: %w", all[i].Protocol, all[i].Address, err)
		}
	}
	// A default yields to a choice: files often have ssl:// on 61617, the usual peer port.
	for _, e := range all {
		if e.usual && slices.ContainsFunc(all, func(other endpoint) bool { return !other.usual && other.bind.Port == e.bind.Port }) {
			e.bind.Port = 0
		}
	}
	return nil
}

// secure gives the TLS endpoints their certificates.
func (o *Options) secure(all []endpoint, stores *config.KeyStores, log *slog.Logger) error {
	if !slices.ContainsFunc(all, func(e endpoint) bool { return e.TLS }) {
		if o.TLSCert != "" || o.TLSClientCA != "" {
			return errors.New("there are TLS options but no listener uses TLS; give --tls-cert, and an address that starts with tls://")
		}
		return nil
	}
	if stores == nil && o.TLSCert == "" {
		return errNoCertificate
	}
	if stores != nil && (o.TLSCert != "" && stores.KeyStore != "" || o.TLSClientCA != "" && stores.TrustStore != "") {
		log.Info("PEM files from flags replace key stores of the file's sslContext")
	}
	stores = cmp.Or(stores, &config.KeyStores{})
	certificates, err := auth.NewCertificates(auth.Files{
		Cert: o.TLSCert, Key: o.TLSKey, ClientCA: o.TLSClientCA,
		KeyStore: stores.KeyStore, KeyStorePassword: stores.KeyStorePassword, KeyPassword: stores.KeyPassword,
		TrustStore: stores.TrustStore, TrustStorePassword: stores.TrustStorePassword,
	})
	if err != nil {
		return err
	}
	for i, e := range all {
		if !e.TLS {
			continue
		}
		clientAuth := tls.NoClientCert
		switch {
		case e.NeedClientAuth || o.TLSClientCA != "" && !o.TLSClientOptional:
			clientAuth = tls.RequireAndVerifyClientCert
		case e.WantClientAuth || o.TLSClientOptional:
			clientAuth = tls.VerifyClientCertIfGiven
		}
		if clientAuth != tls.NoClientCert && !certificates.VerifiesClients() {
			return fmt.Errorf("the connector on line %d asks for client certificates but no authority is trusted; "+
				"give --tls-client-ca, or a trustStore in sslContext", e.Line)
		}
		all[i].tls, all[i].certificates = certificates.Config(clientAuth), certificates
	}
	return nil
}
