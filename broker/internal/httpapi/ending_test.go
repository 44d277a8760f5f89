package httpapi

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/session/sessiontest"
	"github.com/weirmq/weirmq/segment"
)

// forgetfulHub has an owner that has closed each connection by the time of its acknowledgement.
func forgetfulHub(t *testing.T) *session.Hub {
	return sessiontest.NewHub(t, session.Options{}, func(command link.Command) *link.Error {
		if _, isAck := command.(*link.Ack); isAck {
			return link.Errorf(link.Unavailable, "the connection is closed")
		}
		return nil
	})
}

func TestAVerdictThatCrossesAKickFindsTheLeaseEnded(t *testing.T) {
	s := forgetfulHub(t).Open()
	if err := s.Connect(t.Context(), session.Login{}); err != nil {
		t.Fatal(err)
	}
	l := lease{session: s, consumer: s.Subscribe(link.Subscribe{Destination: segment.Destination{Kind: segment.Queue, Name: "q"}}, false, nil, nil)}
	if err := l.settle(t.Context(), acknowledge); !errors.Is(err, errLeaseEnded) {
		t.Errorf("got %d: %v", statusOf(err), err)
	}
}

// Drain waits for handlers, and the sockets are closed right after it.
func TestAnAnswerHasLeftWhenItsHandlerReturns(t *testing.T) {
	a := &API{Options: Options{Hub: forgetfulHub(t), Config: config.Default}}
	for status, handle := range map[int]func(*request) error{
		http.StatusOK:        func(r *request) error { return r.answer("text") },
		http.StatusNoContent: func(r *request) error { return r.done(nil) },
		http.StatusGone:      func(*request) error { return errLeaseEnded },
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(WithClient(t.Context(), Client{}), http.MethodGet, "/", nil)
		a.guard(route{pattern: "GET /", handle: handle}).ServeHTTP(w, r)
		length, _ := strconv.Atoi(w.Header().Get("Content-Length")) // without one, there must be no body
		if w.Code != status || !w.Flushed || length != w.Body.Len() {
			t.Errorf("%d: got %d with %d of %d bytes, and flushed is %v", status, w.Code, w.Body.Len(), length, w.Flushed)
		}
	}
}
