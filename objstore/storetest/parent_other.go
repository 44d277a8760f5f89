//go:build !linux

package storetest

import "syscall"

// endWithParent asks for nothing: only Linux ties a child's life to its parent's.
func endWithParent() *syscall.SysProcAttr { return nil }
