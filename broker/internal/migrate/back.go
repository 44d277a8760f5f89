package migrate

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/network"
	"github.com/weirmq/weirmq/broker/internal/openwire"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

const (
	// branchFormat is the format id of a migration's XA branches.
	branchFormat = 0x57654D51
	// batchBytes is what ActiveMQ must hold in memory until a commit. It fits in what a queue with the customary
	// memoryLimit of 1 MB has left, and a batch that did not fit would wait for itself.
	batchBytes   = 256 << 10
	backPrefetch = 512
)

func (m *Migration) planBack() error {
	if len(m.Only) == 0 { // a listing would silently leave out what the user may not read
		if err := m.needRights(segment.Destination{Kind: segment.Queue, Name: ">"}, auth.Read); err != nil {
			return fmt.Errorf("%w; --destination moves only some", err)
		}
	}
	queues, queuesErr := list[holding](m, operate.Request{Op: operate.Destinations, Kind: segment.Queue.String()})
	subscriptions, subscriptionsErr := list[operate.Subscription](m, operate.Request{Op: operate.Subscriptions})
	var t totals
	if err := cmp.Or(queuesErr, subscriptionsErr, m.ask(operate.Request{Op: operate.Totals}, &t)); err != nil {
		return err
	}
	for _, q := range queues {
		it := queueItem(q.Destination)
		switch it.Found.Messages = q.Waiting + q.InFlight; {
		case !m.wants(q.Destination) || dispatch.IsPattern(q.Destination.Name) && it.Found.Messages == 0:
			continue
		case dispatch.IsPattern(q.Destination.Name):
			it.Stays = namedLikePattern
		case q.Consumers > 0 && it.Found.Messages > 0:
			it.Stays = inUse(q.Consumers)
		}
		m.items = append(m.items, it)
	}
	for _, s := range subscriptions {
		it := subscriptionItem(openwire.Source{Destination: s.Destination, ClientID: s.ClientID, Durable: s.Name, Selector: s.Selector})
		it.Found.Messages, it.Stays = s.Waiting+s.InFlight, "ActiveMQ has no way to give messages to one subscription; let its subscriber finish here, or export it"
		if m.wants(s.Destination) && (it.Found.Messages > 0 || !network.IsBridgesSubscription(s.Name)) {
			m.items = append(m.items, it)
		}
	}
	if t.MQTT.Retained > 0 && len(m.Only) == 0 {
		m.items = append(m.items, &item{Item: Item{Kind: Retained, Found: Count{Messages: t.MQTT.Retained}, Stays: "MQTT's retained messages do not move; publish them again"}})
	}
	if err := m.planScheduleBack(); err != nil {
		return err
	}
	return m.atWeirMQ(m.noteBranches(m.weirMQ))
}

func (m *Migration) moveBack() error {
	if err := begin(m.weirMQ); err != nil {
		return m.atWeirMQ(err)
	}
	for _, it := range m.movable(Queue) { // this also makes the empty ones
		if err := m.activeMQ.CheckSending(it.source.Destination); err != nil {
			return m.atActiveMQ(err)
		}
	}
	if err := m.checkJobsBack(); err != nil {
		return err
	}
	if err := m.resolveBranches(); err != nil {
		return err
	}
	for _, it := range m.movable(Schedule) {
		if err := m.moveScheduleBack(it); err != nil {
			return err
		}
	}
	for _, it := range m.movable(Queue) {
		if err := m.moveQueueBack(it); err != nil {
			return err
		}
	}
	return nil
}

// branchPrefix starts the ids of the branches between this cluster and this ActiveMQ.
func (m *Migration) branchPrefix() string {
	pair := sha256.Sum256([]byte(m.weirMQ.BrokerID + "\x00" + m.activeMQ.BrokerName))
	return fmt.Sprintf("%d:%x", branchFormat, pair[:16])
}

func (m *Migration) isOwnBranch(xid string) bool { return strings.HasPrefix(xid, m.branchPrefix()) }

// resolveBranches ends what an earlier run has left prepared. A batch is prepared at ActiveMQ, then at WeirMQ, and committed
// in the same order. So the branch at WeirMQ is the record of the decision: with it the batch has moved, and without it not.
func (m *Migration) resolveBranches() error {
	there, err := m.activeMQ.Await(m.activeMQ.Recover(), nil)
	if err != nil {
		return m.atActiveMQ(err)
	}
	here, err := m.weirMQ.Await(m.weirMQ.Recover(), nil)
	if err != nil {
		return m.atWeirMQ(err)
	}
	foreign := func(xid string) bool { return !m.isOwnBranch(xid) }
	for _, xid := range slices.DeleteFunc(there.Branches, foreign) {
		decide := m.activeMQ.Rollback
		if slices.Contains(here.Branches, xid) {
			decide = m.activeMQ.Commit
		}
		if _, err := m.activeMQ.Await(decide(openwire.Branch(xid)), nil); err != nil {
			return m.atActiveMQ(err)
		}
	}
	for _, xid := range slices.DeleteFunc(here.Branches, foreign) {
		if _, err := m.weirMQ.Await(m.weirMQ.Commit(openwire.Branch(xid)), nil); err != nil {
			return m.atWeirMQ(err)
		}
	}
	return nil
}

func (m *Migration) depthAtWeirMQ(d segment.Destination) (Count, error) {
	queues, err := list[holding](m, operate.Request{Op: operate.Destinations, Destination: d})
	if i := slices.IndexFunc(queues, func(q holding) bool { return q.Destination == d }); i >= 0 {
		return Count{Messages: queues[i].Waiting + queues[i].InFlight}, err
	}
	return Count{}, err
}

func (m *Migration) moveQueueBack(it *item) (err error) {
	d := it.source.Destination
	if it.Left, err = m.depthAtWeirMQ(d); err != nil {
		return err
	}
	if depth := it.Left.Messages; depth > 0 {
		if err := (&retreat{Migration: m, item: it}).run(depth); err != nil {
			return err
		}
		if it.Left, err = m.depthAtWeirMQ(d); err != nil {
			return err
		} else if it.Left.Messages > 0 {
			it.Stays = cmp.Or(it.Stays, withheld)
		}
	}
	if it.Target, err = countQueue(m.activeMQ, d); openwire.IsForbidden(err) { // to move, it is enough to write
		it.Target, err = unknown, nil
	}
	return m.atActiveMQ(err)
}

// retreat moves one queue's messages to ActiveMQ.
type retreat struct {
	*Migration
	item     *item
	consumer *openwire.Consumer
	parcels  []*openwire.Parcel // delivered, and in no batch yet
	bytes    int
	empty    bool
}

// run stops at the depth that the queue had, so that producers cannot keep it going.
func (r *retreat) run(depth int) error {
	var opened openwire.Request
	r.consumer, opened = r.weirMQ.Consume(openwire.Source{Destination: r.item.source.Destination, For: r.activeMQ.BrokerID}, 1)
	if _, err := r.weirMQ.Await(opened, r.take); err != nil {
		return r.atWeirMQ(err)
	}
	for r.item.Stays == "" && (r.item.Moved < depth || len(r.parcels) > 0) {
		if r.item.Moved >= depth {
			r.consumer.Resize(0)
		}
		if err := r.gather(); err != nil {
			return r.atWeirMQ(err)
		} else if len(r.parcels) == 0 {
			break
		}
		if err := r.moveBatch(); err != nil {
			return err
		}
	}
	_, err := r.weirMQ.Await(r.consumer.Close(), nil)
	return r.atWeirMQ(err)
}

func (r *retreat) take(e openwire.Event) {
	if e.Consumer == r.consumer.ID && e.Parcel == nil {
		r.empty = true
	} else if e.Consumer == r.consumer.ID {
		r.parcels, r.bytes = append(r.parcels, e.Parcel), r.bytes+e.Parcel.Size()
	}
}

// gather waits for a parcel, unless the queue has no more. It keeps the prefetch at about two batches.
func (r *retreat) gather() error {
	if len(r.parcels) == 0 {
		r.empty = false
		r.consumer.Resize(0)
		r.consumer.Pull(time.Second) // which gives WeirMQ the time to read a page
	}
	for len(r.parcels) == 0 && !r.empty {
		e, err := r.weirMQ.Next()
		if err != nil {
			return err
		}
		r.take(e)
	}
	if len(r.parcels) > 0 && r.item.Moved < r.item.Found.Messages {
		r.consumer.Resize(min(1+2*batchBytes*len(r.parcels)/r.bytes, backPrefetch))
	}
	return nil
}

func (r *retreat) moveBatch() error {
	there, here := r.activeMQ, r.weirMQ
	branch := there.Join(openwire.Branch(fmt.Sprintf("%s%x:01", r.branchPrefix(), rand.Text())))
	sending := newPipeline(there)
	var receipts []openwire.Receipt
	for bytes := 0; len(r.parcels) > 0 && bytes < batchBytes && r.item.Stays == ""; r.parcels = r.parcels[1:] {
		p := r.parcels[0]
		bytes, r.bytes, receipts = bytes+p.Size(), r.bytes-p.Size(), append(receipts, p.Receipt())
		q, tooLarge := there.Send(p, branch)
		if r.item.noteRefusal("ActiveMQ", tooLarge); tooLarge == nil {
			sending.waiting[q] = func(refusal error) { r.item.noteRefusal("ActiveMQ", refusal) }
		}
	}
	if err := sending.waitUntil(0); err != nil {
		return r.atActiveMQ(err)
	}
	if r.item.Stays != "" {
		_, err := there.Await(there.Rollback(branch), nil)
		return r.atActiveMQ(err)
	}
	vote, err := there.Await(there.Prepare(branch), nil)
	if err != nil {
		return r.atActiveMQ(err)
	}
	r.consumer.Acknowledge(here.Join(branch), receipts)
	if _, err := here.Await(here.Prepare(branch), r.take); err != nil {
		return r.atWeirMQ(err)
	}
	if !vote.ReadOnly { // as it is if all had expired
		if _, err := there.Await(there.Commit(branch), nil); err != nil {
			return r.atActiveMQ(err)
		}
	}
	if _, err := here.Await(here.Commit(branch), r.take); err != nil {
		return r.atWeirMQ(err)
	}
	r.credit(r.item, len(receipts))
	return nil
}
