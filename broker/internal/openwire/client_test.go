package openwire

import (
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/link"
)

func textMessageAsking() *message {
	m := textMessage(7)
	m.header = asking
	return m
}

func TestEveryWindowedSendIsCredited(t *testing.T) {
	for name, change := range map[string]func(*peer, *message) (fails bool){
		"stored": func(*peer, *message) bool { return false },
		"refused": func(p *peer, _ *message) bool {
			judge[*link.Send](p, link.Errorf(link.NoSpace, "full"), false)
			return true
		},
		"malformed":      func(_ *peer, m *message) bool { m.properties = []byte{1}; return true },
		"no transaction": func(_ *peer, m *message) bool { m.transaction = localTx; return true },
		"in a transaction": func(p *peer, m *message) bool {
			m.transaction = localTx
			p.send(&transactionInfo{transaction: localTx})
			return false
		},
	} {
		withClient(t, func(p *peer) {
			p.succeed(&producerInfo{header: asking, producer: producerID, window: 1})
			m := textMessage(1)
			fails := change(p, m)
			if p.send(m); fails {
				next[*connectionError](p)
			}
			if ack := next[*producerAck](p); ack.producer != producerID || int(ack.size) != 1024+len(m.content)+len(m.properties) {
				p.Errorf("%s: got %+v", name, ack)
			}
		})
	}
}

func TestAcknowledgementSettlesNothingElse(t *testing.T) {
	const none, unknown = -1, 4
	for _, tc := range []struct {
		name        string
		ackType     byte
		first, last int // among four deliveries
		count       int32
		stale       bool // the ids are from before a reconnect
		want        []uint64
	}{
		{"range", ackStandard, 1, 2, 2, false, []uint64{2, 3}},
		{"from the oldest", ackStandard, none, 2, 3, false, []uint64{1, 2, 3}},
		{"individual", ackIndividual, none, 2, 1, false, []uint64{3}},
		{"reversed", ackStandard, 2, 1, 2, false, []uint64{2, 3}},
		{"first already settled", ackStandard, unknown, 1, 3, false, []uint64{1, 2}},
		{"stale and alike", ackStandard, 0, 2, 3, true, []uint64{1, 2, 3}},
		{"stale with a stranger between", ackStandard, 0, 2, 2, true, []uint64{3}},
		{"stale with its first elsewhere", ackStandard, unknown, 1, 2, true, []uint64{2}},
		{"another message with a known tag", ackStandard, none, unknown, 4, false, nil},
		{"delivered", ackDelivered, 0, 3, 4, false, nil},
		{"redelivered", ackRedelivered, 0, 3, 4, false, nil},
	} {
		withClient(t, func(p *peer) {
			ids := p.deliver(orders, 1, 2, 3, 4)
			ids = append(ids, messageID{producer: producerID, sequence: 1, tag: ids[3].tag})
			for i := range ids {
				if tc.stale {
					ids[i].tag -= 100
				}
			}
			ack := &messageAck{header: asking, consumer: consumerID, ackType: tc.ackType, last: ids[tc.last], count: tc.count}
			if tc.first != none {
				ack.first = ids[tc.first]
			}
			p.succeed(ack)
			var got []uint64
			for _, settled := range heard[*link.Ack](p) {
				got = append(got, numbers(settled.Refs)...)
			}
			if !slices.Equal(got, tc.want) {
				p.Errorf("%s: settled %v, want %v", tc.name, got, tc.want)
			}
		})
	}
}

func TestTransactionWithALostMessageRollsBack(t *testing.T) {
	for destination, class := range map[ref]string{
		orders:                           "javax.jms.TransactionRolledBackException",
		{kind: codeQueue + 1, text: "t"}: "", // nobody else gets a subscriber's copy
	} {
		withClient(t, func(p *peer) {
			p.deliver(destination)
			p.send(&transactionInfo{transaction: localTx},
				&messageAck{transaction: localTx, consumer: consumerID, ackType: ackStandard, last: textMessage(1).messageID, count: 1})
			p.refuse(&transactionInfo{header: asking, transaction: localTx, operation: txCommitOnePhase}, class)
		})
	}
}

func TestRemovalSaysWhatWasSeen(t *testing.T) {
	for _, target := range []ref{consumerID, {kind: codeSessionID, text: consumerID.text, session: consumerID.session}, connectionID} {
		for seen := range 3 {
			withClient(t, func(p *peer) {
				ids := p.deliver(orders, 1, 2)
				p.succeed(&removeInfo{asking, ref{kind: codeSessionID, text: consumerID.text, session: 99}, deliveredUnknown})
				p.succeed(&removeInfo{asking, target, []int64{-1, ids[0].tag, deliveredUnknown}[seen]})
				if got := numbers(heard[*link.Unsubscribe](p)[0].Seen); !slices.Equal(got, []uint64{1, 2}[:seen]) {
					p.Errorf("removing type %d marks %v, want %d", target.kind, got, seen)
				}
			})
		}
	}
}

func TestRefusedConsumerIsForgottenAndARepeatedOneIsNotDoubled(t *testing.T) {
	withClient(t, func(p *peer) {
		info := &consumerInfo{header: asking, consumer: consumerID, destination: orders, prefetch: 1000}
		judge[*link.Subscribe](p, link.Errorf(link.BadSelector, "no"), false)
		p.refuse(info, "javax.jms.InvalidSelectorException")
		judge[*link.Subscribe](p, nil, false)
		p.succeed(info)
		p.succeed(info)
		if got := heard[*link.Subscribe](p); len(got) != 2 || !got[1].DefaultPrefetch || got[1].ID != "ID:host-1:1:3" {
			p.Errorf("the shard heard %+v", got)
		}
	})
}

func TestFailedPrepareSaysWhatBecameOfTheBranch(t *testing.T) {
	withClient(t, func(p *peer) {
		prepare := &transactionInfo{header: asking, transaction: xid, operation: txPrepare}
		unknown := p.refuse(prepare, "javax.transaction.xa.XAException")
		m := textMessage(1)
		m.transaction = xid
		judge[*link.Commit](p, link.Errorf(link.NoSpace, "full"), false)
		p.send(&transactionInfo{transaction: xid}, m)
		refused := p.refuse(prepare, "javax.transaction.xa.XAException")
		if !strings.HasSuffix(unknown, "xaErrorCode:-4") || !strings.HasSuffix(refused, "xaErrorCode:100") {
			p.Errorf("got %q and %q", unknown, refused)
		}
	})
}

func TestRepeatedPrepareOfAReceiveIsNotReadOnly(t *testing.T) {
	for prepared, want := range map[string]int32{`[]`: voteReadOnly, `["` + xid.text + `"]`: voteCommit} {
		withPeer(t, nil, func(p *peer) {
			p.negotiate(0)
			p.succeed(&connectionInfo{header: asking, connection: connectionID, reconnected: true})
			judge[*link.Recover](p, nil, true)
			p.send(&transactionInfo{transaction: xid}, &transactionInfo{header: asking, transaction: xid, operation: txPrepare})
			p.down(link.Events{Epoch: 1, Results: []link.Result{{Seq: heard[*link.Recover](p)[0].Seq, Answer: []byte(prepared)}}})
			if got := next[*response](p); got.kind != codeIntegerResponse || got.number != want {
				p.Errorf("with %s prepared, got %+v", prepared, got)
			}
		})
	}
}

func TestLogoutWaitsOnlyForSendsThatNothingElseConfirms(t *testing.T) {
	for _, m := range []*message{textMessage(1), textMessageAsking()} {
		withClient(t, func(p *peer) {
			judge[*link.Disconnect](p, nil, true) // as while flow control holds a send
			if p.send(m); m.wantsResponse {
				next[*response](p)
			}
			p.send(&removeInfo{header: asking, target: connectionID})
			disconnect := heard[*link.Disconnect](p)[0]
			if answered := len(p.frames) > 0; answered != m.wantsResponse {
				p.Errorf("synchronous %v: answered early %v", m.wantsResponse, answered)
			}
			p.down(link.Events{Epoch: 1, Results: []link.Result{{Seq: disconnect.Seq}}})
			next[*response](p)
		})
	}
}

// FuzzConversation checks that no commands after a login bring the broker down or strand a session.
func FuzzConversation(f *testing.F) {
	var script []byte
	for _, o := range []object{
		&producerInfo{producer: producerID, window: 1}, &consumerInfo{consumer: consumerID, destination: orders},
		&transactionInfo{transaction: localTx}, textMessageAsking(), &messagePull{consumer: consumerID},
		&messageAck{consumer: consumerID, transaction: localTx, ackType: ackStandard, last: textMessage(1).messageID},
		&transactionInfo{transaction: localTx, operation: txCommitOnePhase}, &transactionInfo{transaction: xid},
		&transactionInfo{transaction: xid, operation: txPrepare}, &removeInfo{target: connectionID}, &connectionInfo{connection: connectionID},
	} {
		script = append(script, frameOf(&coder{format: formats[1]}, o)...)
	}
	f.Add(script)
	f.Fuzz(func(t *testing.T, script []byte) {
		withClient(t, func(p *peer) {
			go func() {
				for range p.frames {
				}
			}()
			p.write(script)
		})
	})
}
