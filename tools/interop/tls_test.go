package interop

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/tools/internal/port"
)

const storePassword = "changeit"

func keytool(t *testing.T, dir, args string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "keytool", strings.Fields(args+" -J-XX:TieredStopAtLevel=1 -storetype JKS -storepass "+storePassword)...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("keytool %s: %v\n%s", args, err, output)
	}
}

// testTLS uses JKS stores as keytool makes them, on one connector that needs a client certificate and one that does not.
func testTLS(t *testing.T, classes string) {
	dir := t.TempDir()
	for _, name := range []string{"broker", "client"} {
		keytool(t, dir, fmt.Sprintf("-genkeypair -keyalg EC -dname CN=%s -ext san=ip:127.0.0.1 -alias %[1]s -keystore %[1]s.ks -keypass %s", name, storePassword))
		keytool(t, dir, fmt.Sprintf("-exportcert -alias %s -keystore %[1]s.ks -file %[1]s.der", name))
		keytool(t, dir, fmt.Sprintf("-importcert -noprompt -alias %s -keystore trusted.ts -file %[1]s.der", name))
	}
	var open, strict string
	if err := port.Reserve(&open, &strict); err != nil {
		t.Fatal(err)
	}
	config := filepath.Join(dir, "activemq.xml")
	if err := os.WriteFile(config, fmt.Appendf(nil, `<broker>
<sslContext><sslContext keyStore="%s/broker.ks" keyStorePassword="%s" trustStore="%[1]s/trusted.ts" trustStorePassword="%[2]s"/></sslContext>
<plugins><simpleAuthenticationPlugin><users>
  <authenticationUser username="ann" password="%[2]s" groups="users"/>
</users></simpleAuthenticationPlugin></plugins>
<transportConnectors>
  <transportConnector name="open" uri="ssl://%s"/>
  <transportConnector name="strict" uri="ssl://%s?needClientAuth=true"/>
</transportConnectors></broker>`, dir, storePassword, open, strict), 0o600); err != nil {
		t.Fatal(err)
	}
	b, err := broker.Start(t.Context(), broker.Options{StoreURL: "mem://", ConfigFile: config, HTTP: "off", Peer: "127.0.0.1:0",
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	output, err := java(t, classes, "Secure", filepath.Join(dir, "trusted.ts"), filepath.Join(dir, "client.ks"), storePassword, open, strict).Output()
	if got := strings.Join(strings.Fields(string(output)), " "); err != nil || got != "passed passed refused passed" {
		t.Errorf("got %q and %v, want a refusal only where a certificate is needed and none is shown", got, err)
	}
}
