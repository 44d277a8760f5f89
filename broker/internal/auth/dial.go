package auth

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
)

// DialConfig returns a client's configuration from the key stores, of which either may be missing.
// Without a trust store it trusts what the system does.
func (f Files) DialConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.KeyStore != "" {
		certificate, err := readKeyStore(f.KeyStore, f.KeyStorePassword, cmp.Or(f.KeyPassword, f.KeyStorePassword))
		if err != nil {
			return nil, fmt.Errorf("reading the TLS certificate %s: %w", f.KeyStore, err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	if f.TrustStore != "" {
		config.RootCAs = x509.NewCertPool()
		if err := trustStore(config.RootCAs, f.TrustStore, f.TrustStorePassword); err != nil {
			return nil, fmt.Errorf("reading the trusted certificates %s: %w", f.TrustStore, err)
		}
	}
	return config, nil
}
