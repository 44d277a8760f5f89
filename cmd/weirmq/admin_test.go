package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// member is one of three instances on a store.
type member struct {
	server
	url, stomp string
}

// serveOnOneStore returns the owner first, and points the commands at the last.
func serveOnOneStore(t *testing.T, flags ...string) (all []member, store string) {
	t.Helper()
	store = "file://" + t.TempDir()
	for range 3 {
		s := serve(t, append([]string{"--store", store}, flags...)...)
		all = append(all, member{s, s.log.await(t, `http\W+address\W+([\d.:]+)`), os.Getenv("WEIRMQ_SERVER")})
	}
	t.Setenv("WEIRMQ_URL", all[2].url)
	return all, store
}

func (m member) get(t *testing.T, path, user string) string {
	t.Helper()
	response, err := http.Get("http://" + user + "@" + m.url + path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func (m member) wantMetric(t *testing.T, series string, want int64) {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (.*)`).FindStringSubmatch(m.get(t, "/metrics", "ann:a"))
	if match == nil {
		t.Fatalf("there is no %s", series)
	}
	if got, _ := strconv.ParseFloat(match[1], 64); got != float64(want) {
		t.Errorf("%s is %s, want %d", series, match[1], want)
	}
}

// mount replaces a folder's files at once, as Kubernetes does with a secret's.
func mount(t *testing.T, folder string, files map[string]string) {
	t.Helper()
	version, err := os.MkdirTemp(folder, "..")
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(version, name), []byte(text), 0o600))
		_ = os.Symlink(filepath.Join("..data", name), filepath.Join(folder, name)) // it is there after the first time
	}
	if err = errors.Join(err, os.Symlink(version, folder+"/..next"), os.Rename(folder+"/..next", folder+"/..data")); err != nil {
		t.Fatal(err)
	}
}

func TestWhoPurgedTheQueue(t *testing.T) {
	all, _ := serveOnOneStore(t, "--user=ann:a:ops,bob:b:apps", "--admin-group=ops")
	log := all[2].log
	t.Setenv("WEIRMQ_USER", "bob:b")
	run(t, exitOK, "a\nb\nc\n", "send", "orders")
	shows(t, words("browse orders"), " c\n")
	for _, line := range []string{"purge orders -y", "move orders other -y", "delete orders -y", "retry -y", "import", "backup file://" + t.TempDir()} {
		_, refusal := run(t, exitFailed, "", words(line)...)
		contains(t, refusal, `user "bob" is not in the group ops`)
	}
	log.await(t, `WARN msg=audit action=purge user=bob remote=127.0.0.1:\d+ .*orders.* error=.*not in the group`)
	contains(t, all[0].get(t, "/api/v1/me", "bob:b"), `"user":"bob","groups":["apps"],"mayChange":false`, `"formats":[1,2]`)
	contains(t, all[0].get(t, "/api/v1/me?destination=orders", "ann:a"), `"mayChange":true`, `"here":{"read":true,"write":true,"admin":true}`)

	shows(t, words("purge orders -y --user ann:a"), "Deleted 3 messages.")
	log.await(t, `INFO msg=audit action=purge user=ann remote=127.0.0.1:\d+ protocol=http target=".*destination=orders.*" count=3\n`)
	shows(t, words("delete orders -y --user ann:a"))
	log.await(t, `INFO msg=audit action=delete user=ann .*destination=orders`)

	run(t, exitOK, "", words("send /topic/ActiveMQ.Scheduler.Management x -H AMQ_SCHEDULER_ACTION=removeall")...)
	log.await(t, `INFO msg=audit action=unschedule user=bob remote=127.0.0.1:\d+ protocol=stomp target="AMQ_SCHEDULER_ACTION=removeall"`)

	all[1].wantMetric(t, "weirmq_logins_failed_total", 0)
	run(t, exitFailed, "", "send", "orders", "x", "--server", all[1].stomp, "--user", "ann:guess-1")
	run(t, exitFailed, "", "stats", "--url", all[1].url, "--user", "eve\nlevel=INFO:guess-2")
	all[1].log.await(t, `WARN msg=audit action=login user=ann remote=127.0.0.1:\d+ protocol=stomp`)
	all[1].log.await(t, `WARN msg=audit action=login user="eve\\nlevel=INFO" remote=127.0.0.1:\d+ protocol=http`)
	all[1].wantMetric(t, "weirmq_logins_failed_total", 2)
	if text := all[1].log.String(); strings.Contains(text, "guess-") || strings.Contains(text, "every user can purge") {
		t.Errorf("a password or a needless warning is in:\n%s", text)
	}
}

func TestNoLogLevelHidesTheAuditLog(t *testing.T) {
	var out strings.Builder
	log, audit := (&serveCommand{LogLevel: 8}).loggers(&out)
	log.Warn("hidden")
	if audit.Info("audit"); !strings.Contains(out.String(), "msg=audit") || strings.Contains(out.String(), "hidden") {
		t.Error(out.String())
	}
}

func TestAUserIsRemovedFromAMountedSecret(t *testing.T) {
	secret := t.TempDir()
	mount(t, secret, map[string]string{"users": "ann=a\nbob=b\ncy=c\ndee=d\n", "groups": "ops=ann,cy\n"})
	all, _ := serveOnOneStore(t, "--users-file", secret+"/users", "--groups-file", secret+"/groups")
	contains(t, all[0].log.String(), "every user can purge")
	run(t, exitOK, "held\n", words("send jobs --user ann:a")...)
	logIn := func(at member, user, then string) *output {
		conn, err := net.Dial("tcp", at.stomp)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		heard := newOutput()
		go func() { _, _ = io.Copy(heard, conn); fmt.Fprint(heard, "closed") }()
		fmt.Fprintf(conn, "CONNECT\naccept-version:1.2\nlogin:%s\npasscode:%.1[1]s\n\n\x00SUBSCRIBE\nid:1\nack:client\nreceipt:1\ndestination:/queue/%s\n\n\x00", user, then)
		heard.await(t, "RECEIPT")
		return heard
	}
	removed, demoted, rekeyed := logIn(all[1], "bob", "jobs"), logIn(all[0], "cy", "idle"), logIn(all[2], "dee", "later")
	removed.await(t, "held")

	mount(t, secret, map[string]string{"users": "ann=a\nbob\n", "groups": "ops=ann\n"})
	for _, m := range all {
		m.log.await(t, `WARN msg=audit action=reload target=.*users.* error=.*nothing after the user's name`)
		m.wantMetric(t, `weirmq_reload_failing{files="configuration"}`, 1)
	}
	run(t, exitOK, "", words("stats --user bob:b")...)

	mount(t, secret, map[string]string{"users": "\uFEFFann = a\r\ncy=c\r\ndee=new\r\n", "groups": "ops=ann\n"})
	removed.await(t, `(?s)ERROR.*users have changed.*closed`)
	demoted.await(t, `(?s)ERROR.*users have changed.*closed`)
	all[1].log.await(t, `msg=audit action=revoke target="user=bob" count=1`)
	for _, m := range all {
		m.log.await(t, `INFO msg=audit action=reload`)
		m.wantMetric(t, `weirmq_reload_failing{files="configuration"}`, 0)
		m.wantMetric(t, `weirmq_reloads_failed_total{files="configuration"}`, 1)
		run(t, exitFailed, "", "stats", "--user", "bob:b", "--url", m.url)
	}
	shows(t, words("receive jobs -n 1 --user dee:new"), "held")
	run(t, exitOK, "still-here\n", words("send later --user ann:a")...)
	rekeyed.await(t, "still-here")
}

// certificatePEM returns a certificate of 127.0.0.1, and the same with its key.
func certificatePEM(t *testing.T, expiry time.Time) (public, whole string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1), IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: expiry}
	der, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(signErr, keyErr); err != nil {
		t.Fatal(err)
	}
	public = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	return public, public + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

func TestACertificateIsRenewedInAMountedSecret(t *testing.T) {
	const expiry = "weirmq_certificate_expiry_time_seconds"
	soon, later, secret := time.Now().Add(time.Hour), time.Now().AddDate(0, 3, 0), t.TempDir()
	oldCA, old := certificatePEM(t, soon)
	newCA, renewed := certificatePEM(t, later)
	mount(t, secret, map[string]string{"tls.pem": old})
	all, _ := serveOnOneStore(t, "--tls-cert", secret+"/tls.pem", "--http", "tcp://127.0.0.1:0")
	for _, step := range []struct {
		content, log, trusted string
		expiry                time.Time
		failing               int64
	}{{newCA, "WARN", oldCA, soon, 1}, {renewed, "INFO", newCA, later, 0}} {
		mount(t, secret, map[string]string{"tls.pem": step.content})
		for _, m := range all {
			m.log.await(t, step.log+` msg=audit action=reload target=.*tls.pem`)
			m.wantMetric(t, expiry, step.expiry.Unix())
			m.wantMetric(t, `weirmq_reload_failing{files="tls"}`, step.failing)
			run(t, exitOK, "", "send", "q", "m", "--server", m.stomp, "--ca", writeFile(t, "ca.pem", step.trusted))
		}
	}
}
