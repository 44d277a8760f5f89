package shard

import (
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/operate"
)

const maxListedFilters = 20

// mqttSessions lists a user's own sessions, and all to one who may read everything.
func (li *listings) mqttSessions(o *operation) operate.Page[operate.MQTTSession] {
	var all []*deviceSession
	seesAll, search := o.Everywhere(auth.Read), strings.ToLower(o.Search)
	for _, s := range li.gauges.notes.sessions {
		if (seesAll || s.User == o.User) && strings.Contains(strings.ToLower(s.ClientID), search) {
			all = append(all, s)
		}
	}
	return pageOf(o, all, func(a, b *deviceSession) int { return strings.Compare(a.ClientID, b.ClientID) }, li.describeSession)
}

func (li *listings) describeSession(s *deviceSession) operate.MQTTSession {
	listed := operate.MQTTSession{ClientID: s.ClientID, User: s.User, Connection: s.Connection, ExpirySeconds: s.Expiry, Will: len(s.Will) > 0, Filters: []string{}}
	if s.Connection == "" {
		listed.AwaySince = time.UnixMilli(s.LeftAt).UTC()
	}
	for _, note := range s.SortedNotes() {
		if note.Filter == "" {
			continue
		}
		if listed.Subscriptions++; len(listed.Filters) < maxListedFilters {
			listed.Filters = append(listed.Filters, note.Filter)
		}
	}
	for _, h := range li.directory.durablesOf[s.ClientID] {
		listed.Waiting, listed.InFlight = listed.Waiting+h.cursor.Len(), listed.InFlight+h.inFlight
	}
	return listed
}
