package network_test

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/openwire"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/segment"
)

// mover is a connection of weirmq migrate.
type mover struct {
	*openwire.Remote
	t *testing.T
}

func (s *site) mover(user, password string) mover {
	socket, err := net.Dial("tcp", s.OpenWireAddr())
	check(s.t, err)
	r, err := openwire.Connect(s.t.Context(), socket, openwire.Login{ConnectionID: "ID:" + user, ClientID: user, User: user, Password: password})
	check(s.t, err)
	return mover{r, s.t}
}

// expect takes the words of a refusal, or none for a success.
func (m mover) expect(q openwire.Request, refusal string) {
	m.t.Helper()
	if _, err := m.Await(q, nil); (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
		m.t.Errorf("got %v, want %q", err, refusal)
	}
}

func (m mover) place(queue, userID string) openwire.Request {
	q, err := m.Place(openwire.Wrap(&segment.Message{ID: segment.MessageID{Producer: "ID:old:1:1", Sequence: 1}, UserID: userID,
		Destination: segment.Destination{Kind: segment.Queue, Name: queue}, Persistent: true}, time.Now()), link.Place{})
	check(m.t, err)
	return q
}

func TestAMigrationHasOnlyItsUsersRights(t *testing.T) {
	s := plain(t, "a", guarded)
	m := s.mover("bridge", "b")
	m.expect(m.place("open.q", ""), "no migration has begun")
	m.expect(m.Run(openwire.Errand{Begin: true}), "")
	m.expect(m.place("secret", ""), "lacks the admin right")
	m.expect(m.Run(openwire.Errand{Operation: &operate.Request{Op: operate.Purge, Destination: operate.ParseDestination("open.q")}}), "no part of a migration")
	m.expect(m.place("open.q", "root"), "")
	m.expect(m.place("open.q", "root"), "") // a repeat

	s.login = "root:r@"
	if page := s.get("/api/v1/messages?destination=open.q"); !strings.Contains(page, `"depth":1`) || strings.Contains(page, "root") {
		t.Errorf("want one message, in nobody's name: %s", page)
	}
}

func TestAMigrationNeedsTheAdminGroup(t *testing.T) {
	s := start(t, "a", guarded, broker.Options{AdminGroups: []string{"all"}})
	outsider, admin := s.mover("bridge", "b"), s.mover("root", "r")
	outsider.expect(outsider.Run(openwire.Errand{Begin: true}), "--admin-group")
	outsider.expect(outsider.place("open.q", ""), "no migration has begun")
	admin.expect(admin.Run(openwire.Errand{Begin: true}), "")
}

func TestAJobThatHasMovedAndAlsoFiredIsKeptOnce(t *testing.T) {
	const producer, jobID, sent = "ID:old:1:1", "ID:old:1:1:9", 1000
	s := plain(t, "a")
	m := s.mover("", "")
	m.expect(m.Run(openwire.Errand{Begin: true}), "")
	place := func(id segment.MessageID, timestamp int64, where link.Place) {
		message := &segment.Message{ID: id, Destination: operate.ParseDestination("q"), Timestamp: timestamp, Persistent: true}
		if where.Due == 0 {
			message.Properties = message.Properties.With("scheduledJobId", segment.StringValue(jobID))
		}
		q, err := m.Place(openwire.Wrap(message, time.Now()), where)
		check(t, err)
		m.expect(q, "")
	}
	place(link.IDOfMovedJob(jobID, sent), sent, link.Place{Due: time.Now().Add(time.Hour).UnixMilli()})
	place(segment.MessageID{Producer: producer, Sequence: 1}, sent, link.Place{})
	place(segment.MessageID{Producer: producer, Sequence: 2}, sent-1, link.Place{})         // another job with that id
	place(segment.MessageID{Producer: "ID:scheduler:0:0", Sequence: 1}, sent, link.Place{}) // an earlier round of one that repeats
	if page := s.get("/api/v1/messages?destination=q"); !strings.Contains(page, `"depth":2`) || strings.Contains(page, producer+`:1"`) {
		t.Errorf("want the last two: %s", page)
	}
}
