package operate

import "time"

// MQTTSessions is answered with a Page[MQTTSession].
const MQTTSessions Op = "mqtt-sessions"

// MQTTSession is what is kept for an MQTT client.
type MQTTSession struct {
	ClientID      string    `json:"clientId"`
	User          string    `json:"user,omitempty"`
	Connection    string    `json:"connection,omitempty"`
	AwaySince     time.Time `json:"awaySince,omitzero"`
	ExpirySeconds uint32    `json:"expirySeconds"`
	Will          bool      `json:"will,omitempty"`
	Subscriptions int       `json:"subscriptions"`
	Filters       []string  `json:"filters"` // the first of them
	Waiting       int       `json:"waiting"`
	InFlight      int       `json:"inFlight"`
}
