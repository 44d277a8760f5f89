package openwire

import (
	"context"
	"encoding/json"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/wire"
	"github.com/weirmq/weirmq/segment"
)

// WeirMQ's own commands, for weirmq migrate. They are sent only to a broker whose offer has the option.
const (
	optionMigration = "WeirMQMigration"

	codeErrand       = 200
	codeErrandAnswer = 201
	codePlacement    = 202
)

// Errand is what a migration asks of WeirMQ besides messages. One of its parts is set.
type Errand struct {
	// Begin comes before anything is changed.
	Begin bool `json:",omitempty"`
	// Rights must be the user's on the destination.
	Rights      []auth.Right        `json:",omitempty"`
	Destination segment.Destination `json:",omitzero"`

	Operation *operate.Request `json:",omitempty"`
}

// errand carries an Errand in JSON.
type errand struct {
	header
	text []byte
}

func (*errand) code() byte { return codeErrand }
func (e *errand) fields(c *coder) {
	e.header.fields(c)
	c.bytes(&e.text)
}

// errandAnswer is the response to an errand that has succeeded.
type errandAnswer struct {
	header
	to   int32
	text []byte
}

func (*errandAnswer) code() byte { return codeErrandAnswer }
func (a *errandAnswer) fields(c *coder) {
	a.header.fields(c)
	c.i32(&a.to)
	c.bytes(&a.text)
}

// placement is a message of another broker's that goes straight to its holder.
type placement struct {
	header
	place   link.Place
	message object
}

func (*placement) code() byte { return codePlacement }
func (p *placement) fields(c *coder) {
	p.header.fields(c)
	c.str(&p.place.ClientID)
	c.str(&p.place.Subscription)
	c.long(&p.place.Due)
	c.long(&p.place.Repeats)
	c.object(&p.message)
}

var errNotMigrating = link.Errorf(link.Invalid, "no migration has begun on this connection")

func (c *connection) runErrand(sent *errand) {
	k := c.client
	var e Errand
	if err := json.Unmarshal(sent.text, &e); err != nil || c.Network == nil {
		k.answer(sent.header, link.Errorf(link.Invalid, "the errand cannot be run here"))
		return
	}
	switch access := k.session.Access(); {
	case e.Begin:
		ctx, cancel := context.WithTimeout(c.Context(), wire.LoginTimeout)
		defer cancel()
		err := c.Network.BeginMigration(ctx, access.Identity, c.Remote)
		k.migrates = err == nil
		k.answer(sent.header, err)
	case e.Operation == nil:
		k.answer(sent.header, lackingRight(access, e))
	case !isListing(e.Operation) && !isMigrationsChange(e.Operation):
		k.answer(sent.header, link.Errorf(link.Forbidden, "that request is no part of a migration"))
	case !isListing(e.Operation) && !k.migrates:
		k.answer(sent.header, errNotMigrating)
	default:
		e.Operation.Limit = min(e.Operation.Limit, ErrandPage)
		request, _ := json.Marshal(e.Operation) // it has just been read
		k.session.Operate(request, &reply{header: sent.header, kind: codeErrandAnswer})
	}
}

// ErrandPage is the most items in the answer to a listing.
const ErrandPage = 1000

func lackingRight(access operate.Access, e Errand) error {
	for _, right := range e.Rights {
		if right > auth.Admin || !access.Has(right, e.Destination) {
			return link.Errorf(link.Forbidden, "user %q lacks the %v right on %s", access.User, min(right, auth.Admin), e.Destination)
		}
	}
	return nil
}

func isListing(q *operate.Request) bool {
	return q.Op == operate.Totals || q.Op == operate.Destinations || q.Op == operate.Consumers || q.Op == operate.Subscriptions ||
		q.Op == operate.Browse && q.Schedule
}

// isMigrationsChange reports whether a request adds one destination or subscription, or removes one job.
func isMigrationsChange(q *operate.Request) bool {
	return q.Op == operate.Import && len(q.Lines) == 1 && q.Lines[0].Message == nil || q.Op == operate.Purge && q.Schedule && q.ID != ""
}

func (k *client) place(p *placement, frameSize int) {
	sent, _ := p.message.(*message)
	if !k.migrates || sent == nil {
		k.answer(p.header, errNotMigrating)
		return
	}
	m, err := crossedMessage(sent, frameSize, k.producerIDs)
	if err != nil {
		k.answer(p.header, err)
		return
	}
	// It has the way that a bridge would give it, so one that a bridge has brought and not acknowledged is recognised too.
	crossing := crossingOf(sent, m, len(sent.path)+1)
	crossing.Place, m.Properties = &p.place, m.Properties.WithStamps(segment.Stamps{})
	k.session.Bring(m, crossing, 0, replyTo(p.header))
}
