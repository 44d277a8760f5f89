package main

import (
	"fmt"
	"testing"
)

// tools/interop has the migrations themselves, which need ActiveMQ.

func TestMigrateReadsAddressesAsTheyAreTyped(t *testing.T) {
	for typed, want := range map[string]string{
		"old": "tcp://old:61616", " TCP://old:1 ": "tcp://old:1", "tcp://old/": "tcp://old:61616",
		"[::1]": "tcp://[::1]:61616", "ssl://old:61617": "ssl://old:61617", "tls://old:1": "ssl://old:1",
	} {
		if end, err := migrationEnd(typed, loginFlags{}); err != nil || end.URL != want {
			t.Errorf("%q: got %q and %v, want %q", typed, end.URL, err, want)
		}
	}
}

func TestMigrateSaysWhatIsWrongWithAnAddress(t *testing.T) {
	own := serve(t).log.await(t, `openwire\W+address\W+([\d.:]+)`)
	for address, want := range map[string]string{
		"failover:(tcp://127.0.0.1:1,tcp://127.0.0.1:2)": "name the active broker",
		"tcp://ann:secret@127.0.0.1:1":                   "must be tcp://HOST:PORT",
		own:                                              "that is a WeirMQ",
	} {
		_, errs := run(t, exitFailed, "", "migrate", address, "--broker", own, "--yes")
		contains(t, errs, want, "nothing was moved")
	}
}

func TestRoutesShowsBridges(t *testing.T) {
	far := serve(t).log.await(t, `openwire\W+address\W+([\d.:]+)`)
	near := serve(t, "--config", writeFile(t, "activemq.xml", fmt.Sprintf(`<broker brokerName="near"><networkConnectors>
		<networkConnector name="move" uri="static:(tcp://%s)"/></networkConnectors></broker>`, far)))
	near.log.await(t, "a bridge is open")
	out, _ := run(t, exitOK, "", "routes", "--url", near.log.await(t, `http\W+address\W+([\d.:]+)`))
	contains(t, out, "Bridge move to localhost ("+far+") is open", "0 forwarded")
}
