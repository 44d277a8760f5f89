package broker

import (
	"testing"

	"github.com/coder/websocket"
)

func TestAWebSocketConnectorTakesAnyPathAndHasNoAPI(t *testing.T) {
	b, _ := mustStart(t, Options{ConfigFile: configFile(t, `<transportConnectors><transportConnector uri="ws://127.0.0.1:61614"/></transportConnectors>`)})
	address := b.address(webSocketProtocol)
	ws, _, err := websocket.Dial(t.Context(), "ws://"+address+"/any", nil) //nolint:bodyclose // Dial closes it
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = ws.CloseNow() }()
	contains(t, speak(websocket.NetConn(t.Context(), ws, websocket.MessageText)).logIn("", ""), "CONNECTED")
	contains(t, get(t, "http://"+address+"/api/v1/overview"), "426")
}

func TestABadOriginStopsTheStart(t *testing.T) {
	contains(t, startError(t, Options{AllowOrigins: []string{"*"}}), "--allow-origin", "https://app.example.com")
}
