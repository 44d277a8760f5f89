//go:build unix

package main

import (
	"os"
	"syscall"
	"testing"
)

func TestSIGHUPReloadsAndKeepsTheOldIfTheFileIsBad(t *testing.T) {
	users := writeFile(t, "users.properties", "ann=old\n")
	s := serve(t, "--users-file", users)
	hangUp := func(changed error, logged string) {
		if changed != nil || syscall.Kill(os.Getpid(), syscall.SIGHUP) != nil {
			t.Fatal("cannot ask for a reload:", changed)
		}
		s.log.await(t, logged)
		run(t, exitOK, "", "send", "q", "x", "--user=ann", "--password=new")
	}
	// Written in place, the file could be seen empty by the broker's own watch.
	hangUp(os.Rename(writeFile(t, "new.properties", "ann=new\n"), users), "configuration reloaded")
	hangUp(os.Remove(users), "old settings stay in force")
}
