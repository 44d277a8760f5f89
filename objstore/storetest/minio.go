// Package storetest runs a real MinIO server on loopback, for tests, benchmarks
// and chaos runs. Given [Server.Env], the store URL
// "minio://" + s.Addr() + "/BUCKET?insecure=true" makes and opens a bucket there.
package storetest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	accessKey = "weirmq-test"
	secretKey = "weirmq-test-secret"
	region    = "us-east-1"

	startTimeout  = time.Minute
	startAttempts = 3
)

var errExited = errors.New("minio exited")

// Server is a running MinIO process.
type Server struct {
	addr    string
	client  *minio.Client
	process *os.Process
	exited  chan struct{}
}

// MinIO starts a server that stops when the test ends. If no minio is on
// PATH it skips the test, or fails it when the variable CI is set.
func MinIO(t testing.TB) *Server {
	t.Helper()
	server, err := StartMinIO(t.Context(), t.TempDir())
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	return server
}

// StartMinIO starts the minio on PATH with its data and log under dir, and
// waits until it serves. The context bounds only that wait; call
// [Server.Stop] to end the server.
func StartMinIO(ctx context.Context, dir string) (*Server, error) {
	program, err := exec.LookPath("minio")
	if err != nil {
		return nil, fmt.Errorf("%w; install MinIO, for example with `micromamba install -c conda-forge minio-server`", err)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		// Another process may take the free port before MinIO binds it.
		server, err := start(ctx, program, dir)
		if !errors.Is(err, errExited) || attempt == startAttempts {
			return server, err
		}
	}
}

func start(ctx context.Context, program, dir string) (*Server, error) {
	addr, err := freeAddr(ctx)
	if err != nil {
		return nil, err
	}
	client, err := minio.New(addr, &minio.Options{
		Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: region, MaxRetries: 1,
	})
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "minio.log"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()

	cmd := exec.CommandContext(context.WithoutCancel(ctx), program, "server", "--quiet", "--address", addr,
		"--certs-dir", filepath.Join(dir, "certs"), filepath.Join(dir, "data"))
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MINIO_") })
	cmd.Env = append(cmd.Env, "MINIO_ROOT_USER="+accessKey, "MINIO_ROOT_PASSWORD="+secretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off",
		"MINIO_IDLE_TIMEOUT=3s") // a writer frozen mid-PUT holds the key's lock this long
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = endWithParent()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	server := &Server{addr: addr, client: client, process: cmd.Process, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(server.exited)
	}()
	if err := server.awaitReady(ctx); err != nil {
		server.Stop()
		output, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("starting MinIO: %w\n%s", err, output)
	}
	return server, nil
}

func freeAddr(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func (s *Server) awaitReady(ctx context.Context) error {
	for {
		_, err := s.client.ListBuckets(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return errExited
		case <-ctx.Done():
			return err
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Addr returns the server's HOST:PORT. It speaks plain HTTP.
func (s *Server) Addr() string { return s.addr }

// Env returns the NAME=VALUE pairs with which minio:// and s3:// URLs reach
// this server. Append them to a child process's environment.
func (s *Server) Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + accessKey,
		"AWS_SECRET_ACCESS_KEY=" + secretKey,
		"AWS_SESSION_TOKEN=",
		"AWS_REGION=" + region,
		"AWS_ENDPOINT_URL=http://" + s.addr,
		"AWS_ENDPOINT_URL_S3=http://" + s.addr,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// PID returns the server's process id, for measuring or pausing it.
func (s *Server) PID() int { return s.process.Pid }

// Stop kills the server and waits for it to end. It may be called again.
func (s *Server) Stop() {
	_ = s.process.Kill()
	<-s.exited
}
