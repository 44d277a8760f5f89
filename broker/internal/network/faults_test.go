package network_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/objstore"
)

func TestAMessageWhoseAnswerIsLostIsKeptOnce(t *testing.T) {
	b := plain(t, "b")
	between := newProxy(t, b.OpenWireAddr())
	a := plain(t, "a", connectorTo("static:(tcp://"+between.Addr().String()+")", ""))
	far := b.connect().subscribe("/queue/q")
	a.awaitDemand("queue://q", 1)
	between.deaf.Store(true)
	sender := a.connect().send("/queue/q", "once")
	far.expect("once")
	a.await("/api/v1/destinations?destination=q", `"inFlight":1`)
	between.cut()
	sender.send("/queue/q", "next")
	far.expect("next")
	a.await("/api/v1/destinations?destination=q", `"waiting":0`, `"inFlight":0`)
}

func TestARepeatIsRecognisedByTheNextOwner(t *testing.T) {
	store := broker.Options{Store: objstore.NewMemory()}
	owner := start(t, "b", "", store)
	heir := start(t, "b", "", store)
	between := newProxy(t, heir.OpenWireAddr())
	a := plain(t, "a", connectorTo("static:(tcp://"+between.Addr().String()+")", ""))
	far := heir.connect().subscribe("/queue/q")
	a.awaitDemand("queue://q", 1)
	between.deaf.Store(true)
	sender := a.connect().send("/queue/q", "once")
	far.expect("once")
	a.reload("")
	between.cut()
	check(t, owner.Close())
	a.reload(connector(heir, ""))
	sender.send("/queue/q", "next")
	far.expect("next")
}

func TestAnotherInstanceTakesABridgeOver(t *testing.T) {
	b, store := plain(t, "b"), broker.Options{Store: objstore.NewMemory()}
	owner := start(t, "a", connector(b, `duplex="true"`), store)
	heir := start(t, "a", connector(b, `duplex="true"`), store)
	far := b.connect().subscribe("/queue/out")
	near := heir.connect().subscribe("/queue/in").send("/queue/out", "before")
	far.expect("before")
	heir.await("/api/v1/bridges", `"total":1`)

	check(t, owner.Close())
	near.send("/queue/out", "after")
	far.expect("after").send("/queue/in", "back")
	near.expect("back")
	b.await("/api/v1/bridges", `"total":1`)
}

func TestMasterSlavePassesOverOneThatHangsUp(t *testing.T) {
	b := plain(t, "b")
	a := plain(t, "a", connectorTo(fmt.Sprintf("masterslave:(tcp://%s,tcp://%s)", newProxy(t, "").Addr(), b.OpenWireAddr()), ""))
	a.connect().send("/queue/q", "m")
	b.connect().subscribe("/queue/q").expect("m")
}

func TestABridgeToItsOwnClusterSaysSo(t *testing.T) {
	a := plain(t, "a")
	a.reload(connector(a, ""))
	a.connect().send("/queue/q", "m")
	a.await("/api/v1/why?destination=q", "is down: the bridge leads back to this same cluster")
	a.await("/metrics", `weirmq_bridges{state="down"} 1`)
}

func TestAMessageTooLargeForTheOtherBrokerStopsOnlyItsQueue(t *testing.T) {
	b := plain(t, "b", `<transportConnectors><transportConnector uri="tcp://127.0.0.1:0?wireFormat.maxFrameSize=10000"/></transportConnectors>`)
	a := plain(t, "a", connector(b, ""))
	far := b.connect().subscribe("/queue/large").subscribe("/queue/small")
	sender := a.connect().send("/queue/large", strings.Repeat("x", 20000))
	a.await("/api/v1/why?destination=large", "over its limit of 10000")
	sender.send("/queue/small", "m")
	far.expect("m")
}

const guarded = `<plugins>
<simpleAuthenticationPlugin><users>
  <authenticationUser username="root" password="r" groups="all"/>
  <authenticationUser username="bridge" password="b" groups="bridges"/>
</users></simpleAuthenticationPlugin>
<authorizationPlugin><map><authorizationMap><authorizationEntries>
  <authorizationEntry queue=">" read="all" write="all" admin="all"/>
  <authorizationEntry topic=">" read="all" write="all" admin="all"/>
  <authorizationEntry queue="open.>" read="bridges" write="bridges" admin="bridges"/>
  <authorizationEntry queue="readable" read="bridges"/>
  <authorizationEntry topic="ActiveMQ.Advisory.>" read="bridges" write="bridges" admin="bridges"/>
</authorizationEntries></authorizationMap></map></authorizationPlugin></plugins>`

func TestABridgeHasTheRightsOfItsUser(t *testing.T) {
	b := plain(t, "b", guarded)
	a := plain(t, "a", guarded, connector(b, `userName="bridge" password="b" remoteUserName="bridge" remotePassword="wrong"`))
	a.login, b.login = "root:r@", "root:r@"
	a.await("/api/v1/bridges", `"open":false`, "the other broker says", "password is invalid")

	a.reload(guarded + connector(b, `userName="bridge" password="b"`))
	a.connect().send("/queue/secret", "unread").send("/queue/readable", "unwritten").send("/queue/open.q", "crosses")
	b.connect().subscribe("/queue/>").expect("crosses")
	a.await("/api/v1/why?destination=secret", `"waiting":1`, "leaves it alone", "read")
	a.await("/api/v1/why?destination=readable", `"waiting":1`, "the other broker refused a message")

	a.login = "bridge:b@"
	a.awaitThat("/api/v1/bridges", func(page string) bool { return strings.Contains(page, "open.q") && !strings.Contains(page, "secret") })
}

func TestABridgeOverTLSChecksTheCertificate(t *testing.T) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, certificateErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	check(t, errors.Join(certificateErr, keyErr))
	certificate, err := x509.ParseCertificate(der)
	check(t, err)
	trusted, err := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{certificate}, "secret")
	check(t, err)
	dir := t.TempDir()
	file := func(name string, content []byte) string {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	b := start(t, "b", "", broker.Options{STOMP: "tcp://127.0.0.1:0",
		TLSCert: file("cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		TLSKey:  file("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))})
	secure := connectorTo("static:(ssl://"+b.OpenWireAddr()+")", "")

	plain(t, "wary", secure).await("/api/v1/bridges", `"open":false`, "certificate")
	a := plain(t, "a", secure, `<sslContext><sslContext trustStore="`+file("trusted.p12", trusted)+`" trustStorePassword="secret"/></sslContext>`)
	a.connect().send("/queue/q", "m")
	b.connect().subscribe("/queue/q").expect("m")
}
