package main

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"
)

func TestLinesGoThroughInOrder(t *testing.T) {
	serve(t)
	var lines strings.Builder
	for i := range 3000 {
		fmt.Fprintln(&lines, "line", i)
	}
	_, errs := run(t, exitOK, lines.String(), "send", "orders")
	contains(t, errs, "3000 messages confirmed")
	if out, _ := run(t, exitOK, "", "receive", "queue://orders", "--count=3000"); out != lines.String() {
		t.Errorf("received %d bytes of %d", len(out), lines.Len())
	}
	if out, _ := run(t, exitOK, "", "receive", "/queue/orders", "--timeout=50ms"); out != "" {
		t.Errorf("left over: %q", out)
	}
	_, errs = run(t, exitFailed, "", "receive", "orders", "--timeout=1ms", "--count=2")
	contains(t, errs, "only 0 of 2 messages")
}

func TestInputAsPeopleSaveIt(t *testing.T) {
	serve(t)
	for _, input := range []string{"a\né\n", "\uFEFFa\r\né\r\n", "a\n\n\né", "\xff\xfea\x00\r\x00\n\x00\xe9\x00"} {
		_, errs := run(t, exitOK, input, "send", "q")
		if out, _ := run(t, exitOK, "", "receive", "q", "-n2"); out != "a\né\n" || errs != "2 messages confirmed\n" {
			t.Errorf("%q came out as %q, with %s", input, out, errs)
		}
	}
}

func TestHeadersSelectorsAndJSON(t *testing.T) {
	serve(t)
	run(t, exitOK, "", "send", "q", "west", "-H", "region=us", "--non-persistent")
	run(t, exitOK, "", "send", "q", "<east>\u009b", "-H", "region: eu", "-H", `note=a:b,c\d=e`)
	run(t, exitOK, "\x00\xff\n", "send", "q", "-Hregion=eu")
	out, _ := run(t, exitOK, "", "receive", "q", "--selector", "region = 'eu'", "--json", "-n2")
	contains(t, out, `"destination":"/queue/q"`, `"note":"a:b,c\\d=e"`, `"persistent":"true"`, `"body":"<east>\u009b"`, `"bodyBase64":"AP8="`)
	if out, _ = run(t, exitOK, "", "receive", "q", "--json", "-n1"); !strings.Contains(out, "west") || strings.Contains(out, `"persistent":"true"`) {
		t.Errorf("received %s", out)
	}
	_, errs := run(t, exitFailed, "", "receive", "q", "--selector", "region = ")
	contains(t, errs, "selector")
}

func TestReceiveTakesNoMoreThanAsked(t *testing.T) {
	serve(t)
	run(t, exitOK, strings.Repeat("x\n", 700), "send", "q")
	for _, n := range []int{1, 1, 5, 350, 343} {
		out, _ := run(t, exitOK, "", "receive", "q", "--json", fmt.Sprint("--count=", n))
		if strings.Count(out, "\n") != n || strings.Contains(out, "redelivered") {
			t.Fatalf("asked for %d, and received:\n%.1000s", n, out)
		}
	}
}

type brokenPipe struct{}

func (brokenPipe) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestWhatCannotBePrintedIsNotAcknowledged(t *testing.T) {
	serve(t)
	run(t, exitOK, "", "send", "q", "kept")
	if code := Run(t.Context(), []string{"receive", "q"}, Stdio{Out: brokenPipe{}, Err: io.Discard}); code != exitFailed {
		t.Errorf("exit code %d", code)
	}
	out, _ := run(t, exitOK, "", "receive", "q", "-n1")
	contains(t, out, "kept")
}

type terminal struct{ *output }

func (terminal) Stat() (fs.FileInfo, error) {
	return fstest.MapFS{"tty": {Mode: fs.ModeDevice | fs.ModeCharDevice}}.Stat("tty")
}

func TestATerminalGetsNoControlCharacters(t *testing.T) {
	serve(t)
	const body = "\x1b[2J\r\u202e\xffé"
	run(t, exitOK, body+"\n"+body, "send", "q")
	if out, _ := run(t, exitOK, "", "receive", "q", "-n1"); out != body+"\n" {
		t.Errorf("a pipe got %q", out)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	screen, exited := terminal{newOutput()}, make(chan int)
	go func() { exited <- Run(ctx, []string{"receive", "q"}, Stdio{Out: screen, Err: screen}) }()
	screen.await(t, "\n")
	interrupt()
	if code := <-exited; code != exitOK || screen.String() != `\x1b[2J\r\u202e\xffé`+"\n" {
		t.Errorf("exit code %d, and a terminal got %q", code, screen)
	}
}

// fakeBroker answers a login, reads three sends, and writes its last words.
func fakeBroker(t *testing.T, lastWords string) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		in := bufio.NewReader(conn)
		for _, answer := range []string{"CONNECTED\nversion:1.2\n\n\x00", "", "", lastWords} {
			if _, err := in.ReadString(0); err != nil {
				t.Error(err)
			}
			fmt.Fprint(conn, answer)
		}
	}()
	return listener.Addr().String()
}

func TestSendSaysHowManyWereConfirmed(t *testing.T) {
	const first, third = "RECEIPT\nreceipt-id:1\n\n\x00", "\nRECEIPT\nreceipt-id:3\n\n\x00"
	_, errs := run(t, exitFailed, "a\nb\nc\n", "send", "q", "--server", fakeBroker(t, first))
	contains(t, errs, "closed the connection", "confirmed: 1 of 3 messages sent")
	_, errs = run(t, exitFailed, "a\nb\nc\n", "send", "q", "--server", fakeBroker(t, first+"ERROR\nreceipt-id:2\nmessage:full\x1b\n\n\x00"+third))
	contains(t, errs, `message 2 was refused: full\x1b`, "confirmed: 2 of 3 messages sent")
}

func TestTLSAndUsers(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // its certificate is good for 127.0.0.1
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certFile := writeFile(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	keyFile := writeFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	t.Setenv("WEIRMQ_USER", "ann:pass:word:admins")
	serve(t, "--tls-cert", certFile, "--tls-key", keyFile)

	run(t, exitOK, "", "send", "q", "x", "--ca", certFile)
	for want, flags := range map[string][]string{
		"needs --tls":         nil,
		"certificate":         {"--tls"},
		"password is invalid": {"--ca", certFile, "--password=wrong"},
		"--client-cert":       {"--ca", certFile, "--client-key", keyFile},
	} {
		_, errs := run(t, exitFailed, "", append([]string{"send", "q", "x"}, flags...)...)
		contains(t, errs, want)
	}
}

func TestAWrongPortIsExplained(t *testing.T) {
	s := serve(t)
	_, errs := run(t, exitFailed, "", "send", "q", "x", "--server", s.log.await(t, `openwire address=(\S+)`))
	contains(t, errs, "check the port")
	// Nothing listens at a client's port and, unlike that of a stopped broker, no other process can take it.
	held, err := net.Dial("tcp", s.log.await(t, `http address=(\S+)`))
	must(t, err)
	defer held.Close()
	_, errs = run(t, exitFailed, "", "receive", "q", "--server", held.LocalAddr().String())
	contains(t, errs, "no broker listens", "weirmq serve")
}
