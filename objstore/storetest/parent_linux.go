package storetest

import "syscall"

// endWithParent keeps a test that panics or times out from leaving MinIO behind.
func endWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
