package broker

import (
	"crypto/tls"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
)

func TestAnAutoConnectorTellsProtocolsApart(t *testing.T) {
	b, _ := mustStart(t, Options{ConfigFile: configFile(t, connectors("auto://127.0.0.1:0"))})
	for opening, want := range map[string]string{
		"AMQP\x03\x01\x00\x00":         "AMQP\x03",
		"CONNECT\n\n\x00":              "CONNECTED",
		"\x00\x00\x00\x20\x01ActiveMQ": "ActiveMQ",
	} {
		conn, answer := dial(t, b.OpenWireAddr()), make([]byte, 13)
		if _, err := io.WriteString(conn, opening); err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadFull(conn, answer); err != nil || !strings.Contains(string(answer), want) {
			t.Errorf("%q was answered with %q, %v", opening, answer, err)
		}
	}
}

func connectors(uris ...string) string {
	return `<transportConnectors><transportConnector uri="` + strings.Join(uris, `"/><transportConnector uri="`) + `"/></transportConnectors>`
}

func TestAConnectorThatTheFirstReleaseIgnoredNeverStopsAStart(t *testing.T) {
	taken, err := net.Listen("tcp", freePort)
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for uri, reason := range map[string]string{
		"amqp://" + taken.Addr().String(): "cannot listen",
		"amqp://0.0.0.0:0":                "without a password",
		"amqp+ssl://127.0.0.1:0":          "no certificate",
		"amqp://127.0.0.1:0?colour=red":   "stays closed",
	} {
		o, log := forTest(Options{ConfigFile: configFile(t, connectors(uri)), OpenWire: "off", STOMP: "off", HTTP: "off", Peer: "off"})
		o.FreePorts = false
		b, err := Start(t.Context(), o)
		if err != nil {
			t.Fatalf("%s: %v", uri, err)
		}
		if contains(t, log.String(), "level=WARN", reason); b.AMQPAddr() != "" || b.Close() != nil {
			t.Errorf("%s was opened", uri)
		}
	}
	contains(t, startError(t, Options{AMQP: taken.Addr().String()}), "cannot listen for amqp")
}

func TestTheAMQPFlagKeepsTheOptionsOfTheFile(t *testing.T) {
	b, _ := mustStart(t, Options{AMQP: freePort, ConfigFile: configFile(t, connectors("amqp://127.0.0.1:1?wireFormat.allowNonSaslConnections=false"))})
	conn := dial(t, b.AMQPAddr())
	_, _ = io.WriteString(conn, "AMQP\x00\x01\x00\x00") // a failure shows in the answer
	if answer, err := io.ReadAll(conn); string(answer) != "AMQP\x03\x01\x00\x00" {
		t.Errorf("got %q, %v", answer, err)
	}
}

func TestAMQPLogsInByCertificate(t *testing.T) {
	server, ann := newIdentity(t, "server"), newIdentity(t, "ann")
	file := configFile(t, `<plugins><jaasDualAuthenticationPlugin configuration="plain" sslConfiguration="tls"/></plugins>`)
	for name, text := range map[string]string{
		"login.config": `plain { org.apache.activemq.jaas.PropertiesLoginModule required
			org.apache.activemq.jaas.properties.user="users" org.apache.activemq.jaas.properties.group="groups"; };
			tls { org.apache.activemq.jaas.TextFileCertificateLoginModule required
			org.apache.activemq.jaas.textfiledn.user="subjects" org.apache.activemq.jaas.textfiledn.group="groups"; };`,
		"users": "bob=secret", "subjects": "ann=CN=ann", "groups": "staff=ann,bob",
	} {
		if err := os.WriteFile(filepath.Join(filepath.Dir(file), name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	b, _ := mustStart(t, Options{AMQP: freePort, ConfigFile: file, TLSCert: server.file, TLSClientCA: ann.file, TLSClientOptional: true})
	for i, shown := range []tls.Certificate{ann.certificate, {}} {
		conn, err := amqp.NewConn(t.Context(), server.secure(dial(t, b.AMQPAddr()), shown), &amqp.ConnOptions{SASLType: amqp.SASLTypeExternal("")})
		if err == nil {
			conn.Close()
		}
		if (err == nil) != (i == 0) {
			t.Errorf("client %d: %v", i, err)
		}
	}
}
