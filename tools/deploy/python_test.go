package deploy

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/tools/internal/rig"
)

// python is the interpreter that sees Debian's packages.
const python = "/usr/bin/python3"

func (l lab) testPython(t *testing.T) {
	rig.Require(t, rig.Missing(exec.Command(python, "-c", "import stomp").Run(), "stomp.py", "apt-get install python3-stomp"))
	server, client, stranger := newIdentity(t, "server"), newIdentity(t, "app"), newIdentity(t, "stranger")
	tls := []string{"--tls-cert", server, "--tls-key", server}
	type attempt struct {
		args  []string
		works bool
	}
	for _, tc := range []struct {
		name     string
		flags    []string
		attempts []attempt
	}{
		{"plain", nil, []attempt{{nil, true}}},
		{"TLS", tls, []attempt{{[]string{"--ca", server}, true}, {nil, false}}},
		{"TLS with client certificates", append(tls, "--tls-client-ca", client), []attempt{
			{[]string{"--ca", server, "--identity", client}, true},
			{[]string{"--ca", server}, false},
			{[]string{"--ca", server, "--identity", stranger}, false},
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b := l.prepare(t, l.newStore(t), tc.flags...)
			must(t, b.Launch())
			must(t, b.Await(t.Context(), func(context.Context) bool { // /readyz may need a certificate
				log, _ := b.Log()
				return strings.Contains(string(log), "msg=ready")
			}))
			for _, a := range tc.attempts {
				const body = "grüße, 世界"
				client := exec.CommandContext(t.Context(), python, append([]string{"-X", "utf8", "testdata/round_trip.py", b.STOMP, body}, a.args...)...)
				var complaints strings.Builder
				client.Stderr = &complaints
				out, err := client.Output()
				if worked := err == nil && string(out) == body+"\n"; worked != a.works {
					t.Errorf("with %q: worked = %v, want %v\n%s%s%v", a.args, worked, a.works, out, &complaints, b.Explain(err))
				}
			}
		})
	}
}

// newIdentity returns a file with a self-signed certificate for loopback, and its key.
func newIdentity(t *testing.T, name string) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	path := filepath.Join(t.TempDir(), name+".pem")
	must(t, os.WriteFile(path, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), 0o600))
	return path
}
