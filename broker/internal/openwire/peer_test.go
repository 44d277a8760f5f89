package openwire

import (
	"bytes"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
	"github.com/weirmq/weirmq/segment"
)

// peer plays both of a connection's neighbours, the client and the shard, in a synctest bubble.
type peer struct {
	*testing.T
	conn             net.Conn
	hub              *session.Hub
	encoder, decoder coder
	frames           chan []byte
	log              bytes.Buffer
	served           chan struct{}

	down     link.Downlink
	mu       sync.Mutex
	commands []link.Command
	// verdict decides each numbered command. Without one, all succeed.
	verdict func(link.Command) (refusal *link.Error, held bool)
}

const maxFrameSize = 8 << 20

// withPeer runs a test on a connection that has not yet heard from its client.
func withPeer(t *testing.T, users *auth.Users, test func(*peer)) {
	withSettings(t, &config.Config{Users: users}, config.Connector{}, test)
}

func withSettings(t *testing.T, settings *config.Config, connector config.Connector, test func(*peer)) {
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe()
		p := &peer{T: t, conn: client, frames: make(chan []byte, 1024), served: make(chan struct{})}
		p.decoder.reading = true
		p.hub = session.NewHub(session.Options{Instance: "here", Memory: 1 << 30, Config: func() *config.Config { return settings }})
		batches := make(chan link.Commands, 1024)
		p.down = p.hub.Attach(1, func(batch link.Commands) { batches <- batch })
		go p.playShard(batches)
		go p.readFrames()
		go func() {
			defer close(p.served)
			Protocol.Serve(t.Context(), server, wire.Options{
				Hub: p.hub, Logger: slog.New(slog.NewTextHandler(&p.log, nil)), MaxFrameSize: maxFrameSize, Budget: wire.NewBudget(maxFrameSize),
				Connector: connector,
			})
		}()
		defer func() {
			client.Close()
			<-p.served
			synctest.Wait()
			if left := p.hub.Figures().Sessions; left > 0 {
				t.Errorf("%d sessions outlive their connection", left)
			}
		}()
		test(p)
	})
}

// withClient is withPeer after a login, with keep-alives off.
func withClient(t *testing.T, test func(*peer)) {
	withPeer(t, nil, func(p *peer) {
		p.negotiate(0)
		p.succeed(&connectionInfo{header: asking, connection: connectionID, faultTolerant: true})
		test(p)
	})
}

var asking = header{id: 42, wantsResponse: true}

func (p *peer) playShard(batches chan link.Commands) {
	for {
		select {
		case <-p.Context().Done():
			return
		case batch := <-batches:
			events := link.Events{Epoch: 1}
			p.mu.Lock()
			p.commands = append(p.commands, batch.List...)
			for _, command := range batch.List {
				result, held := link.Result{Seq: command.Head().Seq}, false
				if p.verdict != nil {
					result.Err, held = p.verdict(command)
				}
				if !held {
					events.Results = append(events.Results, result)
				}
			}
			p.mu.Unlock()
			p.down(events)
		}
	}
}

// judge sets the verdict on commands of one type.
func judge[C link.Command](p *peer, refusal *link.Error, held bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.verdict = func(command link.Command) (*link.Error, bool) {
		if _, ok := command.(C); ok {
			return refusal, held
		}
		return nil, false
	}
}

// heard returns the commands of one type that the shard has had.
func heard[C link.Command](p *peer) (found []C) {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, command := range p.commands {
		if c, ok := command.(C); ok {
			found = append(found, c)
		}
	}
	return found
}

func (p *peer) readFrames() {
	defer close(p.frames)
	for {
		var size uint32
		if binary.Read(p.conn, binary.BigEndian, &size) != nil {
			return
		}
		frame := make([]byte, size)
		if _, err := io.ReadFull(p.conn, frame); err != nil {
			return
		}
		p.frames <- frame
	}
}

func (p *peer) negotiate(silenceMillis int64) {
	options := segment.Properties("").
		With(optionTight, segment.Value{Type: segment.Bool, Number: 1}).
		With(optionSilence, segment.Value{Type: segment.Long, Number: silenceMillis})
	<-p.frames
	p.send(&wireFormatInfo{version: newestVersion + 1, options: jmsbody.AppendProperties(nil, options)})
	p.encoder.format = format{version: newestVersion, tight: true}
	p.decoder.format = p.encoder.format
	next[*brokerInfo](p)
}

func (p *peer) send(commands ...object) {
	for _, o := range commands {
		p.write(frameOf(&p.encoder, o))
	}
}

// write leaves it to what follows to notice a closed connection.
func (p *peer) write(b []byte) { _, _ = p.conn.Write(b) }

func next[O object](p *peer) O {
	p.Helper()
	frame, open := <-p.frames
	if !open {
		p.Fatal("the connection was closed")
	}
	got := newObject(frame[0])
	err := p.decoder.decode(frame[1:], got)
	o, ok := got.(O)
	if err != nil || !ok {
		p.Fatalf("got %T %+v and %v, want %T", got, got, err, o)
	}
	return o
}

func (p *peer) succeed(o object) {
	p.Helper()
	p.refuse(o, "")
}

func (p *peer) refuse(o object, class string) (text string) {
	p.Helper()
	p.send(o)
	r := next[*response](p)
	if r.to != asking.id || r.exception.class != class {
		p.Fatalf("%T: got %+v, want the exception %q", o, r, class)
	}
	return r.exception.text
}

// ends waits for the broker to close the connection, with one line in the log that holds the text, or with none.
func (p *peer) ends(logged string) {
	p.Helper()
	<-p.served
	if log := p.log.String(); strings.Count(log, "\n") != min(1, len(logged)) || !strings.Contains(log, logged) {
		p.Errorf("the log is %q, want %q", log, logged)
	}
}

// deliver adds a consumer, gives it the messages of these numbers, and returns their ids as the client sees them.
func (p *peer) deliver(destination ref, numbers ...uint64) (ids []messageID) {
	p.succeed(&consumerInfo{header: asking, consumer: consumerID, destination: destination, prefetch: 10})
	consumer := heard[*link.Subscribe](p)[0].Consumer
	for _, n := range numbers {
		m := &segment.Message{ID: segment.MessageID{Producer: "ID:other:1:1", Sequence: int64(n)}}
		p.down(link.Events{Epoch: 1, Deliveries: []link.Delivery{{Consumer: consumer, Ref: link.Ref{Number: n}, Message: m}}})
		ids = append(ids, next[*messageDispatch](p).message.(*message).messageID)
	}
	return ids
}

func numbers(refs []link.Ref) (all []uint64) {
	for _, r := range refs {
		all = append(all, r.Number)
	}
	return all
}
