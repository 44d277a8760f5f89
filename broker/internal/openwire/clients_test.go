package openwire

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

var someQueue = ref{kind: codeQueue, text: "q"}

func TestVerdictWithoutAFirstIDIsOnOneMessage(t *testing.T) {
	for _, ackType := range []byte{ackExpired, ackPoison} {
		withClient(t, func(p *peer) {
			ids := p.deliver(someQueue, 1, 2, 3)
			p.succeed(&messageAck{header: asking, consumer: consumerID, ackType: ackType, last: ids[1], count: 1})
			if got := numbers(heard[*link.Ack](p)[0].Refs); !slices.Equal(got, []uint64{2}) {
				p.Errorf("an acknowledgement of type %d settled %v", ackType, got)
			}
		})
	}
}

func TestRawStringPropertiesPassUntouched(t *testing.T) {
	for raw, text := range map[string]string{"caf\xe9": "café", "😀": "😀", "a\x00b": "a\x00b", "a\xC0\x80b": "a\x00b"} {
		withClient(t, func(p *peer) {
			sent := textMessageAsking()
			sent.properties = append([]byte{0, 0, 0, 1, 0, 1, 'k', 9, 0, byte(len(raw))}, raw...)
			p.succeed(sent)
			stored := heard[*link.Send](p)[0].Message
			stored.Properties = stored.Properties.With("other", segment.Value{}).Without("other")
			value, _ := stored.Properties.Get("k")
			if got := new(outgoing).from(stored).properties; !bytes.Equal(got, sent.properties) || value.Type != segment.String || value.Text != text {
				p.Errorf("%q reads as %+v, and is delivered as %q", raw, value, got)
			}
		})
	}
}

func TestFirstJakartaClientsGetTheirOwnExceptions(t *testing.T) {
	for version, want := range map[string]string{"5.18.3": "javax", "6.0.0": "jakarta", "6.0.1": "jakarta", "6.1.0": "javax"} {
		withPeer(t, nil, func(p *peer) {
			<-p.frames
			options := segment.Properties("").With(optionName, segment.StringValue("ActiveMQ")).With(optionVersion, segment.StringValue(version))
			p.send(&wireFormatInfo{version: newestVersion, options: jmsbody.AppendProperties(nil, options)})
			p.encoder.version, p.decoder.version = newestVersion, newestVersion
			next[*brokerInfo](p)
			p.refuse(textMessageAsking(), want+".jms.JMSException")
			p.succeed(&connectionInfo{header: asking, connection: connectionID})
			judge[*link.Send](p, link.Errorf(link.NoSpace, "full"), false)
			p.refuse(textMessageAsking(), want+".jms.ResourceAllocationException")
		})
	}
}

func TestConnectorSetsHowLongAClientMayBeSilent(t *testing.T) {
	for connector, want := range map[config.Connector]time.Duration{
		{}:                            30 * time.Second,
		{MaxSilence: 5 * time.Minute}: 5 * time.Minute,
		{MaxSilence: config.Never}:    time.Hour,
		{Unwatched: true}:             time.Hour,
	} {
		withSettings(t, &config.Config{}, connector, func(p *peer) {
			p.negotiate(10 * 60_000)
			start := time.Now()
			select {
			case <-p.served:
			case <-time.After(time.Hour):
			}
			if got := time.Since(start); got != want {
				p.Errorf("with %+v, a silent client stayed for %v, want %v", connector, got, want)
			}
		})
	}
}

func TestBrokerTellsAConsumerToPullAndToClose(t *testing.T) {
	withSettings(t, &config.Config{Policies: []*config.Policy{{QueuePrefetch: config.PullOnly}}}, config.Connector{}, func(p *peer) {
		p.negotiate(0)
		p.succeed(&connectionInfo{header: asking, connection: connectionID})
		p.send(&consumerInfo{header: asking, consumer: consumerID, destination: someQueue, prefetch: 1000})
		next[*response](p)
		subscribe := heard[*link.Subscribe](p)[0]
		if control := next[*consumerControl](p); control.consumer != consumerID || control.prefetch != 0 || control.close || subscribe.Prefetch != 0 {
			p.Errorf("the client was told %+v, and the shard a prefetch of %d", control, subscribe.Prefetch)
		}
		p.down(link.Events{Epoch: 1, Evictions: []link.Eviction{{Conn: subscribe.Conn, Consumer: subscribe.Consumer}}})
		if control := next[*consumerControl](p); !control.close || len(heard[*link.Unsubscribe](p)) != 1 {
			p.Errorf("the client was told %+v", control)
		}
		p.succeed(&removeInfo{header: asking, target: consumerID})
	})
}

func TestDeliveriesSayWhenTheyEnteredAndLeftTheBroker(t *testing.T) {
	withClient(t, func(p *peer) {
		p.deliver(someQueue)
		consumer, now := heard[*link.Subscribe](p)[0].Consumer, time.Now().UnixMilli()
		for i, tc := range []struct{ timestamp, arrived, want int64 }{
			{now - 5000, 0, now - 5000},
			{1000, now - 3000, now - 3000},
			{now + 500, 0, now}, // the sender's clock is ahead
		} {
			m := &segment.Message{Timestamp: tc.timestamp, Properties: segment.Properties("").WithStamps(segment.Stamps{Arrived: tc.arrived})}
			p.down(link.Events{Epoch: 1, Deliveries: []link.Delivery{{Consumer: consumer, Ref: link.Ref{Number: uint64(i + 1)}, Message: m}}})
			if got := next[*messageDispatch](p).message.(*message); got.enteredBroker != tc.want || got.leftBroker != now || len(got.properties) > 0 {
				p.Errorf("%+v: it entered at %d and left at %d, with the properties %q", tc, got.enteredBroker, got.leftBroker, got.properties)
			}
		}
	})
}
