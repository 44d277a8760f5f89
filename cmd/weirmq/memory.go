package main

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"

	"github.com/weirmq/weirmq/broker"
)

const (
	mebibyte = 1 << 20
	// overhead is what the process may take beyond twice its memory for
	// messages. Of that, the runtime does not count the program's own code,
	// and a collector that is short of processor time overshoots.
	overhead = 64 * mebibyte
	codeSize = 48 * mebibyte
	// leastGarbage is how much a small heap may grow between collections. Go's
	// own 4 MiB would mean a hundred collections a second under load.
	leastGarbage = 48 * mebibyte
)

// byteSize is a flag such as 256MiB or 1GB.
type byteSize int64

func (s *byteSize) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size == 0 || size > 1<<50 {
		return fmt.Errorf("%q is not a size such as 256MiB", text)
	}
	*s = byteSize(size)
	return nil
}

// containerLimit returns the memory limit of the process's cgroup, or 0.
func containerLimit() int64 {
	limit, err := memlimit.FromCgroup()
	if err != nil || limit > 1<<50 {
		return 0
	}
	return int64(limit)
}

// memoryPlan is how much memory the process may use.
type memoryPlan struct {
	messages  int64
	container int64 // 0 for no limit
}

func planMemory(asked, container int64) memoryPlan {
	switch {
	case asked != 0:
		return memoryPlan{asked, container}
	case container == 0:
		return memoryPlan{broker.DefaultMemory, 0}
	}
	return memoryPlan{min(broker.DefaultMemory, max((container-overhead)/2, 8*mebibyte)), container}
}

func (p memoryPlan) tight() bool { return p.container != 0 && 2*p.messages+overhead > p.container }

// collector returns the garbage collector's settings for so many bytes in use, some of them in stacks.
func (p memoryPlan) collector(live, stacks int64) (percent int, limit int64) {
	// A connection has about twice its stack in the heap. That stays as it is, so it earns no room for garbage.
	live = max(live, 4*mebibyte)
	percent = int(max(25, 100*max(min(leastGarbage, p.messages), live-3*stacks)/live))
	// What is really in use, as when a huge message passes, cannot be collected
	// away: a limit below it would only keep the collector running.
	limit = max(2*p.messages+overhead-codeSize, live+live/4+16*mebibyte)
	if p.container != 0 {
		limit = min(limit, max(p.container-p.container/20-codeSize, p.container/2))
	}
	return percent, limit
}

// governCollector adjusts the collector after each of its cycles, until stop is
// called. It leaves alone what the user has set with GOGC or GOMEMLIMIT.
func (p memoryPlan) governCollector() (stop func()) {
	setPercent, setLimit := os.Getenv("GOGC") == "", os.Getenv("GOMEMLIMIT") == ""
	apply := func(percent int, limit int64) {
		if setPercent {
			debug.SetGCPercent(percent)
		}
		if setLimit {
			debug.SetMemoryLimit(limit)
		}
	}
	var (
		mu      sync.Mutex
		stopped bool
		adjust  func(struct{})
	)
	adjust = func(struct{}) {
		mu.Lock()
		defer mu.Unlock()
		if !stopped {
			apply(p.collector(liveBytes()))
			runtime.AddCleanup(new(*byte), adjust, struct{}{}) // runs after the next cycle
		}
	}
	// The runtime's collection every two minutes, which keeps an idle process small, starts only after a first one.
	runtime.GC()
	adjust(struct{}{})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		apply(100, math.MaxInt64)
	}
}

func liveBytes() (live, stacks int64) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() + samples[1].Value.Uint64()), int64(samples[1].Value.Uint64())
}
