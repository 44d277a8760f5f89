package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/shard"
	"github.com/weirmq/weirmq/broker/internal/standby"
	"github.com/weirmq/weirmq/broker/internal/state"
)

// Confirm is what an owner waits for before it confirms.
type Confirm string

// The modes of confirmation.
const (
	ByStore   Confirm = "store"
	ByStandby Confirm = "standby"
)

// Confirmation is how the owner confirms at the moment.
type Confirmation struct {
	Mode    Confirm `json:"mode"`
	Standby string  `json:"standby,omitempty"`
	// Fallback is why an owner in standby mode waits for the bucket.
	Fallback  string           `json:"fallback,omitempty"`
	TailBytes int              `json:"tailBytes"`
	TailAge   float64          `json:"tailAge"` // seconds
	LostTails []state.LostTail `json:"lostTails,omitempty"`
}

// backing is the owner's dealings with its standby. It belongs to the owner's loop.
type backing struct {
	owner  *owner
	mirror *standby.Mirror

	chosen    *channel
	vacancy   string    // why none is chosen
	chooseAt  time.Time // if set, when to look again
	storeFull bool
	relaxed   bool // as the journal was last told
	resigning []resignation
}

// resignation is an instance that stops once head can no longer name it.
type resignation struct {
	instance string
	done     chan struct{}
}

func newBacking(o *owner, head journal.Head) *backing {
	opts := &o.node.opts
	inherited := head.Standby.Instance != ""
	return &backing{owner: o, mirror: standby.NewMirror(opts.StandbyInterval, int(opts.Memory/2), inherited), vacancy: noCandidate}
}

const noCandidate = "no other instance is linked that could be the standby"

// choose follows each change among the links. A standby stays unless it shares our zone and another does not.
func (b *backing) choose() {
	o := b.owner
	if o.node.opts.Confirm != ByStandby {
		return
	}
	var best *channel
	b.vacancy, b.chooseAt = noCandidate, time.Time{}
	for _, name := range slices.Sorted(maps.Keys(o.channels)) {
		if c := o.channels[name]; c.mayStandBy() && (best == nil || b.rank(c) > b.rank(best)) {
			best = c
		}
	}
	if o.handingOver {
		best, b.vacancy = nil, "the owner is stopping"
	} else if b.storeFull {
		best, b.vacancy = nil, "the store is full, or nearly so"
	} else if best != nil {
		switch older, err := o.closeGate(journal.StandbyFormat); {
		case len(older) > 0:
			best, b.vacancy = nil, fmt.Sprintf("the release on %s knows no standby; upgrade every instance", strings.Join(older, ", "))
		case err != nil:
			best, b.vacancy, b.chooseAt = nil, err.Error(), o.now.Add(answerPoll)
		}
	}
	if best != b.chosen {
		b.chosen = best
		b.mirror.Want(b.name())
	}
}

// noteUsage does without a standby while the store may refuse what that would confirm.
func (b *backing) noteUsage(usage state.Usage) {
	if full := usage.Capacity > 0 && usage.Capacity-usage.StoredBytes < standby.MaxTailBytes; full != b.storeFull {
		b.storeFull = full
		b.choose()
	}
}

func (c *channel) mayStandBy() bool {
	if c.peer == nil || c.resigned {
		return false
	}
	about := c.peer.about.Load()
	return about.Address != "" && about.Features.Has(link.Format2|link.Standby)
}

func (b *backing) rank(c *channel) (rank int) {
	if zone := c.peer.about.Load().Zone; zone != b.owner.node.opts.Zone {
		rank += 2
	}
	if c == b.chosen {
		rank++
	}
	return rank
}

func (b *backing) name() string {
	if b.chosen == nil {
		return ""
	}
	return b.chosen.instance
}

func (b *backing) mirrored(from *channel, ticket uint64) {
	if from == b.chosen {
		b.mirror.Mirrored(ticket)
	}
}

// named takes the journal's word on head, and lets the instances that it no longer names drop their tails.
func (b *backing) named(instance string) {
	o := b.owner
	if b.mirror.Named(instance); instance != "" {
		o.node.noteFormat(journal.StandbyFormat)
		o.node.log.Info("a standby confirms", "standby", instance)
	} else if o.node.opts.Confirm == ByStandby && !o.handingOver {
		o.node.log.Warn("the bucket confirms, which is slower", "reason", b.vacancy)
	}
	for _, name := range slices.Sorted(maps.Keys(o.channels)) {
		b.dismiss(o.channels[name])
	}
}

func (b *backing) dismiss(c *channel) {
	if c.peer != nil && b.owner.node.opts.Confirm == ByStandby && !b.mirror.MayName(c.instance) {
		c.peer.tell(note{Dismissed: true})
	}
}

// resign closes done once the instance may stop.
func (b *backing) resign(instance string, done chan struct{}) {
	if c := b.owner.channels[instance]; c != nil {
		c.resigned = true
	}
	b.resigning = append(b.resigning, resignation{instance, done})
	b.choose()
}

// confirm tells the shard what the standby's word is worth, before it ends its turn.
func (b *backing) confirm() {
	o := b.owner
	if !b.chooseAt.IsZero() && !o.now.Before(b.chooseAt) {
		b.choose()
	}
	if ticket, ok := b.mirror.Confirm(o.now); ok {
		o.shard.Confirmed(ticket, shard.Voucher{Standby: b.name()})
	}
}

// steer ships a turn's batch, if it has one, and returns when it needs the next turn.
func (b *backing) steer(batch *state.Batch) (wake time.Time) {
	o := b.owner
	if batch != nil {
		b.mirror.Append(batch, o.now)
	}
	orders := b.mirror.Orders(o.now)
	if orders.Ship != nil {
		b.chosen.peer.send(link.Frame{Shipment: orders.Ship}, len(orders.Ship.Batches))
	}
	if orders.Name != nil {
		o.journal.Name(*orders.Name, b.mirror.MaxBytes())
	}
	if relaxed := b.mirror.Fallback(o.now) == ""; relaxed != b.relaxed {
		b.relaxed = relaxed
		o.journal.Relax(relaxed)
	}
	b.resigning = slices.DeleteFunc(b.resigning, func(r resignation) bool {
		free := !b.mirror.MayName(r.instance)
		if free {
			close(r.done)
		}
		return free
	})
	return sooner(orders.Wake, b.chooseAt)
}

// sooner takes a zero time for never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (b *backing) fallback() string {
	switch why := b.mirror.Fallback(b.owner.now); {
	case b.owner.node.opts.Confirm != ByStandby:
		return ""
	case why == standby.NoStandby:
		return b.vacancy
	default:
		return string(why)
	}
}

// Confirmation returns how this instance confirms, if it owns the shard.
func (n *Node) Confirmation(ctx context.Context) (Confirmation, bool) {
	return askLoop(ctx, n, func(o *owner) Confirmation {
		bytes, age := o.backing.mirror.Tail(o.now)
		return Confirmation{
			Mode: cmp.Or(n.opts.Confirm, ByStore), Standby: o.backing.name(), Fallback: o.backing.fallback(),
			TailBytes: bytes, TailAge: age.Seconds(), LostTails: o.lostTails,
		}
	})
}
