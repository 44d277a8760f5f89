package rig

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// clockTick is the unit of CPU times in /proc on every Linux that Go supports.
const clockTick = 10 * time.Millisecond

// Usage is what a process has used.
type Usage struct {
	RSS, PeakRSS int64         // bytes
	CPU          time.Duration // user and system
}

// UsageOf reads a live process's usage from /proc.
func UsageOf(pid int) (Usage, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Usage{}, err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return Usage{}, err
	}
	var u Usage
	for name, size := range map[string]*int64{"VmRSS:": &u.RSS, "VmHWM:": &u.PeakRSS} {
		_, rest, _ := strings.Cut(string(status), name)
		if _, err := fmt.Sscan(rest, size); err != nil {
			return Usage{}, fmt.Errorf("process %d has no %s %w", pid, name, err)
		}
		*size <<= 10
	}
	// The command name may hold spaces, so fields count from its closing bracket.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	for _, field := range fields[11:13] { // utime, stime
		ticks, err := strconv.Atoi(field)
		if err != nil {
			return Usage{}, err
		}
		u.CPU += time.Duration(ticks) * clockTick
	}
	return u, nil
}

// Usage returns what the process has used so far.
func (p *Process) Usage() (Usage, error) { return UsageOf(p.PID()) }
