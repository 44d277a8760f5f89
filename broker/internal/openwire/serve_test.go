package openwire

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/wire"
)

func TestProbeLeavesNoLog(t *testing.T) {
	withPeer(t, nil, func(p *peer) {
		<-p.frames
		p.conn.Close()
		p.ends("")
	})
}

func TestOtherProtocolIsNamed(t *testing.T) {
	withPeer(t, nil, func(p *peer) {
		p.write([]byte("CONNECT\nlogin:me\npasscode:secret\n\n\x00"))
		p.ends("does not speak OpenWire")
	})
}

func TestBadFramesCloseWithOneLine(t *testing.T) {
	for logged, frame := range map[string]string{
		"unknown command of type 99":  "\x00\x00\x00\x01\x63",
		"malformed command of type 4": "\x00\x00\x00\x02\x04\x00",
		"claims a size of -1":         "\xFF\xFF\xFF\xFF",
		"wireFormat.maxFrameSize":     "\x00\x80\x00\x01",
		"may not send":                string(frameOf(&coder{format: formats[1]}, &messageDispatch{})),
		"no network bridge":           string(frameOf(&coder{format: formats[1]}, &brokerInfo{})),
	} {
		withClient(t, func(p *peer) {
			p.write([]byte(frame))
			if told := next[*connectionError](p).exception.text; !strings.Contains(told, logged) {
				p.Errorf("the client was told %q, want %q", told, logged)
			}
			p.ends(logged)
		})
	}
	for _, frame := range []string{"\x00\x00", "\x00\x00\x00\x09\x04", "\x00\x10\x00\x00\x17"} {
		withClient(t, func(p *peer) {
			p.write([]byte(frame))
			p.conn.Close()
			p.ends("cut short")
		})
	}
}

func TestEmptyFramesAndReplayedResponsesAreIgnored(t *testing.T) {
	withClient(t, func(p *peer) {
		p.write([]byte("\x00\x00\x00\x01\x00"))
		p.send(&response{kind: codeResponse})
		p.succeed(textMessageAsking())
	})
}

func oneUser() *auth.Users {
	users := new(auth.Users)
	users.Add("ann", "right", nil)
	return users
}

func TestWrongPasswordIsRefusedAndNotLogged(t *testing.T) {
	withPeer(t, oneUser(), func(p *peer) {
		p.negotiate(0)
		p.refuse(textMessageAsking(), "javax.jms.JMSException")
		p.refuse(&connectionInfo{header: asking, connection: connectionID, user: "ann", password: "hunter2"}, "java.lang.SecurityException")
		if p.ends("refused an OpenWire login"); strings.Contains(p.log.String(), "hunter2") || len(heard[link.Command](p)) > 0 {
			p.Errorf("the log is %q, and the shard heard %v", &p.log, heard[link.Command](p))
		}
	})
}

func TestAUserCannotSendUnderAnothersID(t *testing.T) {
	withPeer(t, oneUser(), func(p *peer) {
		p.negotiate(0)
		p.succeed(&connectionInfo{header: asking, connection: connectionID, user: "ann", password: "right"})
		p.succeed(textMessageAsking())
		forged := textMessageAsking()
		forged.messageID.producer.text = "ID:bob"
		p.refuse(forged, "java.lang.SecurityException")
		if sent := heard[*link.Send](p); len(sent) != 1 {
			p.Errorf("the shard heard %d sends", len(sent))
		}
	})
}

func TestLimitsBeforeLogin(t *testing.T) {
	withPeer(t, oneUser(), func(p *peer) {
		began := time.Now()
		p.negotiate(0)
		if p.ends("30s before a login"); time.Since(began) != wire.LoginTimeout {
			p.Errorf("closed after %v", time.Since(began))
		}
	})
	withPeer(t, nil, func(p *peer) {
		p.negotiate(0)
		p.write([]byte("\x00\x01\x00\x00"))
		p.ends("bytes before a login")
	})
}

func TestLoginMayWaitWhereAnybodyMayLogIn(t *testing.T) {
	withPeer(t, nil, func(p *peer) {
		p.negotiate(0)
		<-time.After(time.Hour)
		p.succeed(&connectionInfo{header: asking, connection: connectionID})
	})
}

func TestSocketCarriesOneLoginAfterAnother(t *testing.T) {
	withClient(t, func(p *peer) {
		login := &connectionInfo{header: asking, connection: connectionID}
		p.succeed(login) // a repeat
		p.succeed(&removeInfo{header: asking, target: connectionID})
		judge[*link.Connect](p, link.Errorf(link.ClientIDInUse, "taken"), false)
		p.refuse(login, "javax.jms.InvalidClientIDException")
		judge[*link.Connect](p, nil, false)
		p.succeed(login)
		p.succeed(textMessageAsking())
		if connects := heard[*link.Connect](p); len(connects) != 3 || heard[*link.Send](p)[0].Conn != connects[2].Conn {
			p.Errorf("the shard heard %d logins, want 3 with the send on the last", len(connects))
		}
	})
}

func TestSilentClientIsDropped(t *testing.T) {
	withPeer(t, nil, func(p *peer) {
		p.negotiate(3000)
		p.send(&keepAliveInfo{asking})
		began := time.Now()
		if next[*keepAliveInfo](p).wantsResponse || time.Since(began) > 0 {
			p.Error("a keep-alive must be answered at once, by one that wants no answer")
		}
		if next[*keepAliveInfo](p); time.Since(began) > time.Second {
			p.Errorf("the broker was silent for %v", time.Since(began))
		}
		if p.ends("silent for 3s"); time.Since(began) != 3*time.Second {
			p.Errorf("dropped after %v", time.Since(began))
		}
	})
}

func TestHeldReaderKeepsTheConnectionAlive(t *testing.T) {
	withPeer(t, nil, func(p *peer) {
		p.negotiate(3000)
		p.succeed(&connectionInfo{header: asking, connection: connectionID})
		judge[*link.Send](p, nil, true)
		huge := textMessage(1)
		huge.content = make([]byte, 5<<20)
		p.send(huge, textMessage(2))
		for range 60 {
			next[*keepAliveInfo](p)
		}
		held := heard[*link.Send](p)
		if len(held) != 1 {
			p.Fatalf("%d sends passed a full window", len(held))
		}
		judge[*link.Send](p, nil, false)
		p.down(link.Events{Epoch: 1, Results: []link.Result{{Seq: held[0].Seq}}})
		p.succeed(textMessageAsking())
	})
}

func TestFailoverClientIsNotToldOfAStop(t *testing.T) {
	for _, faultTolerant := range []bool{false, true} {
		withPeer(t, nil, func(p *peer) {
			p.negotiate(0)
			p.succeed(&connectionInfo{header: asking, connection: connectionID, faultTolerant: faultTolerant})
			if err := p.hub.Drain(p.Context()); err != nil {
				p.Fatal(err)
			}
			p.ends("")
			if synctest.Wait(); (len(p.frames) == 0) != faultTolerant {
				p.Errorf("fault-tolerant %v: %d frames came", faultTolerant, len(p.frames))
			}
		})
	}
}
