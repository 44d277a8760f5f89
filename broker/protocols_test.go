package broker

import (
	"io"
	"strings"
	"testing"
)

func TestAnAutoConnectorTellsProtocolsApart(t *testing.T) {
	b, _ := mustStart(t, Options{ConfigFile: configFile(t, `<transportConnectors><transportConnector uri="auto://127.0.0.1:0"/></transportConnectors>`)})
	for opening, want := range map[string]string{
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
