package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/weirmq/weirmq/internal/stompclient"
)

// interruptLimit is how long an interrupted command still waits for the broker's answers.
const interruptLimit = 3 * time.Second

var (
	errHungUp      = errors.New("the broker closed the connection")
	errInterrupted = errors.New("interrupted")
)

// loginFlags are what any command that talks to a broker needs in order to get in.
type loginFlags struct {
	User string `group:"Connection" placeholder:"NAME" help:"User name, or NAME:PASSWORD as serve takes it."`
	proofFlags
}

// proofFlags are how the two ends prove who they are.
type proofFlags struct {
	Password   string `group:"Connection" placeholder:"SECRET" help:"Password."`
	TLS        bool   `group:"Connection" name:"tls" help:"Connect over TLS. The next three flags imply it."`
	CA         string `group:"Connection" name:"ca" placeholder:"FILE" help:"PEM authorities to trust in place of the system's."`
	ClientCert string `group:"Connection" placeholder:"FILE" help:"PEM certificate to show."`
	ClientKey  string `group:"Connection" placeholder:"FILE" help:"PEM key of that certificate."`
}

// credentials understands serve's form, so that one WEIRMQ_USER in a container serves both.
func (f *loginFlags) credentials() (user, password string) {
	user, rest, _ := strings.Cut(f.User, ":")
	if f.Password != "" {
		return user, f.Password
	}
	if last := strings.LastIndex(rest, ":"); last >= 0 {
		rest = rest[:last]
	}
	return user, rest
}

// tlsConfig returns nil for a plain connection.
func (f *loginFlags) tlsConfig() (*tls.Config, error) {
	if !f.TLS && f.CA == "" && f.ClientCert == "" && f.ClientKey == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.CA != "" {
		authorities, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, fmt.Errorf("--ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("--ca: %s holds no PEM certificate", f.CA)
		}
	}
	if f.ClientCert != "" || f.ClientKey != "" {
		certificate, err := tls.LoadX509KeyPair(f.ClientCert, cmp.Or(f.ClientKey, f.ClientCert))
		if err != nil {
			return nil, fmt.Errorf("--client-cert and --client-key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

// stompFlags say where send and receive connect.
type stompFlags struct {
	Server string     `group:"Connection" default:"127.0.0.1:61613" placeholder:"ADDR" help:"The broker's STOMP address (default 127.0.0.1:61613)."`
	Login  loginFlags `embed:""`
}

// stompClient is a connection that has logged in, with a goroutine that reads it.
type stompClient struct {
	*stompclient.Conn
	// frames is closed when the connection ends, and err then says why.
	frames chan frame
	err    error
	close  func()
}

// frame is a message, a receipt or a refusal.
type frame struct {
	isReceipt bool
	refusal   error
	headers   map[string]string
	body      []byte
}

// connect logs in. The client holds up to backlog frames, so that the broker can answer while a write is blocked.
func (f *stompFlags) connect(ctx context.Context, backlog int) (*stompClient, error) {
	conn, err := f.logIn(ctx)
	if err != nil {
		return nil, err
	}
	c := &stompClient{Conn: conn, frames: make(chan frame, backlog)}
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now().Add(interruptLimit)) }) // fails only once it is closed
	c.close = func() {
		stop()
		conn.Close()
		for range c.frames {
		}
	}
	go c.readFrames()
	return c, nil
}

func (f *stompFlags) dial(ctx context.Context) (conn net.Conn, host string, err error) {
	address := strings.TrimSpace(f.Server)
	if scheme, rest, ok := strings.Cut(address, "://"); ok {
		switch address = rest; strings.ToLower(scheme) {
		case "tls", "ssl", "stomp+ssl":
			f.Login.TLS = true
		case "tcp", "stomp":
		default:
			return nil, "", errors.New("--server is the STOMP address: HOST:PORT or tls://HOST:PORT")
		}
	}
	if host, _, err = net.SplitHostPort(address); err != nil {
		host = strings.Trim(address, "[]")
		address = net.JoinHostPort(host, "61613")
	}
	config, err := f.Login.tlsConfig()
	if err != nil {
		return nil, "", err
	}
	dialer := &net.Dialer{Timeout: stompclient.LoginLimit}
	if config == nil {
		conn, err = dialer.DialContext(ctx, "tcp", address)
	} else {
		conn, err = (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", address)
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, "", fmt.Errorf("no broker listens at %s; start one with \"weirmq serve\", or give --server HOST:PORT", address)
	}
	if err != nil {
		return nil, "", fmt.Errorf("connecting to %s: %w", address, err)
	}
	return conn, host, nil
}

func (f *stompFlags) logIn(ctx context.Context) (*stompclient.Conn, error) {
	var headers []string
	if user, password := f.Login.credentials(); user != "" || password != "" {
		if strings.ContainsAny(user+password, "\r\n\x00") {
			return nil, errors.New("STOMP cannot carry a line end in a user name or password")
		}
		headers = []string{"login:" + user, "passcode:" + password}
	}
	socket, host, err := f.dial(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := stompclient.LogIn(ctx, socket, host, headers...)
	const wrongPort = "%w; check the port, and whether it needs --tls"
	switch {
	case hungUp(err):
		return nil, fmt.Errorf("logging in at %s: "+wrongPort, socket.RemoteAddr(), errHungUp)
	case errors.Is(err, stompclient.ErrNotSTOMP):
		return nil, fmt.Errorf(wrongPort, err)
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("logging in at %s: no answer in %v; the broker's /readyz may say why", socket.RemoteAddr(), stompclient.LoginLimit)
	case errors.Is(err, context.Canceled):
		return nil, errInterrupted
	}
	return conn, err
}

func hungUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }

func (c *stompClient) readFrames() {
	defer close(c.frames)
	for {
		f, err := c.Next()
		switch {
		case err == nil:
			c.frames <- frame{f.Is("RECEIPT"), f.Err(), f.Headers(), bytes.Clone(f.Body)}
			continue
		case hungUp(err):
			err = errHungUp
		case errors.Is(err, os.ErrDeadlineExceeded):
			err = errInterrupted
		}
		c.err = err
		return
	}
}

// flush ignores failure: the reading side then ends too, after the broker's own account of it.
func (c *stompClient) flush() { _ = c.Flush() }

// stompDestination takes a bare name for a queue, and understands the JMS form too.
func stompDestination(name string) string {
	if kind, rest, ok := strings.Cut(name, "://"); ok && (kind == "queue" || kind == "topic") {
		return "/" + kind + "/" + rest
	}
	if strings.HasPrefix(name, "/") {
		return name
	}
	return "/queue/" + name
}
