package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/objstore"
)

const (
	// dialHeadStart is how long a dial may hang before the owner is challenged as well.
	dialHeadStart = 250 * time.Millisecond
	// answerPoll and cutOffPoll are how often an instance without a link reads
	// head, with and without a challenge standing.
	answerPoll = 250 * time.Millisecond
	cutOffPoll = 500 * time.Millisecond
	// challengeGap is how long an answer satisfies a challenger.
	challengeGap = 5 * time.Second
	// unreachableDelay lets an instance that can be followed win a takeover.
	unreachableDelay = 300 * time.Millisecond
	// An owner that stops names its successor, and the others wait this long for it.
	successorPatience = 500 * time.Millisecond
	successorPoll     = 25 * time.Millisecond

	storeTimeout = 5 * time.Second
	storeRetry   = 500 * time.Millisecond
)

// elect owns or follows until the node stops.
func (n *Node) elect() {
	head := n.awaitHead()
	// Only the owner found at start can be a dead predecessor. A later one with
	// our address is on another network, and replacing it would start a duel.
	var predecessor string
	if n.address != "" && head.Address == n.address {
		predecessor = head.Owner
	}
	for silent := false; n.stopping.Err() == nil; {
		dead := head.Owner == n.opts.Instance || head.Owner == predecessor
		if vacant := head.Epoch == 0 || head.Released || dead && !n.defersTo(head); !vacant && !silent {
			head, silent = n.follow(head)
			continue
		}
		n.own(head)
		// Another's challenge makes a claim fail, and is no sign of the owner's life.
		before := head
		head = n.awaitHead()
		silent = silent && head.Counter == before.Counter+1 && head.Challenge != ""
	}
}

// defersTo reports whether head names another instance as the standby, which must be given time to take over.
func (n *Node) defersTo(head journal.Head) bool {
	return head.Standby.Instance != "" && head.Standby.Instance != n.opts.Instance
}

// awaitHead reads head, however long that takes, unless the node stops.
func (n *Node) awaitHead() journal.Head {
	for logged := false; n.stopping.Err() == nil; logged = true {
		head, err := n.readHead()
		if err == nil || n.stopping.Err() != nil {
			return head
		}
		n.setUnready(storeOutOfReach(err))
		if !logged {
			n.log.Warn("cannot read from the store who owns the shard; retrying", "error", err)
		}
		_ = pause.For(n.stopping, storeRetry)
	}
	return journal.Head{}
}

func (n *Node) readHead() (journal.Head, error) {
	ctx, cancel := context.WithTimeout(n.stopping, storeTimeout)
	defer cancel()
	head, err := journal.ReadHead(ctx, n.opts.Store)
	n.failOn(err)
	if head.Format > n.Format() {
		n.noteFormat(head.Format)
	}
	return head, err
}

func storeOutOfReach(err error) error { return fmt.Errorf("the store is out of reach: %w", err) }

// follow keeps a link to the owner that head names, and challenges it while
// there is none or it is in trouble. It returns a later head, and whether that
// still names the same owner, which has stayed silent.
func (n *Node) follow(head journal.Head) (next journal.Head, silent bool) {
	contacts, hangUp := n.keepInTouch(head)
	defer hangUp()
	latest := contact{dialling: true, err: fmt.Errorf("linking to the owner, %s", head.Owner)}
	duel := contest{node: n, head: head}
	due := time.NewTimer(dialHeadStart)
	defer due.Stop()
	for {
		n.setUnready(duel.explain(latest))
		select {
		case <-n.stopping.Done():
			return head, false
		case latest = <-contacts:
			switch {
			case latest.farewell != nil:
				n.setUnready(errors.New("the shard is being handed over"))
				return n.awaitSuccessor(latest.farewell.Successor), false
			case latest.err == nil && !latest.quiet:
				duel = contest{node: n, head: head}
				due.Stop()
			case latest.gone && duel.goneAt.IsZero():
				duel.goneAt = time.Now()
				due.Reset(0)
			case duel.begun: // it keeps its own pace
			case latest.dialling:
				due.Reset(dialHeadStart)
			default:
				due.Reset(0)
			}
		case <-due.C:
			wait := duel.step()
			if duel.moved || duel.silent {
				return duel.head, duel.silent
			}
			due.Reset(wait)
		}
	}
}

// awaitSuccessor returns head once it is our turn to act on its release.
func (n *Node) awaitSuccessor(successor string) journal.Head {
	head := n.awaitHead()
	if successor == n.opts.Instance {
		return head
	}
	for limit := time.Now().Add(successorPatience); head.Released && time.Now().Before(limit); {
		_ = pause.For(n.stopping, successorPoll)
		head = n.awaitHead()
	}
	return head
}

// contest finds out through the bucket whether an owner that is out of touch still lives.
type contest struct {
	node *Node
	head journal.Head // as last seen

	begun         bool
	standingSince time.Time // when head's challenge was first known to be there
	answeredAt    time.Time
	goneAt        time.Time // when the owner's process was seen to have ended
	failedAt      time.Time // when the store last did
	storeErr      error
	logged        bool
	deferring     bool // the owner is silent, and the takeover is left to its standby

	moved, silent bool // the two ways in which it ends
}

// step reads head, challenges if that is due, and returns how soon to step again.
func (c *contest) step() time.Duration {
	c.begun = true
	asked, before := time.Now(), c.head
	head, err := c.node.readHead()
	if c.storeErr = err; err != nil {
		c.failedAt = time.Now()
		return storeRetry
	}
	c.head = head
	if c.moved = head.Epoch != before.Epoch || head.Released; c.moved {
		return 0
	}
	if !c.goneAt.IsZero() && time.Since(c.goneAt) < successorPatience {
		// A firewall looks the same, so nobody passes a standby over on that evidence.
		c.silent = c.node.address != "" && !c.node.defersTo(head)
		return successorPoll
	}
	if !c.standingSince.IsZero() && head.Challenge != before.Challenge {
		c.standingSince, c.answeredAt, c.deferring = time.Time{}, time.Now(), false
	}
	if head.Challenge == "" {
		if time.Since(c.answeredAt) < challengeGap {
			return cutOffPoll
		}
		if !c.challenge() {
			return answerPoll
		}
	}
	if c.standingSince.IsZero() {
		c.standingSince = time.Now()
	}
	limit := c.standingSince.Add(journal.ChallengePatience)
	if c.node.address == "" {
		limit = limit.Add(unreachableDelay)
	}
	if c.node.defersTo(c.head) {
		c.deferring = !asked.Before(limit)
		// The standby cannot take over while the store fails, so its time starts again after that.
		if c.deferring {
			c.tryWriting()
		}
		if c.failedAt.After(limit) {
			limit = c.failedAt
		}
		limit = limit.Add(c.node.opts.StandbyWait)
	}
	c.silent = c.storeErr == nil && !asked.Before(limit)
	return min(answerPoll, time.Until(limit))
}

func (c *contest) tryWriting() {
	ctx, cancel := context.WithTimeout(c.node.stopping, storeTimeout)
	defer cancel()
	if c.storeErr = journal.TryWriting(ctx, c.node.opts.Store, c.head); c.storeErr != nil {
		c.failedAt = time.Now()
	}
}

// challenge reports whether one now stands, be it ours or one that got there first.
func (c *contest) challenge() bool {
	ctx, cancel := context.WithTimeout(c.node.stopping, storeTimeout)
	defer cancel()
	head, err := journal.Challenge(ctx, c.node.opts.Store, c.head, c.node.opts.Instance)
	if c.node.failOn(err); errors.Is(err, objstore.ErrChanged) {
		head, err = c.node.readHead()
	}
	if c.storeErr = err; err != nil {
		return false
	}
	c.moved = head.Epoch != c.head.Epoch || head.Released
	c.head = head
	return !c.moved && head.Challenge != ""
}

// explain says why the instance is not ready, and logs it once if it is cut off.
func (c *contest) explain(latest contact) error {
	switch {
	case latest.err == nil:
		return nil
	case c.storeErr != nil:
		return fmt.Errorf("%w; %w", storeOutOfReach(c.storeErr), latest.err)
	case c.deferring:
		return fmt.Errorf("the owner is gone, and its standby, %s, has --standby-wait to take over", c.head.Standby.Instance)
	case c.answeredAt.IsZero() || latest.linked || latest.dialling:
		return latest.err
	}
	if !c.logged {
		c.logged = true
		c.node.log.Warn("cut off from an owner that is alive; not ready until it can be reached",
			"owner", c.head.Owner, "error", latest.err)
	}
	return fmt.Errorf("cut off from an owner that is alive: %w", latest.err)
}
