package shard

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// devices begins and ends the sessions of MQTT clients, and publishes their wills.
//
// A session names the one connection that has it. Whichever instance a client
// reaches, the commands of its earlier connections no longer change the session.
type devices struct {
	*turn
	destinations *destinations
	directory    *directory
	ledger       *ledger.Ledger
	notes        *deviceNotes
	retained     *retainedIndex
	roster       *roster
	router       *router
}

// deviceSession is kept for a client that has a will, or that may come back to something.
type deviceSession struct {
	state.Client
	due timer // for its will or its end
}

func (dv *devices) restore(recovered *state.State) {
	for _, client := range inOrder(recovered.Clients) {
		dv.retained.open()
		dv.plan(dv.notes.restore(client))
	}
}

// check refuses a device's login, or reports that it may close the connection that has its client id.
func (dv *devices) check(c call, rival *connection) (steals bool, err *link.Error) {
	conn, s := c.conn, dv.notes.sessions[c.conn.ClientID]
	foreign := func(user string) bool { return dv.config.Users != nil && user != "" && user != conn.User }
	switch {
	case c.Repeated && s != nil && s.Connection != conn.ID:
		return false, errSessionLost
	case rival != nil && foreign(rival.User),
		s != nil && foreign(s.User) && len(dv.notes.filters(s)) > 0,
		slices.ContainsFunc(dv.directory.durablesOf[conn.ClientID], func(h *holder) bool { return foreign(h.User) }):
		return false, link.Errorf(link.Forbidden, "client id %q belongs to another user", conn.ClientID)
	case s == nil && isRecorded(conn.Device), conn.Device.Will != nil && (s == nil || s.Will == nil):
		return conn.Device.Steals, dv.notes.checkRoom()
	}
	return conn.Device.Steals, nil
}

var errSessionLost = link.Errorf(link.ClientIDInUse, "the session has gone on without this connection")

func isRecorded(d *link.Device) bool { return d.Expiry > 0 || d.Will != nil }

// arrive gives a connection its session, and returns what that had kept.
func (dv *devices) arrive(conn *connection) link.Recollection {
	dv.retained.open()
	d, s := conn.Device, dv.notes.sessions[conn.ClientID]
	if s != nil && s.Connection == conn.ID { // the login is repeated
		return link.Recollection{Present: s.Resumed, Notes: dv.notes.recall(s)}
	}
	if s != nil && s.Connection != "" {
		dv.leave(s)
	} else if s != nil {
		dv.doWhatIsDue(s)
	}
	if s = dv.notes.sessions[conn.ClientID]; s != nil && (d.Clean || dv.config.Users != nil && s.User != conn.User && len(dv.notes.filters(s)) == 0) {
		dv.end(s)
		s = nil
	}
	if d.Clean {
		dv.notes.dropDurables(conn.ClientID, func(*holder) bool { return true })
	}
	record := state.Session{ClientID: conn.ClientID, User: conn.User, Connection: conn.ID, Expiry: d.Expiry, WillDelay: d.WillDelay,
		Resumed: s != nil || slices.ContainsFunc(dv.directory.durablesOf[conn.ClientID], (*holder).isOfDevice)}
	if !record.Resumed && !isRecorded(d) {
		return link.Recollection{}
	}
	if d.Will != nil {
		record.Will, record.Groups = segment.AppendMessage(nil, d.Will), conn.Groups
	}
	s = dv.notes.write(record)
	s.due.stop()
	return link.Recollection{Present: s.Resumed, Notes: dv.notes.recall(s)}
}

// isSuperseded reports whether a connection that resumes has lost its session meanwhile.
func (dv *devices) isSuperseded(conn *connection) bool {
	if conn.Device == nil || conn.ID == "" {
		return false
	}
	dv.retained.open()
	return dv.notes.sessionOf(conn) == nil && (dv.notes.sessions[conn.ClientID] != nil || isRecorded(conn.Device))
}

func (dv *devices) part(p *link.Part) {
	if s := dv.notes.sessions[p.ClientID]; s != nil && s.Connection == p.ID {
		record := s.Session
		if record.Expiry = p.Expiry; !p.KeepWill {
			record.Will, record.Groups = nil, nil
		}
		dv.notes.write(record)
	}
}

// depart follows the end of a connection.
func (dv *devices) depart(conn *connection) {
	if s := dv.notes.sessionOf(conn); s != nil {
		dv.leave(s)
	}
}

// giveUpAbsent ends the wait for the connections that an earlier owner or link knew.
func (dv *devices) giveUpAbsent() {
	for _, s := range inOrder(dv.notes.sessions) {
		if s.Connection != "" && dv.roster.connections[s.Connection] == nil {
			dv.leave(s)
		}
	}
	dv.notes.dropDurables(link.GlobalClientID, (*holder).isDeviceGroup)
}

func (dv *devices) leave(s *deviceSession) {
	record := s.Session
	record.Connection, record.LeftAt = "", dv.now.UnixMilli()
	dv.doWhatIsDue(dv.notes.write(record))
}

// deadlines returns when a session that was left publishes its will, and when it ends.
func (dv *devices) deadlines(s *deviceSession) (will, end time.Time) {
	left, life := time.UnixMilli(s.LeftAt), time.Duration(s.Expiry)*time.Second
	life = min(life, cmp.Or(dv.config.OfflineDurableTimeout, life))
	return left.Add(min(life, time.Duration(s.WillDelay)*time.Second)), left.Add(life)
}

func (dv *devices) plan(s *deviceSession) {
	when, end := dv.deadlines(s)
	if s.Will == nil {
		when = end
	}
	if s.Connection == "" {
		dv.timers.set(&s.due, when, func() { dv.doWhatIsDue(s) })
	}
}

func (dv *devices) doWhatIsDue(s *deviceSession) {
	switch will, end := dv.deadlines(s); {
	case dv.gathering: // the subscribers are not back yet
		dv.timers.set(&s.due, dv.now.Add(gatherPatience), func() { dv.doWhatIsDue(s) })
	case !dv.now.Before(end):
		dv.end(s)
	case s.Will != nil && !dv.now.Before(will):
		dv.publishWill(s)
		record := s.Session
		record.Will, record.Groups = nil, nil
		dv.plan(dv.notes.write(record))
	default:
		dv.plan(s)
	}
}

func (dv *devices) end(s *deviceSession) {
	s.due.stop()
	if dv.notes.end(s); s.Will != nil {
		dv.publishWill(s)
	}
}

// publishWill must share its batch with the record that removes the will, so that it is published once.
func (dv *devices) publishWill(s *deviceSession) {
	m, _, err := segment.ReadMessage(s.Will)
	if err == nil {
		author := &connection{Connect: &link.Connect{User: s.User, Groups: s.Groups, Device: new(link.Device)}}
		if refusal := cmp.Or(dv.retained.checkRoom(m), dv.destinations.openForSending(author, m.Destination)); refusal != nil {
			err = refusal
		}
	}
	if err != nil {
		dv.noticeRarely("will", slog.LevelWarn, "a will cannot be published", "client", s.ClientID, "error", err)
		return
	}
	if m.Expiration > 0 {
		m.Expiration += dv.now.UnixMilli() - m.Timestamp
	}
	if m.Timestamp, m.ID = dv.now.UnixMilli(), dv.newMessageID(); dv.config.PopulateUserID {
		m.UserID = s.User
	}
	dv.tally.wills++
	dv.router.publish(m, dv.ledger.Ticket())
}
