package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// ErrNotInstalled is wrapped by errors that say how to install a missing program.
var ErrNotInstalled = errors.New("not installed")

// Missing returns nil if the search for something succeeded, and otherwise an error that says how to install it.
func Missing(search error, what, install string) error {
	if search == nil {
		return nil
	}
	return fmt.Errorf("%s is %w: %s", what, ErrNotInstalled, install)
}

// Find returns nil if a program is on PATH, and otherwise an error that says how to install it.
func Find(program, install string) error {
	_, err := exec.LookPath(program)
	return Missing(err, program, install)
}

// FindJDK is [Find] for the Java compiler.
func FindJDK() error { return Find("javac", "apt-get install default-jdk-headless") }

// FindActiveMQ is [Find] for Debian's ActiveMQ and a Java to run it.
func FindActiveMQ() error {
	_, jar := os.Stat(activeMQHome + "/bin/activemq.jar")
	_, java := exec.LookPath("java")
	return Missing(errors.Join(jar, java), "ActiveMQ", "apt-get install --no-install-recommends activemq")
}

// Require fails a test on an error. For [ErrNotInstalled] it only skips, unless the variable CI is set.
func Require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
