package mqtt_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	three "github.com/eclipse/paho.mqtt.golang"

	"github.com/weirmq/weirmq/broker"
)

func await(token three.Token) error {
	if !token.WaitTimeout(testLimit) {
		return errors.New("the client got no answer")
	}
	return token.Error()
}

// roundTrip has Eclipse's client for the older versions send to itself at every QoS.
func roundTrip(t *testing.T, options *three.ClientOptions) {
	t.Helper()
	messages := make(chan three.Message, 3)
	c := three.NewClient(options.SetAutoReconnect(false))
	must(t, await(c.Connect()))
	defer c.Disconnect(0)
	must(t, await(c.Subscribe("echo/#", 2, func(_ three.Client, m three.Message) { messages <- m })))
	for qos := range byte(3) {
		payload := make([]byte, 100_000*int(qos))
		must(t, await(c.Publish("echo/a b", qos, false, payload)))
		m := next(t, messages)
		equal(t, "the message", []any{m.Topic(), m.Qos(), len(m.Payload())}, []any{"echo/a b", qos, len(payload)})
	}
}

func TestOlderVersionsOnEveryTransport(t *testing.T) {
	b := start(t, broker.Options{MQTT: "127.0.0.1:0"}, connector("auto://127.0.0.1:61616"))
	for _, url := range []string{"tcp://" + b.MQTTAddr(), "tcp://" + b.OpenWireAddr(), "ws://" + b.HTTPAddr() + "/mqtt"} {
		for _, version := range []uint{3, 4} {
			t.Run(fmt.Sprint(url[:2], version), func(t *testing.T) {
				roundTrip(t, three.NewClientOptions().AddBroker(url).SetProtocolVersion(version).SetClientID("c").SetCleanSession(version == 3))
			})
		}
	}
}

func TestClientCertificates(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "device"}, DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	der, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...)
	certificate, parseErr := tls.X509KeyPair(text, text)
	file := filepath.Join(t.TempDir(), "both.pem")
	must(t, errors.Join(signErr, keyErr, parseErr, os.WriteFile(file, text, 0o600)))

	b := start(t, broker.Options{TLSCert: file, TLSClientCA: file}, connector("mqtt+nio+ssl://127.0.0.1:8883?needClientAuth=true"))
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	config.RootCAs.AddCert(certificate.Leaf)
	options := three.NewClientOptions().AddBroker("tls://" + b.MQTTAddr()).SetTLSConfig(config)
	if await(three.NewClient(options).Connect()) == nil {
		t.Error("a client without a certificate got in")
	}
	config.Certificates = []tls.Certificate{certificate}
	roundTrip(t, options)
}
