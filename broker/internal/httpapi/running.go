package httpapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/operate"
)

// progress describes a change that is under way.
type progress struct {
	ID       string    `json:"id"`
	Action   string    `json:"action"`
	Target   string    `json:"target"`
	DryRun   bool      `json:"dryRun,omitempty"`
	User     string    `json:"user,omitempty"`
	Instance string    `json:"instance"`
	Started  time.Time `json:"started"`
	Count    int64     `json:"count"`
}

type runningChange struct {
	about  progress
	count  atomic.Int64
	life   context.Context // ends when it is cancelled, or its client leaves
	cancel context.CancelFunc
}

// runningChanges is those of one instance, by id. maxScans bounds them, and for replays maxHistoryReads.
type runningChanges struct {
	mu   sync.Mutex
	byID map[string]*runningChange
}

var changeID = regexp.MustCompile(`^[\w.-]{1,64}$`)

// begin registers a request's change, under the id that its client has chosen or a new one.
func (cs *runningChanges) begin(r *request, action string, dryRun bool) (*runningChange, error) {
	id := cmp.Or(r.query.Get("change"), rand.Text()[:10])
	if !changeID.MatchString(id) {
		return nil, invalid("change must be up to 64 letters, digits, dots, hyphens and underscores")
	}
	parameters := slices.DeleteFunc(strings.Split(r.URL.RawQuery, "&"), func(p string) bool { return strings.HasPrefix(p, "change=") })
	target, _ := url.QueryUnescape(strings.Join(parameters, "&")) // the guard has parsed it
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.byID[id] != nil {
		return nil, failure(http.StatusConflict, "change %s is under way already", id)
	}
	if cs.byID == nil {
		cs.byID = map[string]*runningChange{}
	}
	c := &runningChange{about: progress{
		ID: id, Action: action, Target: target, DryRun: dryRun, User: r.access.User, Instance: r.api.Hub.Instance(), Started: time.Now().UTC(),
	}}
	c.life, c.cancel = context.WithCancel(r.Context())
	cs.byID[id] = c
	return c, nil
}

func (cs *runningChanges) end(c *runningChange) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.cancel()
	delete(cs.byID, c.about.ID)
}

// changeQuery asks for the changes of a user, or of everybody. With Cancel, it stops the one with that id.
type changeQuery struct {
	User      string
	Everybody bool
	Cancel    string
}

func (cs *runningChanges) answer(q changeQuery) (found []progress) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for id, c := range cs.byID {
		if !q.Everybody && c.about.User != q.User || q.Cancel != "" && q.Cancel != id {
			continue
		}
		if q.Cancel != "" {
			c.cancel()
		}
		now := c.about
		now.Count = c.count.Load()
		found = append(found, now)
	}
	return found
}

type changePage struct {
	operate.Page[progress]
	Warning string `json:"warning,omitempty"`
}

// gatherChanges covers other users' changes if the user has a right everywhere.
func (a *API) gatherChanges(r *request, right auth.Right, cancel string) changePage {
	answers, err := a.gather(r.Context(), question{Changes: &changeQuery{r.access.User, r.access.Everywhere(right), cancel}})
	page := changePage{operate.Page[progress]{Items: []progress{}}, textOf(err)}
	for _, one := range answers {
		page.Items = append(page.Items, one.Changes...)
	}
	slices.SortFunc(page.Items, func(a, b progress) int { return a.Started.Compare(b.Started) })
	page.Total = len(page.Items)
	return page
}

func (a *API) listChanges(r *request) error { return r.answer(a.gatherChanges(r, auth.Read, "")) }

func (a *API) cancelChange(r *request) error {
	id := r.query.Get("id")
	if id == "" {
		return invalid("id is needed")
	}
	switch page := a.gatherChanges(r, auth.Admin, id); {
	case page.Total > 0:
		return r.done(nil)
	case page.Warning != "":
		return failure(http.StatusServiceUnavailable, "%s", page.Warning)
	}
	return failure(http.StatusNotFound, "no change that you may cancel has the id %.100q; it may have ended", id)
}
