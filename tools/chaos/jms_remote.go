//go:build unix

package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/weirmq/weirmq/tools/internal/port"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

//go:embed JmsRemote.java
var jmsRemoteSource []byte

// jvm runs JmsRemote.java.
type jvm struct {
	*rig.Process
	addr string
}

func findJMS() error { return errors.Join(rig.FindActiveMQ(), rig.FindJDK()) }

func startJVM(ctx context.Context, dir string) (j jvm, err error) {
	source := filepath.Join(dir, "JmsRemote.java")
	if err := errors.Join(findJMS(), port.Reserve(&j.addr), os.MkdirAll(dir, 0o755), os.WriteFile(source, jmsRemoteSource, 0o644)); err != nil {
		return j, err
	}
	_, number, _ := strings.Cut(j.addr, ":")
	if j.Process, err = rig.Start(dir, nil, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m", "-cp", rig.JMSClassPath,
		"-Dactivemq.idgenerator.hostname=localhost", "-Dactivemq.idgenerator.localport=1", // or the client looks up the host
		source, number); err != nil {
		return j, err
	}
	return j, j.Await(ctx, func(ctx context.Context) bool {
		s, err := j.open(ctx)
		if err == nil {
			s.close()
		}
		return err == nil
	})
}

// jmsSession is a JMS session in the JVM.
type jmsSession struct {
	socket  net.Conn
	answers *bufio.Reader
	close   func()
}

// open returns a session whose calls fail once the context has ended.
func (j jvm) open(ctx context.Context) (*jmsSession, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", j.addr)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	return &jmsSession{socket, bufio.NewReader(socket), func() { stop(); socket.Close() }}, nil
}

// exception is what a call threw.
type exception struct {
	class, message string
	xaCode         int
}

func (e *exception) Error() string { return fmt.Sprintf("%s (%d): %s", e.class, e.xaCode, e.message) }

// call returns the results of one of JmsRemote's calls.
func (s *jmsSession) call(fields ...string) ([]string, error) {
	if _, err := fmt.Fprintln(s.socket, strings.Join(fields, "\t")); err != nil {
		return nil, err
	}
	line, err := s.answers.ReadString('\n')
	if err != nil {
		return nil, err
	}
	answer := strings.FieldsFunc(line, func(r rune) bool { return r == '\t' || r == '\n' })
	if answer[0] == "ok" {
		return answer[1:], nil
	}
	code, _ := strconv.Atoi(answer[2])
	return nil, fmt.Errorf("%s: %w", fields[0], &exception{answer[1], strings.Join(answer[3:], " "), code})
}

func (s *jmsSession) do(fields ...string) error {
	_, err := s.call(fields...)
	return err
}
