package auth

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

// A store's content says what it is: keytool writes PKCS12 whatever the file is called.
var jksMagic = []byte{0xfe, 0xed, 0xfe, 0xed}

func openJKS(data []byte, password string) (keystore.KeyStore, error) {
	store := keystore.New(keystore.WithOrderedAliases())
	if err := store.Load(bytes.NewReader(data), []byte(password)); err != nil {
		return store, fmt.Errorf("the store's password is wrong, or the file is damaged: %w", err)
	}
	return store, nil
}

func readKeyStore(path, password, keyPassword string) (tls.Certificate, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return tls.Certificate{}, err
	}
	read := keyFromPKCS12
	if bytes.HasPrefix(data, jksMagic) {
		read = keyFromJKS
	}
	key, chain, err := read(data, password, keyPassword)
	if err != nil {
		return tls.Certificate{}, err
	}
	// By way of PEM, crypto/tls checks that the key belongs to the certificate.
	var certificates []byte
	for _, der := range chain {
		certificates = append(certificates, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return tls.X509KeyPair(certificates, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

func keyFromPKCS12(data []byte, password, _ string) (key []byte, chain [][]byte, err error) {
	private, leaf, issuers, err := pkcs12.DecodeChain(data, password)
	if err != nil {
		return nil, nil, err
	}
	chain = [][]byte{leaf.Raw}
	for _, issuer := range issuers {
		chain = append(chain, issuer.Raw)
	}
	key, err = x509.MarshalPKCS8PrivateKey(private)
	return key, chain, err
}

func keyFromJKS(data []byte, password, keyPassword string) (key []byte, chain [][]byte, err error) {
	store, err := openJKS(data, password)
	if err != nil {
		return nil, nil, err
	}
	for _, alias := range store.Aliases() {
		if !store.IsPrivateKeyEntry(alias) {
			continue
		}
		entry, err := store.GetPrivateKeyEntry(alias, []byte(keyPassword))
		if err != nil {
			return nil, nil, fmt.Errorf("the password of the key %q is wrong: %w", alias, err)
		}
		for _, certificate := range entry.CertificateChain {
			chain = append(chain, certificate.Content)
		}
		return entry.PrivateKey, chain, nil
	}
	return nil, nil, errors.New("it contains no private key")
}

// trustStore trusts a store's certificates and, as Java does, those of its own keys.
func trustStore(pool *x509.CertPool, path, password string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	read := trustedInPKCS12
	if bytes.HasPrefix(data, jksMagic) {
		read = trustedInJKS
	}
	certificates, err := read(data, password)
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return err
}

func trustedInPKCS12(data []byte, password string) ([]*x509.Certificate, error) {
	if _, leaf, others, err := pkcs12.DecodeChain(data, password); err == nil {
		return append(others, leaf), nil
	}
	return pkcs12.DecodeTrustStore(data, password)
}

func trustedInJKS(data []byte, password string) ([]*x509.Certificate, error) {
	store, err := openJKS(data, password)
	if err != nil {
		return nil, err
	}
	var der []byte
	for _, alias := range store.Aliases() {
		if entry, err := store.GetTrustedCertificateEntry(alias); err == nil {
			der = append(der, entry.Certificate.Content...)
		} else if chain, err := store.GetPrivateKeyEntryCertificateChain(alias); err == nil && len(chain) > 0 {
			der = append(der, chain[0].Content...)
		}
	}
	return x509.ParseCertificates(der)
}
