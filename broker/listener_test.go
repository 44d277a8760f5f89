package broker

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"
)

// identity is a self-signed certificate, which is thus its own authority too.
type identity struct {
	certificate tls.Certificate
	file        string // PEM, with the key
}

func newIdentity(t *testing.T, name string) identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	der, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...)
	certificate, parseErr := tls.X509KeyPair(text, text)
	if err := errors.Join(signErr, keyErr, parseErr); err != nil {
		t.Fatal(err)
	}
	return identity{certificate, writeFile(t, name+".pem", string(text))}
}

// secure trusts only this identity, and shows a certificate whether or not the server knows its authority.
func (server identity) secure(conn net.Conn, shown tls.Certificate) *tls.Conn {
	roots := x509.NewCertPool()
	roots.AddCert(server.certificate.Leaf)
	return tls.Client(conn, &tls.Config{
		RootCAs: roots, ServerName: "localhost",
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &shown, nil },
	})
}

func askHTTP(conn net.Conn, path string) string {
	fmt.Fprintf(conn, "GET %s HTTP/1.0\r\n\r\n", path)
	answer, err := io.ReadAll(conn)
	return fmt.Sprintf("%s closed: %v", answer, err)
}

func TestTLS(t *testing.T) {
	server, ann, stranger := newIdentity(t, "server"), newIdentity(t, "ann"), newIdentity(t, "stranger")
	shown := []tls.Certificate{{}, ann.certificate, stranger.certificate}
	for name, tc := range map[string]struct {
		options  Options
		admitted [3]bool
	}{
		"no client certificates": {Options{}, [...]bool{true, true, true}},
		"required":               {Options{TLSClientCA: ann.file}, [...]bool{false, true, false}},
		"optional":               {Options{TLSClientCA: ann.file, TLSClientOptional: true}, [...]bool{true, true, false}},
	} {
		t.Run(name, func(t *testing.T) {
			tc.options.TLSCert = server.file
			b, _ := mustStart(t, tc.options)
			for i, certificate := range shown {
				greeting := make([]byte, 13)
				_, _ = io.ReadFull(server.secure(dial(t, b.OpenWireAddr()), certificate), greeting)
				for want, answer := range map[string]string{
					"CONNECTED": speak(server.secure(dial(t, b.STOMPAddr()), certificate)).logIn("", ""),
					"200 OK":    askHTTP(server.secure(dial(t, b.HTTPAddr()), certificate), "/healthz"),
					"ActiveMQ":  string(greeting),
				} {
					if strings.Contains(answer, want) != tc.admitted[i] {
						t.Errorf("client %d, looking for %s: %q", i, want, answer)
					}
				}
			}
			contains(t, speak(dial(t, b.STOMPAddr())).logIn("", ""), "closed")
		})
	}
}

func TestTLSFromTheKeyStoresOfTheFile(t *testing.T) {
	server, ann := newIdentity(t, "server"), newIdentity(t, "ann")
	keys, keysErr := pkcs12.Modern.Encode(server.certificate.PrivateKey, server.certificate.Leaf, nil, "changeit")
	trusted, trustErr := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{ann.certificate.Leaf}, "changeit")
	if err := errors.Join(keysErr, trustErr); err != nil {
		t.Fatal(err)
	}
	file := configFile(t, fmt.Sprintf(`<sslContext><sslContext keyStore="%s" keyStorePassword="changeit" trustStore="%s" trustStorePassword="changeit"/></sslContext>
		<transportConnectors><transportConnector uri="stomp+ssl://127.0.0.1:0?needClientAuth=true"/></transportConnectors>`,
		writeFile(t, "keys.p12", string(keys)), writeFile(t, "trusted.p12", string(trusted))))
	for _, moved := range []string{"", freePort} {
		b, _ := mustStart(t, Options{ConfigFile: file, STOMP: moved})
		contains(t, speak(server.secure(dial(t, b.STOMPAddr()), ann.certificate)).logIn("", ""), "CONNECTED")
		contains(t, speak(server.secure(dial(t, b.STOMPAddr()), tls.Certificate{})).logIn("", ""), "closed")
	}
}

func TestARenewedCertificateIsPickedUp(t *testing.T) {
	old, renewed := newIdentity(t, "old"), newIdentity(t, "renewed")
	b, _ := mustStart(t, Options{TLSCert: old.file})
	early := speak(old.secure(dial(t, b.STOMPAddr()), tls.Certificate{}))
	contains(t, early.logIn("", ""), "CONNECTED")
	if err := os.Rename(renewed.file, old.file); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the new certificate", func() bool {
		conn := renewed.secure(dial(t, b.STOMPAddr()), tls.Certificate{})
		defer conn.Close()
		return conn.Handshake() == nil
	})
	contains(t, early.ask("SEND\ndestination:/queue/q\nreceipt:1\n\n"), "RECEIPT")
}

func TestConnectionLimit(t *testing.T) {
	b, log := mustStart(t, Options{
		ConfigFile: configFile(t, `<transportConnectors><transportConnector uri="stomp://127.0.0.1:0?maximumConnections=2"/></transportConnectors>`),
	})
	first := connect(t, b)
	connect(t, b)
	for range 3 {
		contains(t, speak(dial(t, b.STOMPAddr())).next(), "ERROR", "limit of 2 connections (maximumConnections)")
	}
	if n := strings.Count(log.String(), "refusing clients"); n != 1 {
		t.Errorf("%d lines in the log", n)
	}
	contains(t, get(t, "http://"+b.HTTPAddr()+"/metrics"), `weirmq_connections_refused_total{protocol="stomp"} 3`)
	first.Close()
	eventually(t, "room for another", func() bool { return strings.HasPrefix(speak(dial(t, b.STOMPAddr())).logIn("", ""), "CONNECTED") })
}

func TestFrameLimitOfTheFile(t *testing.T) {
	b, log := mustStart(t, Options{ConfigFile: configFile(t, `<transportConnectors>
		<transportConnector uri="stomp://127.0.0.1:0?wireFormat.maxFrameSize=2000"/>
		<transportConnector uri="tcp://127.0.0.1:0?wireFormat.maxFrameSize=3000"/></transportConnectors>`)})
	c := connect(t, b)
	contains(t, c.ask("SEND\ndestination:q\nreceipt:1\n\n"+strings.Repeat("x", 1900)), "RECEIPT")
	contains(t, c.ask("SEND\ndestination:q\ncontent-length:2001\n\n"), "ERROR", "limit of 2000 bytes in a frame (maxFrameSize)")
	fmt.Fprint(dial(t, b.OpenWireAddr()), "\x00\x00\x10\x00\x01ActiveMQ")
	eventually(t, "the OpenWire frame's refusal", func() bool { return strings.Contains(log.String(), "limit of 3000") })
}

func TestBytesBeforeALogin(t *testing.T) {
	b, _ := mustStart(t, Options{})
	contains(t, speak(dial(t, b.STOMPAddr())).ask("CONNECT\ncontent-length:65537\n\n"), "ERROR", "limit of 65536 bytes before the login")
	contains(t, askHTTP(dial(t, b.HTTPAddr()), "/"+strings.Repeat("x", 72<<10)), "431")
}

func TestHTTPConnectionsCountUntilTheyEnd(t *testing.T) {
	b, _ := mustStart(t, Options{MaxConnections: 1})
	held := dial(t, b.HTTPAddr())
	refusal, _ := io.ReadAll(dial(t, b.HTTPAddr()))
	contains(t, string(refusal), "503", "maximumConnections")
	contains(t, askHTTP(held, "/healthz"), "200 OK")
	eventually(t, "room for another", func() bool { return strings.Contains(askHTTP(dial(t, b.HTTPAddr()), "/healthz"), "200 OK") })
}

func TestHealthProbesLeaveNoTrace(t *testing.T) {
	loopback := []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	for name, o := range map[string]Options{"plain": {}, "TLS": {TLSCert: newIdentity(t, "server").file}, "PROXY": {TrustedProxies: loopback}} {
		t.Run(name, func(t *testing.T) {
			b, log := mustStart(t, o)
			before := log.String()
			for _, address := range []string{b.OpenWireAddr(), b.STOMPAddr(), b.HTTPAddr()} {
				reset := dial(t, address).(*net.TCPConn) // as HAProxy ends its checks
				if err := errors.Join(reset.SetLinger(0), reset.Close()); err != nil {
					t.Fatal(err)
				}
				polite := dial(t, address).(*net.TCPConn)
				if err := polite.CloseWrite(); err != nil {
					t.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, polite)
			}
			eventually(t, "the probes to end", func() bool {
				return b.listeners[0].open.Load()+b.listeners[1].open.Load()+b.listeners[2].open.Load() == 0
			})
			if added := strings.TrimPrefix(log.String(), before); added != "" {
				t.Errorf("the probes were logged:\n%s", added)
			}
		})
	}
}

// listenWith runs the accept loop alone, with a protocol of the test's.
func listenWith(t *testing.T, o Options, serve func(client)) (address string, log *logBook) {
	t.Helper()
	o, log = forTest(o)
	b, _, _ := plan(t, o)
	socket, err := b.endpoints[0].listen()
	if err != nil {
		t.Fatal(err)
	}
	b.log = o.Logger
	l := b.newListener(b.endpoints[0], socket)
	l.serve = func(_ context.Context, c client) { serve(c) }
	var group sync.WaitGroup
	group.Go(func() { l.accept(t.Context(), &group) })
	t.Cleanup(func() {
		socket.Close()
		group.Wait()
	})
	return socket.Addr().String(), log
}

// echoClient answers a frame with the frame, and with who sent it.
func echoClient(c client) {
	frame := speak(c.conn).next()
	if frame == "fail" {
		panic("a protocol's bug")
	}
	fmt.Fprintf(c.conn, "%q from %s", frame, c.conn.RemoteAddr())
	if c.certificate != nil {
		fmt.Fprint(c.conn, " as ", c.certificate.Subject.CommonName)
	}
	fmt.Fprint(c.conn, "\x00")
}

func TestPROXYHeadersAreBelievedOnlyFromTrustedNetworks(t *testing.T) {
	const header = "PROXY TCP4 192.0.2.7 192.0.2.1 4711 61613\r\n"
	trusted := Options{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}
	address, _ := listenWith(t, trusted, echoClient)
	contains(t, speak(dial(t, address)).ask(header+"hello"), `"hello" from 192.0.2.7:4711`)
	contains(t, speak(dial(t, address)).ask("hello"), `"hello" from 127.0.0.1:`)

	address, _ = listenWith(t, Options{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}, echoClient)
	contains(t, speak(dial(t, address)).ask(header+"hello"), `"PROXY TCP4`, `hello" from 127.0.0.1:`)

	server, ann := newIdentity(t, "server"), newIdentity(t, "ann")
	trusted.TLSCert, trusted.TLSClientCA = server.file, ann.file
	address, _ = listenWith(t, trusted, echoClient)
	conn := dial(t, address)
	fmt.Fprint(conn, header)
	contains(t, speak(server.secure(conn, ann.certificate)).ask("hello"), `"hello" from 192.0.2.7:4711 as ann`)
}

func TestAPanicEndsOnlyItsConnection(t *testing.T) {
	address, log := listenWith(t, Options{}, echoClient)
	bystander := speak(dial(t, address))
	contains(t, speak(dial(t, address)).ask("fail"), "closed")
	contains(t, log.String(), "a protocol's bug")
	contains(t, bystander.ask("hello"), `"hello"`)
}
