package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/segment"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func file[T string | []byte](t *testing.T, content T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAuthenticate(t *testing.T) {
	flags := must(ParseUsers([]string{"ann:pw:a+b", "bob:p:w:", "cy:old"}))
	files := must(LoadProperties(file(t, "\ufeff# users\r\ncy = né${w}\r\n"), file(t, "b=cy\na = x , cy\n")))
	open := &Users{}
	open.AllowAnonymous(Identity{User: "guest"})
	merged := flags.Merge(files).Merge(nil)
	for _, tc := range []struct {
		users                *Users
		user, password, want string
	}{
		{merged, "ann", "pw", "{ann [a b]} true"},
		{merged, "bob", "p:w", "{bob []} true"},
		{merged, "cy", "né${w}", "{cy [a b]} true"},
		{merged, "cy", "old", "{ []} false"},
		{flags, "cy", "old", "{cy []} true"},
		{merged, "ann", "", "{ []} false"},
		{merged, "nobody", "", "{ []} false"},
		{merged, "", "", "{ []} false"},
		{merged.Merge(open), "", "", "{guest []} true"},
		{open.Merge(merged), "ann", "wrong", "{ []} false"},
		{nil, "anybody", "x", "{anybody []} true"},
	} {
		if got := fmt.Sprint(tc.users.Authenticate(tc.user, tc.password)); got != tc.want {
			t.Errorf("%q with %q: got %s, want %s", tc.user, tc.password, got, tc.want)
		}
	}
	none := must(ParseUsers(nil))
	if !none.Merge(nil).Anonymous() || !open.Anonymous() || none.Merge(merged).Anonymous() {
		t.Error("Anonymous must hold for nil and for anonymous access only")
	}
}

func TestBadUsersAreRefusedWithoutTheirSecrets(t *testing.T) {
	check := func(_ *Users, err error) {
		t.Helper()
		if err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v", err)
		}
	}
	for _, entries := range [][]string{{"s3cret"}, {":s3cret"}, {"a::s3cret"}, {"a:s3cret", "a:s3cret"}} {
		check(ParseUsers(entries))
	}
	for _, content := range []string{"s3cret", "a=ENC(s3cret)", `a=s3cret\u12`} {
		check(LoadProperties(file(t, content), ""))
	}
	check(LoadSubjects(file(t, "a=s3cret"), ""))
}

func TestByCertificate(t *testing.T) {
	users := must(LoadSubjects(file(t, "shop=cn=shop,O=Example\ninc=CN=a, O=\"Example, Inc.\"\nfleet=/CN=van\\\\d+, O=Example/"), ""))
	for _, tc := range []struct{ name, organization, want string }{
		{"shop", "Example", "shop"},
		{"a", "Example, Inc.", "inc"},
		{"van12", "Example", "fleet"},
		{"van12", "Example2", ""},
		{"shop, O=Example", "", ""},
	} {
		subject := pkix.Name{CommonName: tc.name, Organization: SplitNames(tc.organization, ";")}
		id, ok := users.ByCertificate(&x509.Certificate{RawSubject: must(asn1.Marshal(subject.ToRDNSequence()))})
		if id.User != tc.want || ok != (tc.want != "") {
			t.Errorf("%s: got %v, %v; want %q", subject, id, ok, tc.want)
		}
	}
	if _, ok := users.Authenticate("shop", ""); ok {
		t.Error("a certificate's user got in without it")
	}
}

func TestRights(t *testing.T) {
	queue := func(name string) segment.Destination { return segment.ParseDestination(name, segment.Queue) }
	rights, id := &Rights{}, Identity{User: "ann", Groups: []string{"a", "b"}}
	rights.Grant(Read, queue("orders.>"), "a")
	rights.Grant(Read, queue("mail.*"), "b")
	rights.Grant(Read, queue("public"), "*")
	rights.Grant(Read, queue(">"), "ann", "admins")
	rights.Grant(Write, queue("inbox"), "a")
	for name, want := range map[string]bool{
		"orders": true, "orders.eu.*": true, "mail.x": true, "mail.*": true, "public": true, "temp-queue://x": true, "orders.a, mail.b": true,
		"inbox": false, "mail.>": false, ">": false, "*.eu": false, "topic://orders": false, ",": false,
		"orders.a,secret": false, "secret,orders.a": false, "orders.a,topic://orders.a": false, "temp-queue://x,queue://secret": false,
	} {
		if got := rights.Allows(id, Read, queue(name)); got != want {
			t.Errorf("read %s: got %v", name, got)
		}
	}
	for name, want := range map[string]bool{
		"*.eu": true, "*.*.x": true, "*": true, "*.>": true, "orders.>": true,
		">": false, "mail.>": false, "mail.*.x": false, "secret.*": false, "topic://*.eu": false,
	} {
		if got := rights.AllowsPartOf(id, Read, queue(name)); got != want {
			t.Errorf("read some of %s: got %v", name, got)
		}
	}
	if rights.GuardTemporary(); rights.Allows(id, Read, queue("temp-queue://x")) {
		t.Error("a guarded temporary queue is open")
	}
	if !(*Rights)(nil).Allows(Identity{}, Admin, queue(">")) {
		t.Error("nil must allow everything")
	}
	if n := testing.AllocsPerRun(10, func() { rights.Allows(id, Read, queue("orders.a,mail.b")) }); n != 0 {
		t.Errorf("Allows allocates %v times", n)
	}
}

func TestThrottle(t *testing.T) {
	var throttle Throttle
	now, previous := time.Unix(1e9, 0), time.Duration(0)
	for i := range 1000 {
		if wait := throttle.Wait("2001:db8::1", now); (wait > 0) != (i > freeFailures) || wait > maxWait {
			t.Fatalf("after %d failures, logins wait %v", i, wait)
		}
		delay := throttle.Failed(fmt.Sprintf("2001:db8::%x", i), now)
		if i == 0 && delay != firstDelay || delay < previous {
			t.Fatalf("failure %d is delayed by %v, after %v", i, delay, previous)
		}
		previous = delay
	}
	if previous != maxDelay {
		t.Errorf("the delay ends at %v", previous)
	}
	other := "host"
	for slot(other) == slot("2001:db8::1") {
		other += "x"
	}
	if wait := throttle.Wait(other, now); wait != 0 {
		t.Errorf("another host waits %v", wait)
	}
	if delay := throttle.Failed("2001:db8::1", now.Add(maxFailures*forgiveEvery)); delay != firstDelay {
		t.Errorf("long after, the delay is still %v", delay)
	}
}

func FuzzNormalName(f *testing.F) {
	f.Add(`cn = a\, b ,O="x, \"y\""+OU=z`)
	f.Fuzz(func(t *testing.T, text string) {
		if once := normalName(text); normalName(once) != once {
			t.Errorf("%q became %q, and then %q", text, once, normalName(once))
		}
	})
}
