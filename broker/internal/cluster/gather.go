package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weirmq/broker/internal/history"
	"github.com/weirmq/weirmq/broker/internal/link"
)

const (
	// gatherLimit is how long the owner waits for an instance's answer.
	gatherLimit = 2 * time.Second
	// requestsAtOnce bounds the requests that one link has under way.
	requestsAtOnce = 64
)

// Instance describes a member of the cluster.
type Instance struct {
	ID           string    `json:"id"`
	Address      string    `json:"address"` // empty if it takes no links
	Owner        bool      `json:"owner"`
	Epoch        uint64    `json:"epoch"`
	Version      string    `json:"version"`
	Started      time.Time `json:"started"`
	ConfigDigest string    `json:"configDigest"`

	Features link.Features `json:"features"`
	Confirm  Confirm       `json:"confirm"` // as its flag says; the owner's counts
	Zone     string        `json:"zone,omitempty"`
	// Confirmation is set for the owner, in a list of instances.
	Confirmation *Confirmation `json:"confirmation,omitempty"`
}

// Instances lists the owner and, by id, the instances that are linked to it.
func (n *Node) Instances(ctx context.Context) ([]Instance, error) {
	answer, err := n.askOwner(ctx, request{Kind: listInstances})
	return answer.Instances, err
}

// Gather returns every instance's Answer to a question, by instance. If some do
// not answer in time, it returns the other answers and an error that names them.
func (n *Node) Gather(ctx context.Context, question []byte) (map[string][]byte, error) {
	answer, err := n.askOwner(ctx, request{Kind: askEveryone, Question: question})
	return answer.Answers, err
}

type requestKind string

const (
	listInstances requestKind = "instances" // to the owner
	askEveryone   requestKind = "gather"    // to the owner
	raiseFormat   requestKind = "format"    // to the owner
	resignStandby requestKind = "resign"    // to the owner
	rescueTail    requestKind = "rescue"    // to the owner
	askHistory    requestKind = "history"   // to the owner
	askOne        requestKind = "answer"
)

type request struct {
	ID       uint64      `json:"id"`
	Kind     requestKind `json:"kind"`
	Question []byte      `json:"question,omitempty"`
	Format   int         `json:"format,omitempty"`
	From     string      `json:"from,omitempty"`
	Epoch    uint64      `json:"epoch,omitempty"`
}

type reply struct {
	ID        uint64            `json:"id"`
	Instances []Instance        `json:"instances,omitempty"`
	Answers   map[string][]byte `json:"answers,omitempty"`
	Format    int               `json:"format,omitempty"`
	Older     []string          `json:"older,omitempty"` // the instances that keep the format from being raised
	History   *history.Answer   `json:"history,omitempty"`
	Error     string            `json:"error,omitempty"`
}

func replyWith(err error) (r reply) {
	if err != nil {
		r.Error = err.Error()
	}
	return r
}

func (r reply) err() error {
	if r.Error == "" {
		return nil
	}
	return errors.New(r.Error)
}

func (n *Node) askOwner(ctx context.Context, r request) (reply, error) {
	switch o, upstream := n.role(); {
	case o != nil:
		answer := n.serve(ctx, r)
		return answer, answer.err()
	case upstream != nil:
		ctx, cancel := context.WithTimeout(ctx, gatherLimit+time.Second)
		defer cancel()
		return upstream.ask(ctx, r)
	}
	if why := n.Ready(); why != nil {
		return reply{}, why
	}
	return reply{}, errors.New("this instance has no link to the owner")
}

func (n *Node) serve(ctx context.Context, r request) reply {
	ctx, cancel := context.WithTimeout(ctx, gatherLimit)
	defer cancel()
	switch o, _ := n.role(); {
	case r.Kind == askOne:
		var answer []byte
		if n.opts.Answer != nil {
			answer = n.opts.Answer(ctx, r.Question)
		}
		return reply{Answers: map[string][]byte{n.opts.Instance: answer}}
	case o != nil && r.Kind == listInstances:
		return reply{Instances: o.instances(ctx)}
	case o != nil && r.Kind == askEveryone:
		return o.gather(ctx, request{Kind: askOne, Question: r.Question})
	case o != nil && r.Kind == raiseFormat:
		older, _ := o.raiseFormat(ctx, r.Format) // the asker tries again
		return reply{Format: n.Format(), Older: older}
	case o != nil && r.Kind == resignStandby:
		return replyWith(o.acceptResignation(ctx, r.From))
	case o != nil && r.Kind == askHistory:
		return o.serveHistory(ctx, r.Question)
	case o != nil && r.Kind == rescueTail:
		return replyWith(o.takeRescued(ctx, r))
	}
	return reply{Error: fmt.Sprintf("%s does not own the shard, or does not know the request %q", n.opts.Instance, r.Kind)}
}

func (o *owner) instances(ctx context.Context) []Instance {
	all := []Instance{*o.node.describe(o.epoch, true)}
	if confirmation, ok := o.node.Confirmation(ctx); ok {
		all[0].Confirmation = &confirmation
	}
	for _, p := range o.followers() {
		all = append(all, *p.about.Load())
	}
	slices.SortFunc(all[1:], func(a, b Instance) int { return strings.Compare(a.ID, b.ID) })
	return all
}

func (o *owner) gather(ctx context.Context, r request) reply {
	followers := o.followers()
	replies, failures := make([]reply, len(followers)), make([]error, len(followers))
	var asking sync.WaitGroup
	for i, p := range followers {
		asking.Go(func() { replies[i], failures[i] = p.ask(ctx, r) })
	}
	all := o.node.serve(ctx, r)
	asking.Wait()
	var missing []string
	for i, p := range followers {
		if id := p.about.Load().ID; failures[i] == nil {
			all.Answers[id] = replies[i].Answers[id]
		} else {
			missing = append(missing, failures[i].Error())
		}
	}
	all.Error = strings.Join(missing, "; ")
	return all
}

// calls are the requests under way on a link.
type calls struct {
	mu      sync.Mutex
	last    uint64
	waiting map[uint64]chan reply // ours
	serving int                   // the other end's
}

func (p *peer) ask(ctx context.Context, r request) (reply, error) {
	c, replies := &p.calls, make(chan reply, 1)
	c.mu.Lock()
	if c.waiting == nil {
		c.waiting = map[uint64]chan reply{}
	}
	c.last++
	r.ID, c.waiting[c.last] = c.last, replies
	c.mu.Unlock()
	defer c.take(r.ID)
	p.tell(note{Request: &r})
	select {
	case answer := <-replies:
		return answer, answer.err()
	case <-p.life.Done():
		ctx = p.life
	case <-ctx.Done():
	}
	return reply{}, fmt.Errorf("%s did not answer: %w", p.about.Load().ID, context.Cause(ctx))
}

// take returns where the reply to a request goes, or nil if nobody waits for it.
func (c *calls) take(id uint64) chan reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	replies := c.waiting[id]
	delete(c.waiting, id)
	return replies
}

// count changes the number of requests being served, unless that would pass the limit.
func (c *calls) count(change int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.serving+change > requestsAtOnce {
		return false
	}
	c.serving += change
	return true
}

// heed acts on the notes that both ends of a link send.
func (n *Node) heed(p *peer, said note) {
	switch r := said.Request; {
	case said.About != nil:
		about := *p.about.Load()
		about.ConfigDigest = said.About.ConfigDigest
		p.about.Store(&about)
		n.compareSettings(p)
	case said.Reply != nil:
		if replies := p.calls.take(said.Reply.ID); replies != nil {
			replies <- *said.Reply
		}
	case r == nil:
	case p.calls.count(1):
		n.tasks.Go(func() {
			answer := n.serve(p.life, *r)
			answer.ID = r.ID
			p.calls.count(-1)
			p.tell(note{Reply: &answer})
		})
	default:
		p.tell(note{Reply: &reply{ID: r.ID, Error: fmt.Sprintf("%s is at its limit of %d requests at once", n.opts.Instance, requestsAtOnce)}})
	}
}

func (n *Node) describe(epoch uint64, owner bool) *Instance {
	return &Instance{
		ID: n.opts.Instance, Address: n.address, Owner: owner, Epoch: epoch,
		Version: n.opts.Version, Started: n.started, ConfigDigest: n.settings().Digest, Features: n.opts.Features,
		Confirm: cmp.Or(n.opts.Confirm, ByStore), Zone: n.opts.Zone,
	}
}

func (n *Node) announceSettings(p *peer) {
	other := p.about.Load()
	p.tell(note{About: n.describe(other.Epoch, !other.Owner)})
	n.compareSettings(p)
}

func (n *Node) compareSettings(p *peer) {
	if ours, other := n.settings().Digest, p.about.Load(); other.ConfigDigest != ours {
		n.log.Warn("another instance has a different configuration; the owner's governs the destinations",
			"peer", other.ID, "its_digest", other.ConfigDigest, "our_digest", ours)
	}
}
