package shard_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
)

func (c *client) order(request operate.Request) *outcome {
	encoded, err := json.Marshal(request)
	c.w.must(err)
	return c.start(func(r session.Reply) { c.Operate(encoded, r) })
}

func answerTo[T any](w *world, o *outcome) (answer T) {
	w.Helper()
	w.must(w.await(o))
	w.must(json.Unmarshal(o.answer, &answer))
	return answer
}

// begin returns an order with the bound that its steps share.
func (c *client) begin(request operate.Request) operate.Request {
	request.Through = answerTo[operate.Step](c.w, c.order(request)).Through
	return request
}

func TestAnOrderThatIsSentAgainTakesEffectOnce(t *testing.T) {
	for name, interrupt := range map[string]func(*world){"new link": (*world).relink, "new owner": (*world).crashOwner} {
		t.Run(name, func(t *testing.T) {
			scenario(t, "", func(w *world) {
				c := w.connect()
				c.send("purged,moved", "old")
				purge := c.begin(operate.Request{Op: operate.Purge, Destination: named("purged")})
				move := c.begin(operate.Request{Op: operate.Move, Destination: named("moved"), To: named("target")})
				c.send("purged,moved", "new")
				line := operate.Line{Message: &operate.Message{Destination: "imported", Body: "once"}}

				// The writes land, and nobody hears so.
				w.setFault(func(objstore.Op) objstore.Fault { return objstore.Fault{DelayAfter: time.Second} })
				orders := []*outcome{c.order(purge), c.order(move), c.order(operate.Request{Op: operate.Import, Lines: []operate.Line{line}})}
				w.run(time.Second / 2)
				if done, _ := orders[0].result(); done {
					t.Fatal("the purge was confirmed before its commit")
				}
				w.setFault(nil)
				interrupt(w)
				w.equal("the purge knows that it was repeated", answerTo[operate.Step](w, orders[0]).Reason != "", true)
				w.must(errors.Join(w.await(orders[1]), w.await(orders[2])))
				w.crashAll()
				w.drain("purged", "new")
				w.drain("moved", "new")
				w.drain("target", "old")
				w.drain("imported", "once")
			})
		})
	}
}

func TestAMoveStaysWithinMemoryAndOutlivesCrashes(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("from", series("m", 1500), padded(8000))
		move := c.begin(operate.Request{Op: operate.Move, Destination: named("from"), To: named("to")})
		for steps, more := 0, true; more; steps++ {
			o := c.order(move)
			if steps%4 == 1 {
				w.run(time.Duration(steps) * storeLatency / 4)
				w.crashOwner()
			}
			step := answerTo[operate.Step](w, o)
			if used := w.shard.Figures().MemoryUsed; used > w.memory {
				t.Fatalf("%d bytes are in use, of %d", used, w.memory)
			}
			move.After, more = step.After, step.More
		}
		w.drain("from", "")
		w.drain("to", series("m", 1500))
	})
}

func (c *client) expectReason(queue, code, text string) {
	c.w.Helper()
	reasons := answerTo[operate.Diagnosis](c.w, c.order(operate.Request{Op: operate.Why, Destination: named(queue)})).Reasons
	for _, r := range reasons {
		if r.Code == code && strings.Contains(r.Text, text) {
			return
		}
	}
	c.w.Errorf("%s: no %s with %q in %+v", queue, code, text, reasons)
}

func TestWhyFindsWhatIsHardToSee(t *testing.T) {
	scenario(t, policies(`<policyEntry queue="vm" memoryLimit="100kb"><pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>`), func(w *world) {
		c, operator, stuck := w.connect(), w.connect(), w.hub.Open()
		go func() {
			_ = stuck.Connect(w.Context(), session.Login{})
			stuck.Subscribe(link.Subscribe{Destination: named("unread"), Prefetch: 1000}, true, nil, nil)
			stuck.Flush()
		}()
		w.run(aWhile)
		c.send("unread", series("m", 20), padded(128<<10))
		operator.expectReason("unread", "not-reading", "2055 KiB")
		stuck.Close(nil)

		c.send("xa", "m")
		sub := c.subscribe("xa")
		tag := sub.expect("m")[0].Tag
		tx, err := c.Branch("the-xid", true)
		w.must(err)
		sub.Ack(session.Ack{First: tag, Last: tag, Tx: tx}, nil)
		c.do(func(r session.Reply) { c.Prepare(tx, 0, r) })
		operator.expectReason("xa", "prepared", "the-xid keeps 1 message")

		c.send("vm", "m", padded(100<<10))
		c.post("vm", "held")
		operator.expectReason("vm", "producers-blocked", "1 producer: memoryLimit")
		w.refused(w.await(operator.order(operator.begin(operate.Request{Op: operate.Move, Destination: named("unread"), To: named("vm")}))), link.NoSpace)

		w.setFault(outage)
		w.connect().post("xa", "m")
		w.run(20 * time.Second)
		w.connect().expectReason("xa", "store-trouble", "outage")
		w.setFault(nil)
	})
}

func TestWhyNamesDamage(t *testing.T) {
	scenario(t, "", func(w *world) {
		w.connect().send("q", "m")
		w.handOver()
		w.run(time.Minute)
		w.setFault(func(op objstore.Op) (fault objstore.Fault) {
			if op.Kind <= objstore.OpGetRange && !strings.HasSuffix(op.Key, "head") {
				fault.FailBefore = objstore.ErrNotFound
			}
			return fault
		})
		w.connect().expectReason("q", "damage", "shards/0/")
	})
}
