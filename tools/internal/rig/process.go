// Package rig runs brokers and stores as real processes on free loopback ports.
// Reading what a process uses needs Linux.
package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	startTimeout = 90 * time.Second
	stopTimeout  = 30 * time.Second
)

// Process is a child process whose output goes to a log file.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs a command in dir, appending its output to dir/output.log. It inherits
// no variable that could change a broker's defaults or lead it off this machine.
func Start(dir string, env []string, command ...string) (*Process, error) {
	p := &Process{
		cmd:    exec.Command(command[0], command[1:]...),
		log:    filepath.Join(dir, "output.log"),
		exited: make(chan struct{}),
	}
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		family, _, _ := strings.Cut(variable, "_")
		return family == "AWS" || family == "WEIRMQ" || family == "OTEL"
	})
	p.cmd.Env = slices.Concat(inherited, []string{"AWS_EC2_METADATA_DISABLED=true"}, env)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, log, log
	p.cmd.SysProcAttr = noOrphan()
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // the outcome stays in ProcessState
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, such as SIGSTOP or SIGCONT.
func (p *Process) Signal(s os.Signal) error { return p.cmd.Process.Signal(s) }

// Kill is kill -9, and returns when the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it is gone already
	<-p.exited
}

// Stop sends SIGTERM and waits. A process that takes over 30 s is killed, which is an error.
func (p *Process) Stop() error {
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(stopTimeout):
		p.Kill()
		return p.Explain(fmt.Errorf("still running %v after SIGTERM", stopTimeout))
	}
}

// Await polls until ready reports true. Failing that, it kills the process.
func (p *Process) Await(ctx context.Context, ready func(context.Context) bool) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for began := time.Now(); !ready(ctx); {
		select {
		case <-p.exited:
			return p.Explain(fmt.Errorf("ended before it was ready: %v", p.cmd.ProcessState))
		case <-ctx.Done():
			p.Kill()
			return p.Explain(fmt.Errorf("not ready: %w", ctx.Err()))
		case <-time.After(time.Millisecond + time.Since(began)/50): // times a start to 2%
		}
	}
	return nil
}

// Log returns the output so far, with that of earlier processes in the same folder.
func (p *Process) Log() ([]byte, error) { return os.ReadFile(p.log) }

// Explain adds the program's name and the end of its log to an error.
func (p *Process) Explain(err error) error {
	log, readErr := p.Log()
	tail := strings.TrimSpace(string(log[max(0, len(log)-2000):]))
	return errors.Join(fmt.Errorf("%s: %w; its log ends:\n%s", filepath.Base(p.cmd.Path), err, tail), readErr)
}
