package openwire

import (
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// subscribe adds a consumer to a session of the client's.
func (p *peer) subscribe(session, value int64) ref {
	id := ref{kind: codeConsumerID, text: consumerID.text, session: session, value: value}
	p.succeed(&consumerInfo{header: asking, consumer: id, destination: orders, prefetch: 10})
	return id
}

// dispatch gives the nth consumer a message that has been delivered so often before.
func (p *peer) dispatch(nth int, number uint64, before uint32) messageID {
	m := &segment.Message{ID: segment.MessageID{Producer: "ID:other:1:1", Sequence: int64(number)}}
	d := link.Delivery{Consumer: heard[*link.Subscribe](p)[nth].Consumer, Ref: link.Ref{Number: number}, Message: m, Deliveries: before}
	p.down(link.Events{Epoch: 1, Deliveries: []link.Delivery{d}})
	return next[*messageDispatch](p).message.(*message).messageID
}

func (p *peer) counted() (all []uint64) {
	for _, u := range heard[*link.Unsubscribe](p) {
		all = append(all, numbers(u.Seen)...)
	}
	slices.Sort(all)
	return all
}

func TestCloseCountsNoDeliveryThatWasOnlyPrefetched(t *testing.T) {
	for acknowledged, want := range map[bool][]uint64{true: nil, false: {1, 3}} {
		withClient(t, func(p *peer) {
			_, busy := p.subscribe(1, 1), p.subscribe(1, 2)
			p.dispatch(0, 1, 0)
			p.dispatch(0, 2, 1)
			last := p.dispatch(1, 3, 1)
			if acknowledged {
				p.send(&messageAck{consumer: busy, ackType: ackStandard, last: last, count: 1})
			}
			p.succeed(&removeInfo{asking, connectionID, last.tag})
			if got := p.counted(); !slices.Equal(got, want) {
				p.Errorf("acknowledged %v: counted %v, want %v", acknowledged, got, want)
			}
		})
	}
}

func TestWhatMayHaveBeenSeenDoesNotAddUp(t *testing.T) {
	for evicted, want := range map[bool][]uint64{false: {1}, true: nil} {
		withClient(t, func(p *peer) {
			p.subscribe(1, 1)
			p.dispatch(0, 1, 1)
			p.dispatch(0, 2, 1)
			p.dispatch(0, 3, 0)
			if evicted {
				p.down(link.Events{Epoch: 1, Evictions: []link.Eviction{{Conn: heard[*link.Connect](p)[0].Conn, Err: link.Errorf(link.Unavailable, "stopping")}}})
			} else {
				p.conn.Close()
			}
			if got := p.counted(); !slices.Equal(got, want) {
				p.Errorf("evicted %v: counted %v, want %v", evicted, got, want)
			}
		})
	}
}

func TestRejectingARepeatAsADuplicateAcknowledgesIt(t *testing.T) {
	for _, tc := range []struct {
		cause  string
		before uint32
		want   link.Outcome
	}{
		{"Suppressing duplicate delivery on connection, consumer ID:host-1:1:3", 1, link.Consumed},
		{"Duplicate delivery to ActiveMQSession {id=ID:host-1:1}", 1, link.Consumed},
		{"Suppressing duplicate delivery on connection, consumer ID:host-1:1:3", 0, link.Rejected},
		{"Delivery[7] exceeds redelivery policy limit", 6, link.Rejected},
	} {
		withClient(t, func(p *peer) {
			c := p.subscribe(1, 1)
			id := p.dispatch(0, 1, tc.before)
			p.send(&messageAck{consumer: c, ackType: ackPoison, first: id, last: id, count: 1, cause: exception{"java.lang.Throwable", tc.cause}})
			if got := heard[*link.Ack](p); len(got) != 1 || got[0].Outcome != tc.want {
				p.Errorf("%+v: the shard heard %+v", tc, got)
			}
		})
	}
}

func TestReplayedTransactionRollsBackIfItMayLackAnAcknowledgement(t *testing.T) {
	for _, tc := range []struct {
		name      string
		consumer  int64 // its session
		sends     bool
		commitID  int32
		rollsBack bool
	}{
		{"forwarder", producerID.session, true, 103, true},
		{"receiver", producerID.session, false, 103, true},
		{"forwarder in a server session", sessionOfConnection, true, 103, true},
		{"no command was lost", producerID.session, true, 102, false},
		{"only produces", producerID.session + 1, true, 103, false},
	} {
		for _, end := range []transactionInfo{
			{transaction: localTx, operation: txCommitOnePhase}, {transaction: xid, operation: txCommitOnePhase}, {transaction: xid, operation: txPrepare},
		} {
			withPeer(t, nil, func(p *peer) {
				p.negotiate(0)
				p.succeed(&connectionInfo{header: asking, connection: connectionID, faultTolerant: true, reconnected: true})
				p.subscribe(tc.consumer, 1)
				p.send(&transactionInfo{header: header{id: 100}, transaction: end.transaction})
				if m := textMessage(1); tc.sends {
					m.header, m.transaction = header{id: 101}, end.transaction
					p.send(m)
				}
				end.header = header{id: tc.commitID, wantsResponse: true}
				p.send(&end)
				got := next[*response](p).exception
				if strings.Contains(got.text, "rolled back") != tc.rollsBack || (len(heard[*link.Commit](p)) == 0) != tc.rollsBack {
					p.Errorf("%s, operation %d on kind %d: got %+v", tc.name, end.operation, end.transaction.kind, got)
				}
			})
		}
	}
}

func TestARefusalDoesNotOvertakeEarlierAnswers(t *testing.T) {
	withClient(t, func(p *peer) {
		judge[link.Command](p, nil, true)
		first, second := textMessageAsking(), textMessageAsking()
		second.id, second.groupID = 43, strings.Repeat("g", 2000)
		p.send(first, second)
		var results []link.Result
		for _, c := range heard[link.Command](p)[1:] {
			results = append(results, link.Result{Seq: c.Head().Seq})
		}
		judge[link.Command](p, nil, false)
		p.down(link.Events{Epoch: 1, Results: results})
		if a, b := next[*response](p), next[*response](p); a.to != first.id || b.to != second.id || b.exception.class == "" {
			p.Errorf("got %+v and then %+v", a, b)
		}
	})
}
