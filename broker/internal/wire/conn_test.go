package wire

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/session/sessiontest"
)

func agreeableHub(t *testing.T) *session.Hub { return sessiontest.NewHub(t, session.Options{}, nil) }

// talk serves a client that says its piece and then listens to the end. It returns what that heard, and the log.
func talk(t *testing.T, hub *session.Hub, p *Protocol, says string) (heard, logged string) {
	server, client := net.Pipe()
	all := make(chan []byte)
	go func() {
		if says != "" {
			feed(client, []byte(says))
		}
		b, _ := io.ReadAll(client)
		all <- b
	}()
	var log bytes.Buffer
	p.Serve(t.Context(), touchy{server}, Options{Hub: hub, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	heard = string(<-all)
	synctest.Wait()
	return heard, log.String()
}

// touchy is a socket that has a bug in its way of writing "!".
type touchy struct{ net.Conn }

func (c touchy) Write(b []byte) (int, error) {
	if string(b) == "!" {
		panic("a bug")
	}
	return c.Conn.Write(b)
}

func loggedIn(t *testing.T, then func(*Conn, *session.Session)) *Protocol {
	return &Protocol{Converse: func(c *Conn) {
		s := c.Open()
		if err := c.Admit(session.Login{}); err != nil {
			t.Error(err)
		}
		then(c, s)
	}}
}

func say(c *Conn, text string) { c.Write(func(b []byte) []byte { return append(b, text...) }) }

func TestAPanicCostsOnlyItsConnection(t *testing.T) {
	bug := func([]byte) []byte { panic("a bug") }
	for name, fault := range map[string]func(*Conn, *session.Session){
		"reader": func(c *Conn, _ *session.Session) { c.Write(bug) },
		"pump": func(c *Conn, s *session.Session) {
			c.Pump(func([]session.Output) { c.Write(bug) })
			s.Emit("anything")
		},
		"keep-alive": func(c *Conn, _ *session.Session) { c.KeepAlive(time.Second, []byte("!")) },
		"under the hub's lock": func(c *Conn, s *session.Session) {
			c.Go(func() { s.Emit(session.Callback(func([]byte, error) { panic("a bug") })) })
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			hub := agreeableHub(t)
			var broken *Conn
			_, log := talk(t, hub, loggedIn(t, func(c *Conn, s *session.Session) {
				broken = c
				fault(c, s)
				_ = c.In.Fill()
				say(c, "farewell")
			}), "")
			if !strings.Contains(log, "a bug") || hub.Figures().Sessions != 0 || !broken.out.mu.TryLock() {
				t.Errorf("%s: a session or a lock is left, or the log lacks the panic: %q", name, log)
			}
			if heard, _ := talk(t, hub, loggedIn(t, func(c *Conn, _ *session.Session) { say(c, "fine") }), ""); heard != "fine" {
				t.Errorf("%s: the next client heard %q", name, heard)
			}
		})
	}
}

// A stopping broker waits only for Serve, and must be silent after that.
func TestNoOutputIsHandledAfterServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, handled := make(chan struct{}), 0
		talk(t, agreeableHub(t), loggedIn(t, func(c *Conn, s *session.Session) {
			c.Pump(func([]session.Output) {
				close(began)
				time.Sleep(time.Second)
				handled++
			})
			s.Emit("slow")
			<-began
			s.Emit("too late")
			c.Abort()
		}), "")
		if handled != 1 {
			t.Errorf("%d outputs were handled by the end", handled)
		}
		time.Sleep(time.Minute)
		if handled != 1 {
			t.Errorf("%d outputs were handled in all", handled)
		}
	})
}

func TestTheLoginDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub, began := agreeableHub(t), time.Now()
		talk(t, hub, &Protocol{Converse: func(c *Conn) {
			c.In.SetIdleTimeout(time.Hour)
			if err := c.In.Fill(); !errors.Is(err, ErrLoginTimeout) || time.Since(began) != LoginTimeout {
				t.Errorf("got %v after %v", err, time.Since(began))
			}
		}}, "")
		talk(t, hub, loggedIn(t, func(c *Conn, _ *session.Session) {
			c.In.SetIdleTimeout(time.Hour)
			if err := c.In.Fill(); errors.Is(err, ErrLoginTimeout) || time.Since(began) != LoginTimeout+time.Hour {
				t.Errorf("after a login, got %v after %v", err, time.Since(began))
			}
		}), "")
	})
}

func TestAStuckWriteEndsOnlyOnceTheSessionHasClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := net.Pipe()
		defer client.Close()
		began := time.Now()
		loggedIn(t, func(c *Conn, s *session.Session) {
			time.AfterFunc(time.Hour, func() { s.Close(nil) })
			say(c, "unread")
		}).Serve(t.Context(), server, Options{Hub: agreeableHub(t)})
		if waited := time.Since(began); waited < time.Hour || waited > time.Hour+2*linger {
			t.Errorf("the write ended after %v", waited)
		}
	})
}

func TestWritesKeepOrderAroundLargeBodiesAndBeatsFillSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body := pattern(maxCopiedBody + 1)
		heard, _ := talk(t, nil, &Protocol{Converse: func(c *Conn) {
			c.KeepAlive(time.Second, []byte("."))
			for range 3 {
				<-time.After(time.Second / 2)
				c.Write(func(b []byte) []byte { return append(c.AppendBody(append(b, '<'), body), '>') })
			}
			<-time.After(2 * time.Second)
		}}, "")
		if got := strings.ReplaceAll(heard, string(body), "body"); got != "<body><body><body>.." {
			t.Errorf("got %.100q", got)
		}
	})
}

func TestAutoLeavesTheOpeningToTheProtocolThatItChooses(t *testing.T) {
	echo := func(name string) *Protocol {
		return &Protocol{
			Recognizes: func(opening []byte) bool { return opening[0] == name[0] },
			Converse:   func(c *Conn) { say(c, name+" "+string(c.In.Buffered())) },
		}
	}
	auto := Auto([]*Protocol{echo("first"), echo("second")})
	for says, want := range map[string]string{"speaking": "second speaking", "unknown?": "first unknown?", "short": ""} {
		synctest.Test(t, func(t *testing.T) {
			if heard, _ := talk(t, nil, auto, says); heard != want {
				t.Errorf("%q was answered with %q", says, heard)
			}
		})
	}
}
