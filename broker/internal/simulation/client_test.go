package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing/synctest"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
)

// client is an application's connection. Only the test's goroutine reads from it, and never has to wait.
type client struct {
	*session.Session
	name     string
	instance *instance
	login    session.Login
	admitted bool
	goneAt   time.Time
	giveUp   context.CancelFunc // the login
	answers  []func()           // not heard yet

	sequence int64
	readers  []*reader
	open     []*work // not answered yet
	lazy     []*work // of those, the acknowledgements that asked for no answer
}

func (c *client) isGone() bool { return !c.goneAt.IsZero() }

// reader is a consumer. Like a JMS client, it prefetches messages that its application has yet to see.
type reader struct {
	*session.Consumer
	name          string
	client        *client
	place, colour string
	topic         string // of a subscriber that is not durable, which is a place of its own
	prefetch      int
	subscribed    bool
	closed        bool

	prefetched, held []*delivery
	order            []*message // in which a subscriber first got them
}

func (r *reader) hasRoom() bool { return len(r.prefetched)+len(r.held) < r.prefetch }

// reply has the test's goroutine hear an answer, unless the client is gone by then.
func (a *applications) reply(c *client, hear func(error)) session.Reply {
	return session.Callback(func(_ []byte, err error) {
		if c.instance.isDead() {
			return
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		c.answers = append(c.answers, func() { hear(err) })
	})
}

func isRefusal(err error, codes ...link.Code) bool {
	refusal, is := errors.AsType[*link.Error](err)
	return is && slices.Contains(codes, refusal.Code)
}

// connect starts a login on any instance that takes one.
func (a *applications) connect(login session.Login) *client {
	in := pick(a.random, a.machines[:]...)
	if !in.serves() {
		return nil
	}
	a.names++
	c := &client{Session: in.hub.Open(), name: fmt.Sprintf("client%d@%s", a.names, in.name), instance: in, login: login}
	if c.login.ConnectionID == "" {
		c.login.ConnectionID = fmt.Sprint("ID:", a.names)
	}
	a.note("%s connects as %s", c.name, c.login.ConnectionID)
	a.clients = append(a.clients, c)
	answer := a.reply(c, func(err error) {
		if c.admitted = err == nil; !c.admitted {
			a.expect(isRefusal(err, link.ClientIDInUse, link.Unavailable), refused, "%s cannot connect: %v", c.name, err)
			a.hangUp(c)
		}
	}).(session.Callback)
	ctx, cancel := context.WithCancel(context.Background())
	c.giveUp = cancel
	go func() { answer(nil, c.Connect(ctx, c.login)) }()
	synctest.Wait()
	return c
}

// hangUp drops a client's socket. Nobody can tell what its application had seen.
func (a *applications) hangUp(c *client) {
	a.note("%s hangs up", c.name)
	for _, r := range c.readers {
		if len(r.held) == 0 && len(r.prefetched) > 0 {
			r.prefetched[0].blamed = true
		}
	}
	c.Close(nil)
	a.lose(c)
}

// lose ends a client. What it has not heard of may or may not take effect.
func (a *applications) lose(c *client) {
	a.note("%s is gone", c.name)
	c.goneAt = time.Now()
	c.giveUp()
	for _, r := range c.readers {
		r.closed = true
		for _, d := range r.prefetched {
			d.unsure = true
		}
	}
	a.clients = slices.DeleteFunc(a.clients, func(other *client) bool { return other == c })
	if c.login.FaultTolerant {
		a.failingOver = append(a.failingOver, c)
	}
}

// observe takes in the answers and deliveries that have come.
func (a *applications) observe() {
	for _, c := range slices.Clone(a.clients) {
		if c.instance.isFrozen() {
			continue
		}
		a.mu.Lock()
		answers := c.answers
		c.answers = nil
		a.mu.Unlock()
		for _, hear := range answers {
			if !c.isGone() {
				hear()
			}
		}
		switch {
		case c.isGone():
		case c.instance.isDead() || c.Closed():
			a.lose(c)
		case c.admitted:
			a.read(c)
		}
	}
}

// read takes a client's outputs up to a marker of its own, for which Next need not wait.
func (a *applications) read(c *client) {
	type marker struct{}
	c.Emit(marker{})
	for {
		for _, o := range c.Next(nil) {
			switch {
			case o.Reply == marker{}:
				return
			case o.Consumer != nil:
				a.receive(o.Consumer.Owner.(*reader), o)
			default:
				a.expect(false, refused, "%s is told: %v", c.name, o.Err)
			}
		}
	}
}

// ask returns the reply to a piece of work.
func (a *applications) ask(c *client, w *work) session.Reply {
	c.open = append(c.open, w)
	return a.reply(c, func(err error) { a.answered(c, w, err) })
}

func (a *applications) answered(c *client, w *work, err error) {
	a.note("%s hears of %s: %v", c.name, w.name, err)
	switch {
	case err == nil:
		w.state, w.answered = confirmed, time.Now()
	case isRefusal(err, link.Unavailable): // the connection is ending
		return
	default:
		w.state = failed
		a.expect(isRefusal(err, link.RolledBack) && slices.ContainsFunc(w.ends, a.mayHaveLost), refused, "%s failed: %v", w.name, err)
	}
	c.done(w)
}

func (c *client) done(w *work) {
	c.open = slices.DeleteFunc(c.open, func(other *work) bool { return other == w })
}
