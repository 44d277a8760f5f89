package auth

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

func selfSigned(name string) tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{"broker"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
}

func asPEM(c tls.Certificate) []byte {
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Leaf.Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(c.PrivateKey))})...)
}

// handshake connects a client that trusts only one server, and returns the errors of both ends.
func handshake(config *tls.Config, server, client tls.Certificate) error {
	near, far := net.Pipe()
	roots := x509.NewCertPool()
	roots.AddCert(server.Leaf)
	done := make(chan error)
	go func() {
		conn := tls.Client(near, &tls.Config{RootCAs: roots, ServerName: "broker",
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &client, nil }})
		err := conn.Handshake()
		_, _ = io.Copy(io.Discard, near)
		done <- err
	}()
	// A pipe has no buffer, so two ends that write at once wait for this deadline, on synctest's clock.
	_ = far.SetDeadline(time.Now().Add(time.Millisecond))
	err := tls.Server(far, config).Handshake()
	far.Close()
	return errors.Join(err, <-done)
}

func TestStoreFormats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client, stranger := selfSigned("server"), selfSigned("client"), selfSigned("client")
		var jks bytes.Buffer
		store := keystore.New()
		if err := errors.Join(
			store.SetPrivateKeyEntry("key", keystore.PrivateKeyEntry{
				PrivateKey:       must(x509.MarshalPKCS8PrivateKey(server.PrivateKey)),
				CertificateChain: []keystore.Certificate{{Type: "X509", Content: server.Leaf.Raw}},
			}, []byte("key-s3cret")),
			store.SetTrustedCertificateEntry("client", keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X509", Content: client.Leaf.Raw}}),
			store.Store(&jks, []byte("s3cret")),
		); err != nil {
			t.Fatal(err)
		}
		for name, files := range map[string]Files{
			"PEM": {Cert: file(t, asPEM(server)), ClientCA: file(t, asPEM(client))},
			"JKS": {KeyStore: file(t, jks.Bytes()), TrustStore: file(t, jks.Bytes()), KeyPassword: "key-s3cret"},
			"PKCS12": {
				KeyStore:   file(t, must(pkcs12.Modern.Encode(server.PrivateKey, server.Leaf, nil, "s3cret"))),
				TrustStore: file(t, must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{client.Leaf}, "s3cret"))),
			},
		} {
			files.KeyStorePassword, files.TrustStorePassword = "s3cret", "s3cret"
			config := must(NewCertificates(files)).Config(tls.RequireAndVerifyClientCert)
			if err := handshake(config, server, client); err != nil {
				t.Errorf("%s: %v", name, err)
			}
			if handshake(config, server, stranger) == nil || handshake(config, server, tls.Certificate{}) == nil {
				t.Errorf("%s: a client got in without a trusted certificate", name)
			}
			files.KeyStorePassword, files.ClientCA = "wrong-s3cret", file(t, "")
			if _, err := NewCertificates(files); err == nil || strings.Contains(err.Error(), "s3cret") {
				t.Errorf("%s with a wrong password or no authority: %v", name, err)
			}
		}
	})
}

func TestRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := selfSigned("old")
		time.Sleep(time.Minute)
		renewed, path := selfSigned("renewed"), file(t, asPEM(old))
		certificates := must(NewCertificates(Files{Cert: path}))
		config := certificates.Config(tls.NoClientCert)
		for _, step := range []struct {
			content []byte
			usable  bool
			want    tls.Certificate
		}{{[]byte("half written"), false, old}, {asPEM(renewed), true, renewed}} {
			if err := os.WriteFile(path, step.content, 0o600); err != nil {
				t.Fatal(err)
			}
			if err := certificates.Reload(); step.usable != (err == nil) {
				t.Errorf("%.12s: %v", step.content, err)
			}
			if err := handshake(config, step.want, tls.Certificate{}); err != nil || !certificates.Expiry().Equal(step.want.Leaf.NotAfter) {
				t.Errorf("expected %s: %v, until %v", step.want.Leaf.Subject, err, certificates.Expiry())
			}
		}
	})
}
