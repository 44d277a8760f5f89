//go:build !linux

package rig

import "syscall"

// noOrphan has no way to work outside Linux.
func noOrphan() *syscall.SysProcAttr { return nil }
