package shard

// MQTTFigures describes the MQTT clients of all instances, and what is kept for them.
type MQTTFigures struct {
	Clients  int    `json:"clients"`
	Sessions int    `json:"sessions"` // that outlive their connection
	Away     int    `json:"away"`     // of those, without one
	Retained int    `json:"retained"`
	Wills    uint64 `json:"wills"` // published since this owner took over
}

func (gs *gauges) mqttFigures() MQTTFigures {
	f := MQTTFigures{Retained: gs.retained.topics.Len(), Wills: gs.tally.wills}
	for _, conn := range gs.roster.connections {
		if conn.Device != nil {
			f.Clients++
		}
	}
	for _, s := range gs.notes.sessions {
		if s.Expiry > 0 {
			f.Sessions++
		}
		if s.Connection == "" {
			f.Away++
		}
	}
	return f
}
