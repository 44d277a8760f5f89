package main

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// subscriptionFlags name a durable subscription in place of a queue.
type subscriptionFlags struct {
	ClientID     string `name:"client-id" and:"subscription" placeholder:"ID" help:"The client id of a durable subscription."`
	Subscription string `and:"subscription" placeholder:"NAME" help:"That subscription's name."`
}

// source is the queue, subscription or schedule whose messages a command is about.
type source struct {
	destination string
	subscriptionFlags
	scheduled bool
}

func (s source) validate() error {
	if s.destination == "" && s.Subscription == "" && !s.scheduled {
		return errors.New("name a queue, or give --client-id and --subscription")
	}
	if s.scheduled && s.Subscription != "" {
		return errors.New("--scheduled and --subscription do not go together")
	}
	return nil
}

func (s source) query(more ...string) url.Values {
	return query(append(more, "destination", s.destination, "clientId", s.ClientID, "subscription", s.Subscription)...)
}

func (s source) String() string {
	switch {
	case s.scheduled:
		return "the schedule" + choose(s.destination == "", "", " for "+s.destination)
	case s.Subscription != "":
		return fmt.Sprintf("subscription %q of client %q", s.Subscription, s.ClientID)
	}
	return s.destination
}

// pickFlags name one message. They are pointers so that an empty one, as from an unset variable, never means all.
type pickFlags struct {
	ID    *string `name:"id" placeholder:"ID" help:"Only the message with this id."`
	Entry *string `placeholder:"N" help:"Only this entry, which tells messages with one id apart."`
}

func (f pickFlags) given() bool { return f.ID != nil || f.Entry != nil }

// filterFlags pick some of the messages.
type filterFlags struct {
	Selector *string `placeholder:"EXPR" help:"Only the messages that match this JMS selector."`
	pickFlags
}

func (f filterFlags) addTo(parameters url.Values) (words string, err error) {
	return narrow(parameters,
		filter{"id", "id", " with the id ", f.ID},
		filter{"entry", "entry", " at entry ", f.Entry},
		filter{"selector", "selector", " matching ", f.Selector})
}

// filter is a flag that narrows a request, if it is given.
type filter struct {
	flag, parameter, words string
	value                  *string
}

// narrow adds filters to a request, and returns them in words.
func narrow(parameters url.Values, filters ...filter) (words string, err error) {
	for _, f := range filters {
		if f.value == nil {
			continue
		}
		if strings.TrimSpace(*f.value) == "" {
			return "", fmt.Errorf("--%s is empty", f.flag)
		}
		parameters.Set(f.parameter, *f.value)
		words += f.words + *f.value
	}
	return words, nil
}

func isTopic(name string) bool {
	return strings.HasPrefix(name, "topic://") || strings.HasPrefix(name, "/topic/")
}
