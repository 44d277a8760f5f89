package openwire

import (
	"fmt"
	"time"

	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/segment"
)

// What the broker offers. Each side works out the same agreement from the two offers.
const (
	newestVersion = 12
	cacheSize     = 1024
	maxSilence    = 30 * time.Second
	maxFirstCheck = 10 * time.Second

	// cacheSizeUnset is what an agreed cache size of 0 stands for.
	cacheSizeUnset = 16383
	// minKeepAlive keeps a client from asking for a flood.
	minKeepAlive = 20 * time.Millisecond
)

// The options that both sides have a say in.
const (
	optionTight      = "TightEncodingEnabled"
	optionCache      = "CacheEnabled"
	optionCacheSize  = "CacheSize"
	optionSilence    = "MaxInactivityDuration"
	optionFirstCheck = "MaxInactivityDurationInitalDelay" //nolint:misspell // as the client spells it
)

// offer leaves out stack traces and frames without a size, which turns them down.
func (c *connection) offer() *wireFormatInfo {
	yes := segment.Value{Type: segment.Bool, Number: 1}
	long := func(n int64) segment.Value { return segment.Value{Type: segment.Long, Number: n} }
	b := segment.AppendProperty(nil, optionTight, yes)
	b = segment.AppendProperty(b, optionCache, yes)
	b = segment.AppendProperty(b, optionCacheSize, segment.Value{Type: segment.Int, Number: cacheSize})
	b = segment.AppendProperty(b, optionSilence, long(maxSilence.Milliseconds()))
	b = segment.AppendProperty(b, optionFirstCheck, long(maxFirstCheck.Milliseconds()))
	b = segment.AppendProperty(b, "TcpNoDelayEnabled", yes)
	b = segment.AppendProperty(b, "MaxFrameSize", long(int64(c.FrameLimit())))
	b = segment.AppendProperty(b, "MaxFrameSizeEnabled", yes)
	b = segment.AppendProperty(b, "ProviderName", segment.StringValue("WeirMQ"))
	b = segment.AppendProperty(b, "ProviderVersion", segment.StringValue(c.Version))
	return &wireFormatInfo{version: newestVersion, options: jmsbody.AppendProperties(nil, segment.Properties(b))}
}

func (c *connection) negotiate() error {
	c.write(c.offer())
	frame, err := c.readFrame()
	if err != nil {
		return err
	}
	var theirs wireFormatInfo
	if frame[0] != codeWireFormatInfo {
		return errNotOpenWire
	}
	if err := c.decoder.decode(frame[1:], &theirs); err != nil {
		return err
	}
	options, err := jmsbody.DecodeProperties(theirs.options)
	if err != nil {
		return fmt.Errorf("malformed wire format options: %w", err)
	}
	if theirs.version < 1 {
		return fmt.Errorf("there is no OpenWire version %d", theirs.version)
	}
	agreed := func(option string, ours int64) int64 {
		v, _ := options.Get(option)
		return max(0, min(v.Number, ours))
	}

	f := format{version: min(theirs.version, newestVersion), tight: agreed(optionTight, 1) == 1}
	if agreed(optionCache, 1) == 1 {
		if f.cacheSize = int(agreed(optionCacheSize, cacheSize)); f.cacheSize == 0 {
			f.cacheSize = cacheSizeUnset
		}
	}
	c.decoder.format, c.encoder.format = f, f
	// XA takes connections with one broker id to share their open branches, which holds within an instance.
	c.write(&brokerInfo{broker: ref{kind: codeBrokerID, text: "ID:" + c.Hub.Instance()}, name: c.BrokerName})

	if c.silence = time.Duration(agreed(optionSilence, maxSilence.Milliseconds())) * time.Millisecond; c.silence > 0 {
		c.checksBegin = time.Now().Add(time.Duration(agreed(optionFirstCheck, maxFirstCheck.Milliseconds())) * time.Millisecond)
		beat := coder{format: f}
		beat.encode(&keepAliveInfo{})
		c.KeepAlive(max(c.silence/3, minKeepAlive), beat.buf)
	}
	return nil
}
