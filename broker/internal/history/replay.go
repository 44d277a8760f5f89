package history

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

const (
	// A step ends at either of these.
	stepMessages = 4096
	stepBytes    = 2 << 20
	// lossesAtOnce is how many rows of losses are matched with their messages together, and so put into their first order.
	lossesAtOnce = 65536
	namedIDs     = 20
)

// Order says what to replay: the messages of one destination that a filter picks.
type Order struct {
	Filter
	To segment.Destination // zero for where each was held
	// Again, if set, disregards the replays before that time.
	Again time.Time
	// Send carries a step out, and is nil for a replay that only counts.
	Send func([]operate.Parcel) (operate.Changed, error)
	// Progress is called now and then.
	Progress func(Tally)
}

// Tally counts the messages of a replay.
type Tally struct {
	// Count is those that were sent, or would be.
	Count int `json:"count"`
	// Earlier were sent to the same place by an earlier replay.
	Earlier int `json:"earlier"`
	// Bodiless were not sent, because the history does not have their bodies. The first are named.
	Bodiless    int      `json:"bodiless"`
	BodilessIDs []string `json:"bodilessIds,omitempty"`
	// Skipped had no place to go, for the Reason.
	Skipped    int      `json:"skipped"`
	Reason     string   `json:"reason,omitempty"`
	Incomplete []string `json:"incomplete,omitempty"`
	// AsOf is the owner's time when the history was looked at.
	AsOf time.Time `json:"asOf"`
}

// sending is one kind of replay: by an event, to a holder or destination.
type sending struct {
	reason string
	to     holder
}

// replay is an order under way. It knows from the replayed rows what earlier ones have sent,
// and those are logged in the same batch as their messages, so nothing is sent twice.
type replay struct {
	Order
	view  *View
	sieve *sieve
	tally Tally

	earlier, now map[sending]*roaring64.Bitmap // the numbers of the rows replayed
	losses       map[string][]brief            // by message id
	lossCount    int
	step         []operate.Parcel
	count, bytes int
}

// Replay sends what an order picks again. The tally holds also if it fails.
func (v *View) Replay(ctx context.Context, order Order) (Tally, error) {
	if len(order.Events) == 0 {
		order.Events = []string{Accepted, Unrouted}
	}
	rp := &replay{Order: order, view: v, tally: Tally{AsOf: v.Time}, sieve: &sieve{Filter: order.Filter}, losses: map[string][]brief{},
		earlier: map[sending]*roaring64.Bitmap{}, now: map[sending]*roaring64.Bitmap{}}
	err := rp.run(ctx)
	rp.tally.Incomplete = v.Gaps()
	return rp.tally, err
}

func (rp *replay) run(ctx context.Context) error {
	if err := rp.recall(ctx); err != nil {
		return err
	}
	var last place
	err := rp.view.walk(ctx, rp.sieve, nil, false, func(at place) error {
		last = at
		rp.Progress(rp.tally)
		return rp.takeGroup(ctx, at)
	})
	if err == nil {
		err = rp.takeLosses(ctx, last.File)
	}
	if err != nil {
		return err
	}
	return rp.flush()
}

// recall reads what earlier replays have sent.
func (rp *replay) recall(ctx context.Context) error {
	places, err := rp.view.placesOf(ctx, state.Position{}, anyReplay)
	for i := 0; i < len(places) && err == nil; i++ {
		var rows []row
		rows, err = rp.view.read(ctx, places[i], false)
		for i := range rows {
			if r := &rows[i]; r.Event == Replayed && !r.at().Before(rp.Again) {
				mark(rp.earlier, sending{r.Reason, r.holder()}, r.Number)
			}
		}
	}
	return err
}

// mark reports whether the number is new.
func mark(sets map[sending]*roaring64.Bitmap, s sending, number int64) bool {
	if sets[s] == nil {
		sets[s] = roaring64.New()
	}
	return sets[s].CheckedAdd(uint64(number))
}

func (rp *replay) takeGroup(ctx context.Context, at place) error {
	// Most groups have nothing for a selector, and are spared the read of their bodies.
	bodiesFirst := rp.Send != nil && rp.Selector == nil && rp.Events[0] == Accepted
	rows, err := rp.view.read(ctx, at, bodiesFirst)
	if err != nil {
		return err
	}
	picked, err := rp.view.pick(ctx, rp.sieve, at, rows)
	picked = slices.DeleteFunc(picked, func(i int) bool { return !rp.isOurs(&rows[i].brief) })
	if err == nil && rp.Send != nil && !bodiesFirst && slices.ContainsFunc(picked, func(i int) bool { return rows[i].BodyKept }) {
		if rows, err = rp.view.read(ctx, at, true); len(rows) == 0 {
			return err
		}
	}
	for _, i := range picked {
		if r := &rows[i]; err != nil {
			break
		} else if r.isArrival() {
			err = rp.take(&r.brief, r)
		} else {
			rp.losses[r.MessageID], rp.lossCount = append(rp.losses[r.MessageID], r.brief), rp.lossCount+1
		}
	}
	if err == nil && rp.lossCount >= lossesAtOnce {
		err = rp.takeLosses(ctx, at.File)
	}
	return err
}

// isOurs leaves out what the destination only received of another's loss, and the copies that replays
// have made of messages that it has had before.
func (rp *replay) isOurs(r *brief) bool {
	if !r.isArrival() {
		return rp.sieve.judge(r.Destination).concerned && r.Subscription != state.RetainedLabel
	}
	origin, _, _ := strings.Cut(r.Reason, "\n")
	return origin != operate.ReplayOrigin(rp.Destination, true) && !strings.HasSuffix(origin, operate.ReplayedInPlace)
}

func (rp *replay) takeLosses(ctx context.Context, before state.Position) error {
	ids := make([]string, 0, len(rp.losses))
	for id := range rp.losses {
		ids = append(ids, id)
	}
	takeAll := func(id string, arrival *row) (err error) {
		for i := range rp.losses[id] {
			err = errors.Join(err, rp.take(&rp.losses[id][i], arrival))
		}
		delete(rp.losses, id)
		return err
	}
	err := rp.view.arrivals(ctx, ids, before, rp.Send != nil, func(arrival *row) error { return takeAll(arrival.MessageID, arrival) })
	slices.Sort(ids)
	for i := 0; i < len(ids) && err == nil; i++ {
		err = takeAll(ids[i], nil)
	}
	rp.lossCount = 0
	return err
}

// targets returns the holders that get a row's message, or the destination to route it to.
func (rp *replay) targets(r *brief) (targets []holder, routed bool) {
	switch {
	case !rp.To.IsZero():
		return []holder{{Destination: rp.To.String()}}, true
	case !r.isArrival():
		return []holder{{Destination: r.Destination, Subscription: r.Subscription}}, false
	}
	sentHere := r.Destination == rp.Destination.String()
	for _, h := range r.Holders {
		if h.Subscription != state.ScheduleLabel && h.Subscription != state.RetainedLabel && (sentHere || rp.sieve.judge(h.Destination).concerned) {
			targets = append(targets, h)
		}
	}
	if len(targets) == 0 {
		return []holder{{Destination: rp.Destination.String()}}, true
	}
	return targets, false
}

// take sends the message of a row, which came in with arrival. That is nil if the history does not reach back to it.
func (rp *replay) take(r *brief, arrival *row) error {
	targets, routed := rp.targets(r)
	reason, repeated := "picked by its "+r.Event+" event", false
	var to []operate.Keeper
	for _, h := range targets {
		s := sending{reason, h}
		if h.Subscription == state.ScheduleLabel {
			s.to.Subscription = "" // the shard routes it there
		}
		if sent := rp.earlier[s]; !mark(rp.now, s, r.Number) {
			continue
		} else if sent != nil && sent.Contains(uint64(r.Number)) {
			repeated = true
		} else {
			to = append(to, h.named())
		}
	}
	switch {
	case len(to) == 0 && repeated:
		rp.tally.Earlier++
	case len(to) == 0:
	case arrival == nil || !arrival.BodyKept:
		if rp.tally.Bodiless++; len(rp.tally.BodilessIDs) < namedIDs {
			rp.tally.BodilessIDs = append(rp.tally.BodilessIDs, r.MessageID)
		}
	case rp.Send == nil:
		rp.tally.Count++
	default:
		m := r.headers()
		if m == nil {
			m = arrival.headers()
		}
		if m == nil {
			return errors.New("the headers of " + r.MessageID + " cannot be read")
		}
		m.Body = arrival.storedBody()
		return rp.pack(operate.Parcel{To: to, Routed: routed, Reason: reason}, uint64(r.Number), m)
	}
	return nil
}

func (rp *replay) pack(like operate.Parcel, number uint64, m *segment.Message) error {
	if n := len(rp.step); n == 0 || rp.step[n-1].Routed != like.Routed || rp.step[n-1].Reason != like.Reason || !slices.Equal(rp.step[n-1].To, like.To) {
		rp.step, rp.bytes = append(rp.step, like), rp.bytes+128*len(like.To)
	}
	p := &rp.step[len(rp.step)-1]
	before := len(p.Messages)
	p.Messages = segment.AppendMessage(state.AppendUints(p.Messages, number), m)
	if rp.count, rp.bytes = rp.count+1, rp.bytes+len(p.Messages)-before; rp.count < stepMessages && rp.bytes < stepBytes {
		return nil
	}
	return rp.flush()
}

func (rp *replay) flush() error {
	if rp.count == 0 {
		return nil
	}
	changed, err := rp.Send(rp.step)
	rp.step, rp.count, rp.bytes = nil, 0, 0
	rp.tally.Count, rp.tally.Skipped = rp.tally.Count+changed.Count, rp.tally.Skipped+changed.Skipped
	if rp.tally.Reason == "" {
		rp.tally.Reason = changed.Reason
	}
	rp.Progress(rp.tally)
	return err
}
