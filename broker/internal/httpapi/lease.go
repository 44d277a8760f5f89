package httpapi

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
)

// maxLeases is how many messages an instance lends, or waits to lend, at once.
const maxLeases = 10_000

// The verdicts that end a lease.
const (
	acknowledge = "ack"
	release     = "release"
	reject      = "reject"
)

var errLeaseEnded = failure(http.StatusGone, "the lease has ended; unless it was acknowledged, its message will be delivered again")

// lease is a message in flight to a session that outlives its request. Closing the session returns the message.
type lease struct {
	session  *session.Session
	consumer *session.Consumer
	tag      session.Tag
	user     string
	timer    *time.Timer
}

// settle ends the session, and returns once the verdict is durable.
func (l *lease) settle(ctx context.Context, verdict string) error {
	defer l.session.Close(nil)
	if l.session.Closed() {
		return errLeaseEnded
	}
	ack := session.Ack{First: l.tag, Last: l.tag}
	if verdict == reject {
		ack.Outcome, ack.Cause = link.Rejected, "the HTTP client rejected it"
	}
	_, err := await(ctx, l.session, func(reply session.Reply) {
		if verdict == release {
			l.session.Close(reply)
			return
		}
		l.consumer.Ack(ack, reply)
		l.session.Close(nil) // in the same batch, so that the client id is free by the time of the answer
	})
	if link.CodeOf(err) == link.Unavailable {
		return errLeaseEnded // the owner had closed the session, and word of that was still on its way
	}
	return err
}

// leases is those of one instance, by token.
type leases struct {
	mu       sync.Mutex
	granted  map[string]*lease
	reserved int
}

func (ls *leases) reserve() error {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(ls.granted)+ls.reserved >= maxLeases {
		return failure(http.StatusTooManyRequests, "over the limit of %d leases on an instance", maxLeases)
	}
	ls.reserved++
	return nil
}

func (ls *leases) unreserve() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.reserved--
}

// grant returns a token that names the instance, so that any other can find the lease.
func (ls *leases) grant(instance string, l lease, length time.Duration) string {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	token := instance + "." + rand.Text()
	if ls.granted == nil {
		ls.granted = map[string]*lease{}
	}
	ls.granted[token] = &l
	l.timer = time.AfterFunc(length, func() {
		if ls.take(token, l.user) != nil {
			l.session.Close(nil)
		}
	})
	return token
}

func (ls *leases) take(token, user string) *lease {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.granted[token]
	if l == nil || l.user != user {
		return nil
	}
	l.timer.Stop()
	delete(ls.granted, token)
	return l
}

func (ls *leases) releaseAll() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.granted {
		l.timer.Stop()
		l.session.Close(nil)
	}
	clear(ls.granted)
}

// verdict asks the instance that has a lease to end it.
type verdict struct{ Token, User, Verdict string }

func (ls *leases) settle(ctx context.Context, v verdict) error {
	if l := ls.take(v.Token, v.User); l != nil {
		return l.settle(ctx, v.Verdict)
	}
	return errLeaseEnded
}

func (a *API) endLease(r *request) error {
	v := verdict{Token: r.PathValue("lease"), User: r.access.User, Verdict: r.PathValue("verdict")}
	if v.Verdict != acknowledge && v.Verdict != release && v.Verdict != reject {
		return failure(http.StatusNotFound, "a lease ends with ack, release or reject")
	}
	lender := v.Token[:max(strings.LastIndex(v.Token, "."), 0)]
	if lender == a.Hub.Instance() {
		return r.done(a.leases.settle(r.Context(), v))
	}
	answers, err := a.gather(r.Context(), question{Lender: lender, Verdict: &v})
	switch answer, answered := answers[lender]; {
	case !answered && err != nil:
		return err
	case !answered || answer.LeaseEnded:
		return errLeaseEnded
	case answer.Problem != "":
		return errors.New(answer.Problem)
	}
	return r.done(nil)
}
