package auth

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
)

// Files names a server's certificate and the authorities whose client
// certificates it trusts, as PEM files or as Java key stores (JKS or PKCS12).
// Where both are given, PEM wins.
type Files struct {
	Cert, Key, ClientCA string // Key may be empty if Cert holds the key too

	KeyStore, KeyStorePassword, KeyPassword string
	TrustStore, TrustStorePassword          string
}

// Certificates serves TLS from files. It is safe for concurrent use.
type Certificates struct {
	files   Files
	current atomic.Pointer[credentials]
}

type credentials struct {
	certificate tls.Certificate
	clientCAs   *x509.CertPool
}

// NewCertificates reads the files for the first time.
func NewCertificates(files Files) (*Certificates, error) {
	c := &Certificates{files: files}
	return c, c.Reload()
}

// Reload reads the files again, for later handshakes. After an error the old ones stay in use.
func (c *Certificates) Reload() error {
	renewed, err := c.files.read()
	if err == nil {
		c.current.Store(renewed)
	}
	return err
}

// Paths returns the files that are read. Some may be empty.
func (c *Certificates) Paths() []string {
	f := c.files
	return []string{cmp.Or(f.Cert, f.KeyStore), f.Key, cmp.Or(f.ClientCA, f.TrustStore)}
}

// Expiry returns when the first certificate of the server's chain runs out.
func (c *Certificates) Expiry() (first time.Time) {
	for _, der := range c.current.Load().certificate.Certificate {
		if parsed, err := x509.ParseCertificate(der); err == nil && (first.IsZero() || parsed.NotAfter.Before(first)) {
			first = parsed.NotAfter
		}
	}
	return first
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
		latest, config := c.current.Load(), base.Clone()
		config.Certificates, config.ClientCAs = []tls.Certificate{latest.certificate}, latest.clientCAs
		return config, nil
	}
	return base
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
