package httpapi

import (
	"encoding/xml"
	"net/http"

	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/shard"
	"github.com/weirmq/weirmq/segment"
)

// The pages under /admin/xml, which monitoring agents read from ActiveMQ's console.

type xmlDestination struct {
	XMLName xml.Name
	Name    string `xml:"name,attr"`
	Stats   struct {
		Size      int    `xml:"size,attr"`
		Consumers int    `xml:"consumerCount,attr"`
		Enqueued  uint64 `xml:"enqueueCount,attr"`
		Dequeued  uint64 `xml:"dequeueCount,attr"`
	} `xml:"stats"`
}

type xmlSubscriber struct {
	XMLName      xml.Name `xml:"subscriber"`
	ClientID     string   `xml:"clientId,attr"`
	Name         string   `xml:"subscriptionName,attr"`
	ConnectionID string   `xml:"connectionId,attr"`
	Destination  string   `xml:"destinationName,attr"`
	Selector     string   `xml:"selector,attr"`
	Active       string   `xml:"active,attr"`
	Stats        struct {
		Pending    int `xml:"pendingQueueSize,attr"`
		InFlight   int `xml:"dispatchedQueueSize,attr"`
		Dispatched int `xml:"dispatchedCounter,attr"`
		Enqueued   int `xml:"enqueueCounter,attr"`
		Dequeued   int `xml:"dequeueCounter,attr"`
	} `xml:"stats"`
}

func destinationsPage(kind segment.Kind) func(*request) error {
	return func(r *request) error {
		all, err := everything[shard.DestinationFigures](r, operate.Request{Op: operate.Destinations, Kind: kind.String()})
		if err != nil {
			return err
		}
		rows := make([]xmlDestination, len(all))
		for i, f := range all {
			rows[i] = xmlDestination{XMLName: xml.Name{Local: kind.String()}, Name: f.Destination.Name}
			s := &rows[i].Stats
			s.Size, s.Consumers, s.Enqueued, s.Dequeued = f.Waiting+f.InFlight, f.Consumers, f.Enqueued, f.Dequeued
		}
		return r.answerXML(kind.String()+"s", rows)
	}
}

// subscribersPage has no totals to show for a subscription, so its counters are as just after a reset.
func subscribersPage(r *request) error {
	all, err := everything[operate.Subscription](r, operate.Request{Op: operate.Subscriptions})
	if err != nil {
		return err
	}
	rows := make([]xmlSubscriber, len(all))
	for i, sub := range all {
		rows[i] = xmlSubscriber{
			ClientID: sub.ClientID, Name: sub.Name, Destination: sub.Destination.Name, Selector: sub.Selector, ConnectionID: "NOTSET", Active: "no",
		}
		if sub.Active {
			rows[i].ConnectionID, rows[i].Active = sub.ClientID, "yes"
		}
		s := &rows[i].Stats
		s.Pending, s.InFlight, s.Dispatched, s.Enqueued = sub.Waiting, sub.InFlight, sub.InFlight, sub.Waiting+sub.InFlight
	}
	return r.answerXML("subscribers", rows)
}

func (r *request) answerXML(root string, rows any) error {
	page, err := xml.MarshalIndent(struct {
		XMLName xml.Name
		Rows    any
	}{xml.Name{Local: root}, rows}, "", "  ")
	if err != nil {
		return err
	}
	return r.write(http.StatusOK, "text/xml; charset=utf-8", page)
}
