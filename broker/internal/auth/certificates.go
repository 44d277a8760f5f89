package auth

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"
)

// renewalPeriod is how often, at most, a handshake looks for renewed files.
const renewalPeriod = time.Second

// Files names a server's certificate and the authorities whose client
// certificates it trusts, as PEM files or as Java key stores (JKS or PKCS12).
// Where both are given, PEM wins.
type Files struct {
	Cert, Key, ClientCA string // Key may be empty if Cert holds the key too

	KeyStore, KeyStorePassword, KeyPassword string
	TrustStore, TrustStorePassword          string

	Logger *slog.Logger // told of renewals; nil for the default
}

// Certificates serves TLS from files, and notices when they are renewed.
type Certificates struct {
	files Files

	mu      sync.Mutex
	current *credentials
	version string // of the files when last read, for better or worse
	checked time.Time
}

type credentials struct {
	certificate tls.Certificate
	clientCAs   *x509.CertPool
}

// NewCertificates reads the files for the first time.
func NewCertificates(files Files) (*Certificates, error) {
	files.Logger = cmp.Or(files.Logger, slog.Default())
	version := files.version()
	current, err := files.read()
	if err != nil {
		return nil, err
	}
	return &Certificates{files: files, current: current, version: version, checked: time.Now()}, nil
}

// VerifiesClients reports whether any authority for client certificates was
// given. Without one, no client certificate is accepted.
func (c *Certificates) VerifiesClients() bool {
	return c.files.ClientCA != "" || c.files.TrustStore != ""
}

// Config returns a server's configuration, which always uses the latest good
// files. Changes that the caller makes to it before use are kept.
func (c *Certificates) Config(clientAuth tls.ClientAuthType) *tls.Config {
	// A TLS 1.3 ticket arrives while the client writes its login. That now and then hangs or
	// crashes stomp.py, which reads on another thread. No other instance would take it anyway.
	base := &tls.Config{MinVersion: tls.VersionTLS12, ClientAuth: clientAuth, SessionTicketsDisabled: true}
	base.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		latest, config := c.latest(), base.Clone()
		config.Certificates, config.ClientCAs = []tls.Certificate{latest.certificate}, latest.clientCAs
		return config, nil
	}
	return base
}

func (c *Certificates) latest() *credentials {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.checked) < renewalPeriod {
		return c.current
	}
	c.checked = time.Now()
	if version := c.files.version(); version != c.version {
		c.version = version
		if renewed, err := c.files.read(); err != nil {
			c.files.Logger.Error("the changed TLS files are unusable, so the old certificate stays in use", "error", err)
		} else {
			c.current = renewed
			c.files.Logger.Info("TLS files reloaded")
		}
	}
	return c.current
}

func (f Files) version() string {
	var version strings.Builder
	for _, path := range []string{f.Cert, f.Key, f.ClientCA, f.KeyStore, f.TrustStore} {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&version, path, info.Size(), info.ModTime().UnixNano(), info.Mode())
		}
	}
	return version.String()
}

func (f Files) read() (*credentials, error) {
	// The pool is never nil, which would mean trusting every public authority.
	c := &credentials{clientCAs: x509.NewCertPool()}
	var err error
	switch {
	case f.Cert != "":
		c.certificate, err = tls.LoadX509KeyPair(f.Cert, cmp.Or(f.Key, f.Cert))
	case f.KeyStore != "":
		c.certificate, err = readKeyStore(f.KeyStore, f.KeyStorePassword, cmp.Or(f.KeyPassword, f.KeyStorePassword))
	default:
		return nil, errors.New("TLS needs a certificate and its key, as PEM files or in a key store")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the TLS certificate %s: %w", cmp.Or(f.Cert, f.KeyStore), err)
	}
	switch {
	case f.ClientCA != "":
		err = trustPEM(c.clientCAs, f.ClientCA)
	case f.TrustStore != "":
		err = trustStore(c.clientCAs, f.TrustStore, f.TrustStorePassword)
	}
	if err == nil && cmp.Or(f.ClientCA, f.TrustStore) != "" && c.clientCAs.Equal(x509.NewCertPool()) {
		err = errors.New("it contains no certificate")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the trusted certificates %s: %w", cmp.Or(f.ClientCA, f.TrustStore), err)
	}
	return c, nil
}

func trustPEM(pool *x509.CertPool, path string) error {
	data, err := os.ReadFile(path)
	pool.AppendCertsFromPEM(data)
	return err
}
