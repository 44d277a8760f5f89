package httpapi_test

import (
	"net/http"
	"testing"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/objstore"
)

// The last release would deliver such a message with an empty body.
func TestAnAMQPMessageOverHTTPRaisesTheFormat(t *testing.T) {
	const message = `{"destination":"q","encoding":"amqp","bodyBase64":"AFN3oQF4"}`
	for line, body := range map[string]string{"POST /api/v1/messages": message, "POST /api/v1/import": `{"message":` + message + "}"} {
		store := objstore.NewMemory()
		in := start(t, "", broker.Options{Store: store})
		head := func() string {
			text, _, err := store.Get(t.Context(), "shards/0/head")
			if err != nil {
				t.Fatal(err)
			}
			return string(text)
		}
		in.send("q", "plain")
		contains(t, head(), `"format":1`)
		in.expect(line, body, http.StatusOK)
		contains(t, head(), `"format":2`)
	}
}
