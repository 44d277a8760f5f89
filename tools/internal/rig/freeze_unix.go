//go:build unix

package rig

import "syscall"

// Freeze stops the process until it gets SIGCONT.
func (p *Process) Freeze() error { return p.Signal(syscall.SIGSTOP) }
