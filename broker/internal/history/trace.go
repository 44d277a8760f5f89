package history

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
)

// A trace has the latest of the messages that share an id, and reads a bounded number of row groups for them.
const (
	maxTraced       = 32
	maxTracedGroups = 128
	maxTracedRows   = 10_000
)

// Trace is the lives of the messages that have an id.
type Trace struct {
	Events []Event `json:"events"`
	// Now is the holders that still have one of the messages.
	Now        []operate.Whereabouts `json:"now"`
	Incomplete []string              `json:"incomplete,omitempty"`
}

type tracedRow struct {
	cursor
	row
}

// tracer gathers the rows of some messages.
type tracer struct {
	view  *View
	sieve *sieve
	ids   map[string]bool
	rows  map[cursor]row
}

// Trace finds a message id, correlation id or trace id. Locate asks the shard which of some holders have their message.
func (v *View) Trace(ctx context.Context, id string, access operate.Access, locate func([]operate.Whereabouts) ([]operate.Whereabouts, error)) (Trace, error) {
	t := &tracer{view: v, sieve: &sieve{Filter: Filter{Access: access}}, ids: map[string]bool{}, rows: map[cursor]row{}}
	id = text(id)
	places, err := v.placesOf(ctx, state.Position{}, id)
	if err == nil {
		err = t.collect(ctx, places, id)
	}
	// Only the row that brings a message in has its other ids, so its later rows take a second search.
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(t.ids)), func(other string) bool { return other == id })
	if err == nil && len(others) > 0 {
		var more []place
		if more, err = v.placesOf(ctx, places[0].File, others...); err == nil {
			err = t.collect(ctx, more, "")
		}
	}
	if err != nil {
		return Trace{}, err
	}
	var rows []tracedRow
	for at, r := range t.rows {
		rows = append(rows, tracedRow{at, r})
	}
	slices.SortFunc(rows, func(a, b tracedRow) int {
		if order := a.compare(b.place); order != 0 {
			return order
		}
		return a.cursor.row - b.cursor.row
	})
	trace := Trace{Events: []Event{}}
	for i := range rows {
		trace.Events = append(trace.Events, t.sieve.show(&rows[i].row))
	}
	trace.Now = t.locate(rows, locate)
	trace.Incomplete = v.Gaps()
	return trace, nil
}

// collect goes backwards, so that the latest messages with the id are those that count.
func (t *tracer) collect(ctx context.Context, places []place, id string) error {
	if len(places) > maxTracedGroups {
		t.view.noteGap("too many events have this id, so only the latest are shown; search with weirmq history")
		places = places[len(places)-maxTracedGroups:]
	}
	bytes := 0
	for _, at := range slices.Backward(places) {
		rows, err := t.view.read(ctx, at, false)
		if err != nil {
			return err
		}
		picked := t.pick(at, rows, id)
		if slices.ContainsFunc(picked, func(i int) bool { return rows[i].BodyKept }) && bytes < pageSize {
			whole, err := t.view.read(ctx, at, true)
			if err != nil {
				return err
			}
			if len(whole) >= len(rows) {
				rows = whole
			}
		}
		for _, i := range picked {
			t.rows[cursor{at, i}], bytes = rows[i], bytes+len(rows[i].Body)
		}
	}
	return nil
}

// pick returns the rows of a group that are new to the trace.
func (t *tracer) pick(at place, rows []row, id string) (picked []int) {
	for i := range slices.Backward(rows) {
		r := &rows[i].brief
		aliases := r.aliases()
		if id == "" || t.ids[r.MessageID] || r.MessageID != id && !slices.Contains(aliases[:], id) || !t.sieve.admits(r) {
			continue
		}
		if len(t.ids) < maxTraced || r.MessageID == id {
			t.ids[r.MessageID] = true
		} else {
			t.view.noteGap("more than %d messages have this id, so only the latest are shown; search with weirmq history", maxTraced)
		}
	}
	for i := range rows {
		if _, known := t.rows[cursor{at, i}]; known || !t.ids[rows[i].MessageID] || !t.sieve.admits(&rows[i].brief) {
			continue
		}
		if len(t.rows)+len(picked) == maxTracedRows {
			t.view.noteGap("only %d events are shown", maxTracedRows)
			break
		}
		picked = append(picked, i)
	}
	return picked
}

// locate works out which holders have yet to lose each message, and notes where the rows do not add up.
func (t *tracer) locate(rows []tracedRow, ask func([]operate.Whereabouts) ([]operate.Whereabouts, error)) []operate.Whereabouts {
	type holding struct {
		id string
		holder
	}
	var order []holding
	held, arrived := map[holding][]uint64{}, map[string]bool{}
	for i := range rows {
		r := &rows[i].brief
		if _, seen := arrived[r.MessageID]; !seen {
			if arrived[r.MessageID] = true; !r.isArrival() {
				t.view.noteGap("how %s came in is not shown: it is %s, or came by a destination that you may not read", r.MessageID, t.view.beyond())
			}
		}
		if r.isLoss() {
			delete(held, holding{r.MessageID, r.holder()})
		}
		var numbers []uint64
		for _, number := range r.Copies {
			numbers = append(numbers, uint64(number))
		}
		if r.isArrival() {
			numbers = append(numbers, uint64(r.Number))
		}
		for _, h := range r.Holders {
			if at := (holding{r.MessageID, h}); t.sieve.judge(h.Destination).readable {
				held[at], order = append(held[at], numbers...), append(order, at)
			}
		}
	}
	expected := []operate.Whereabouts{}
	for _, at := range order {
		if numbers := held[at]; numbers != nil {
			expected = append(expected, operate.Whereabouts{MessageID: at.id, Keeper: at.named(), Numbers: numbers})
			delete(held, at)
		}
	}
	if len(expected) == 0 {
		return expected
	}
	found, err := ask(expected)
	if err != nil {
		t.view.noteGap("where it is now is not known: %v", err)
		return []operate.Whereabouts{}
	}
	return slices.DeleteFunc(found, func(w operate.Whereabouts) bool {
		if w.State == "" {
			t.view.noteGap("%s is no longer in %s, and the history does not say why: it left just now, or while no history was kept", w.MessageID, w.Keeper)
		}
		return w.State == ""
	})
}

// beyond says what the history does not reach back to.
func (v *View) beyond() string {
	if len(v.shelf.files) == 0 {
		return "from before the history"
	}
	return fmt.Sprintf("from before %s, when the history starts", v.shelf.files[0].start.Format(time.RFC3339))
}

// NotFound says why the history may not have an id.
func (v *View) NotFound() string {
	if v.IsOff() && v.Status.Waiting == "" {
		return "the history is off; " + HowToEnable
	}
	text := "the history does not have it either, so it is not persistent, " + v.beyond() + ", or of a destination that you may not read"
	for _, gap := range v.gaps {
		text += "; " + gap
	}
	return text
}
