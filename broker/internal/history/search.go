package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

const (
	// clockSlack is how far an owner's clock may be behind that of the owner before.
	clockSlack = time.Minute
	filesAhead = 16
	// A page ends early when it has taken this long, or has this many bytes.
	pageTime = 2 * time.Second
	pageSize = 8 << 20
)

// Filter picks rows. Each field but Access may be zero.
type Filter struct {
	// Destination, which may be a pattern, is where a message was sent, a holder that took it in, or the one that lost it.
	Destination  segment.Destination
	Since, Until time.Time // Until is excluded
	Events       []string
	Selector     *selector.Selector
	Access       operate.Access
}

// sieve applies a filter, and remembers its verdicts on names.
type sieve struct {
	Filter
	verdicts map[string]verdict
}

type verdict struct{ readable, concerned bool }

func (s *sieve) judge(name string) verdict {
	v, known := s.verdicts[name]
	if !known {
		d := segment.ParseDestination(name, 0)
		v.readable = s.Access.Reads(d) && (!d.IsZero() || s.Access.Config.Rights == nil)
		v.concerned = v.readable && (s.Destination.IsZero() || s.Destination == d ||
			slices.ContainsFunc(d.Parts(), func(part segment.Destination) bool { return dispatch.Matches(s.Destination, part) }))
		if s.verdicts == nil || len(s.verdicts) >= maxGroupRows {
			s.verdicts = map[string]verdict{}
		}
		s.verdicts[name] = v
	}
	return v
}

func (s *sieve) overlaps(first, last time.Time) bool {
	return (s.Since.IsZero() || !last.Before(s.Since)) && (s.Until.IsZero() || first.Before(s.Until))
}

// admits judges all but the selector.
func (s *sieve) admits(r *brief) bool {
	if len(s.Events) > 0 && !slices.Contains(s.Events, r.Event) || !s.overlaps(r.at(), r.at()) {
		return false
	}
	return s.judge(r.Destination).concerned ||
		r.Event != Replayed && slices.ContainsFunc(r.Holders, func(h holder) bool { return s.judge(h.Destination).concerned })
}

func (s *sieve) selects(withHeaders *brief) bool {
	if s.Selector == nil {
		return true
	}
	m := withHeaders.headers()
	return m != nil && dispatch.Selects(s.Selector, m, m.Destination, 0)
}

// Event is a row as one user may see it.
type Event struct {
	Time          time.Time        `json:"time"`
	Event         string           `json:"event"`
	MessageID     string           `json:"messageId"`
	CorrelationID string           `json:"correlationId,omitempty"`
	TraceID       string           `json:"traceId,omitempty"`
	ReplayOf      string           `json:"replayOf,omitempty"`
	Destination   string           `json:"destination,omitempty"`
	Subscription  string           `json:"subscription,omitempty"`
	Actor         string           `json:"actor,omitempty"`
	Reason        string           `json:"reason,omitempty"`
	Holders       []operate.Keeper `json:"holders,omitempty"`
	// Message is set on the row that brings it in.
	Message     *operate.Message `json:"message,omitempty"`
	BodyDropped bool             `json:"bodyDropped,omitempty"`
}

// show leaves out the names of destinations that the user may not read.
func (s *sieve) show(r *row) Event {
	e := Event{Time: r.at(), Event: r.Event, MessageID: r.MessageID, CorrelationID: r.CorrelationID, TraceID: r.TraceID, ReplayOf: r.ReplayOf}
	if s.judge(r.Destination).readable {
		e.Destination, e.Subscription, e.Actor = r.Destination, r.Subscription, r.Actor
		e.Reason = strings.Join(slices.DeleteFunc(strings.Split(r.Reason, "\n"), func(line string) bool {
			name, is := subjectOf(line)
			return is && !s.judge(name).readable
		}), "\n")
	}
	for _, h := range r.Holders {
		if s.judge(h.Destination).readable {
			e.Holders = append(e.Holders, h.named())
		}
	}
	if m := r.headers(); m != nil && r.isArrival() {
		if e.Destination == "" && len(e.Holders) > 0 {
			m.Destination = e.Holders[0].Destination
		}
		m.Body = r.storedBody()
		_, m.Properties = m.Properties.Stamps()
		described := operate.Describe(m)
		described.Size = int(r.Size)
		e.Message, e.BodyDropped = &described, !r.BodyKept
	}
	return e
}

// subjectOf returns the destination that a line of a reason is about, if it starts with one in quotes.
func subjectOf(line string) (string, bool) {
	quoted, _ := strconv.QuotedPrefix(line)
	name, _ := strconv.Unquote(quoted)
	return name, !segment.ParseDestination(name, 0).IsZero()
}

// cursor is a row's place in the history.
type cursor struct {
	place
	row int
}

func (c cursor) String() string {
	return fmt.Sprintf("%s.%d.%d", formatPosition(c.File), c.Group, c.row)
}

// ErrCursor refuses what is no cursor.
var ErrCursor = errors.New("after must be the next of an earlier page")

func parseCursor(text string) (c cursor, err error) {
	position, rest, _ := strings.Cut(text, ".")
	c.File, _ = parsePosition(position)
	if _, err := fmt.Sscanf(rest, "%d.%d", &c.Group, &c.row); err != nil || c.String() != text {
		return c, ErrCursor
	}
	return c, nil
}

var errEnough = errors.New("enough")

// walk visits the groups that may have rows of the sieve's time, from a place on if that is set. It opens files ahead.
func (v *View) walk(ctx context.Context, s *sieve, from *place, backwards bool, visit func(place) error) error {
	direction := 1
	files := slices.DeleteFunc(slices.Clone(v.shelf.files), func(f file) bool { return !s.overlaps(f.start.Add(-clockSlack), f.end()) })
	if backwards {
		direction = -1
		slices.Reverse(files)
	}
	files = slices.DeleteFunc(files, func(f file) bool { return from != nil && f.first.Compare(from.File)*direction < 0 })
	type opened struct {
		table *table
		err   error
	}
	var ahead []chan opened
	for i, f := range files {
		// Most pages end in their first file, so the reach grows only as the walk goes on.
		for next := i + len(ahead); next < len(files) && len(ahead) <= min(2*i, filesAhead); next++ {
			result := make(chan opened, 1)
			ahead = append(ahead, result)
			go func() {
				var o opened
				if files[next].key != v.draft.key {
					o.table, o.err = openStored(ctx, v.store, files[next])
				}
				result <- o
			}()
		}
		o := <-ahead[0]
		if ahead = ahead[1:]; o.err != nil {
			if err := v.tolerate(f, o.err); err != nil {
				return err
			}
			continue
		}
		groups := v.draftGroups
		if o.table != nil {
			groups = o.table.groups()
		}
		for n := range groups {
			at := place{f.first, n}
			if backwards {
				at.Group = groups - 1 - n
			}
			if from != nil && at.compare(*from)*direction < 0 || o.table != nil && !o.table.overlaps(at.Group, s) {
				continue
			}
			if o.table != nil {
				v.table = o.table
			}
			if err := visit(at); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *table) overlaps(group int, s *sieve) bool {
	first, last, known := t.span(group)
	return !known || s.overlaps(time.UnixMicro(first), time.UnixMicro(last))
}

// pick returns which rows of a group the filter takes. A row without headers is judged by those that its message came in with.
func (v *View) pick(ctx context.Context, s *sieve, at place, rows []row) (picked []int, err error) {
	var unknown []string
	selected := map[string]bool{}
	for i := range rows {
		r := &rows[i].brief
		if s.Selector != nil && r.isArrival() {
			selected[r.MessageID] = s.selects(r)
		}
		if !s.admits(r) {
			continue
		}
		picked = append(picked, i)
		if _, known := selected[r.MessageID]; s.Selector != nil && !known && len(r.Headers) == 0 {
			unknown = append(unknown, r.MessageID)
		}
	}
	if s.Selector == nil {
		return picked, nil
	}
	err = v.arrivals(ctx, unknown, at.File, false, func(r *row) error {
		selected[r.MessageID] = s.selects(&r.brief)
		return nil
	})
	return slices.DeleteFunc(picked, func(i int) bool {
		if r := &rows[i].brief; r.Event == Purged && len(r.Headers) > 0 {
			return !s.selects(r)
		}
		return !selected[rows[i].MessageID]
	}), err
}

// Page is a part of a search.
type Page struct {
	Items []Event `json:"items"`
	// Next is set unless the search is known to be over. A page may be short, or empty, and still have it.
	Next       string   `json:"next,omitempty"`
	Incomplete []string `json:"incomplete,omitempty"`
}

// Search returns up to limit events, from the start or after an earlier page's Next.
func (v *View) Search(ctx context.Context, f Filter, after string, newestFirst bool, limit int) (Page, error) {
	s, page, bytes, giveUp := &sieve{Filter: f}, Page{Items: []Event{}}, 0, time.Now().Add(pageTime)
	var from *place
	last, err := parseCursor(after)
	if after != "" {
		if from = &last.place; err != nil {
			return page, err
		}
	}
	err = v.walk(ctx, s, from, newestFirst, func(at place) error {
		rows, err := v.read(ctx, at, false)
		if err != nil {
			return err
		}
		picked, err := v.pick(ctx, s, at, rows)
		if from != nil && at == *from {
			picked = slices.DeleteFunc(picked, func(i int) bool { return i == last.row || i < last.row != newestFirst })
		}
		end := cursor{at, maxGroupRows}
		if newestFirst {
			slices.Reverse(picked)
			end.row = -1
		}
		if err == nil && slices.ContainsFunc(picked, func(i int) bool { return rows[i].BodyKept }) {
			rows, err = v.read(ctx, at, true)
		}
		if err != nil {
			return err
		}
		for _, i := range picked {
			if i >= len(rows) {
				break // its bodies are damaged
			}
			page.Items, bytes = append(page.Items, s.show(&rows[i])), bytes+len(rows[i].Headers)+int(rows[i].Size)
			if len(page.Items) == limit || bytes >= pageSize {
				page.Next = cursor{at, i}.String()
				return errEnough
			}
		}
		if time.Now().After(giveUp) && (from == nil || at != *from) {
			page.Next = end.String()
			return errEnough
		}
		return nil
	})
	if page.Incomplete = v.Gaps(); errors.Is(err, errEnough) {
		err = nil
	}
	return page, err
}
