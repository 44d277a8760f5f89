package rig

import "syscall"

// noOrphan ends a child even when this process is killed.
func noOrphan() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
