package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/internal/pause"
)

// RequireFormat returns once the store has at least a format, which the owner raises if need be. From
// then on every instance reads it. While an older release is in the cluster, the error names its instances.
func (n *Node) RequireFormat(ctx context.Context, format int) error {
	for n.Format() < format {
		if err := n.WaitReady(ctx); err != nil {
			return err
		}
		if _, upstream := n.role(); upstream != nil && upstream.about.Load().Features.Format() < format {
			return errOlderRelease(format, upstream.about.Load().ID)
		}
		switch answer, _ := n.askOwner(ctx, request{Kind: raiseFormat, Format: format}); {
		case len(answer.Older) > 0:
			return errOlderRelease(format, answer.Older...)
		case answer.Format >= format:
			n.noteFormat(answer.Format)
		case pause.For(ctx, answerPoll) != nil: // the owner is changing, or waits to see who comes back
			return context.Cause(ctx)
		}
	}
	return nil
}

func errOlderRelease(format int, instances ...string) error {
	return fmt.Errorf("it needs storage format %d, and the release on %s does not read that; upgrade every instance",
		format, strings.Join(instances, ", "))
}

// Format returns the store's format, as far as this instance has seen it rise.
func (n *Node) Format() int { return int(n.format.Load()) }

func (n *Node) noteFormat(format int) {
	n.update(func() { n.format.Store(max(n.format.Load(), int64(format))) })
}

// formatGate keeps the store's format and the followers' releases in step. The owner's mu guards it.
type formatGate struct {
	least int // what a follower must read
	// awaited is until when each instance counts that may yet link, and may be of an older release.
	awaited map[string]time.Time
}

func (g *formatGate) await(instance string) { g.awaited[instance] = time.Now().Add(link.Grace) }

func (g *formatGate) admit(about *Instance) error {
	if about.Features.Format() < g.least {
		return fmt.Errorf("the store has format %d, which WeirMQ %s does not read; upgrade it", g.least, about.Version)
	}
	delete(g.awaited, about.ID)
	return nil
}

// lose notes a broken link. Its instance keeps its clients for a while, and is not to be locked out meanwhile.
func (g *formatGate) lose(about *Instance) {
	if about.Features.Format() < link.AllFeatures.Format() {
		g.await(about.ID)
	}
}

var errAwaited = errors.New("an instance that may be of an older release has yet to link again")

// raiseFormat returns the linked instances that stand in the way, if any.
func (o *owner) raiseFormat(ctx context.Context, format int) (older []string, err error) {
	if older, err = o.closeGate(format); len(older) > 0 || err != nil {
		return older, err
	}
	if err = o.journal.RaiseFormat(ctx, format); err == nil {
		o.node.noteFormat(format)
	}
	return nil, err
}

// requireFormat is raiseFormat for the journal, which may also ask before there is an owner.
func (o *owner) requireFormat(ctx context.Context, format int) error {
	if o == nil {
		return errAwaited
	}
	older, err := o.raiseFormat(ctx, format)
	if len(older) > 0 {
		return errOlderRelease(format, older...)
	}
	return err
}

func (o *owner) closeGate(format int) (older []string, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if format <= o.gate.least {
		return nil, nil
	}
	for _, id := range slices.Sorted(maps.Keys(o.peers)) {
		if o.peers[id].about.Load().Features.Format() < format {
			older = append(older, id)
		}
	}
	maps.DeleteFunc(o.gate.awaited, func(_ string, until time.Time) bool { return !time.Now().Before(until) })
	switch {
	case len(older) > 0:
		return older, nil
	case len(o.gate.awaited) > 0:
		return nil, errAwaited
	}
	o.gate.least = format
	o.node.log.Warn("raising the store's format; there is no way back to a release that does not read it", "format", format)
	return nil, nil
}
