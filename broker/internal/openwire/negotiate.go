package openwire

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/segment"
)

// What the broker offers. Each side works out the same agreement from the two offers.
const (
	newestVersion   = 12
	cacheSize       = 1024
	usualSilence    = 30 * time.Second
	usualFirstCheck = 10 * time.Second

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
	optionFrameLimit = "MaxFrameSize"
	optionSilence    = "MaxInactivityDuration"
	optionFirstCheck = "MaxInactivityDurationInitalDelay" //nolint:misspell // as the client spells it
)

// The options by which each side says what it is.
const optionName, optionVersion = "ProviderName", "ProviderVersion"

// patience returns, in milliseconds, how long the connector lets a client be silent, and how long it waits before it first checks.
func (c *connection) patience() (silence, firstCheck int64) {
	return max(0, cmp.Or(c.Connector.MaxSilence, usualSilence).Milliseconds()), max(0, cmp.Or(c.Connector.FirstCheck, usualFirstCheck).Milliseconds())
}

// needsJakartaNames reports whether a client is of the two releases that have the jakarta API and do not translate javax names.
func needsJakartaNames(options segment.Properties) bool {
	name, _ := options.Get(optionName)
	version, _ := options.Get(optionVersion)
	release, _, _ := strings.Cut(version.Text, "-")
	return name.Text == "ActiveMQ" && (release == "6.0.0" || release == "6.0.1")
}

// offer leaves out stack traces and frames without a size, which turns them down.
func (c *connection) offer() *wireFormatInfo {
	silence, firstCheck := c.patience()
	yes := segment.Value{Type: segment.Bool, Number: 1}
	long := func(n int64) segment.Value { return segment.Value{Type: segment.Long, Number: n} }
	b := segment.AppendProperty(nil, optionTight, yes)
	b = segment.AppendProperty(b, optionCache, yes)
	b = segment.AppendProperty(b, optionCacheSize, segment.Value{Type: segment.Int, Number: cacheSize})
	b = segment.AppendProperty(b, optionSilence, long(silence))
	b = segment.AppendProperty(b, optionFirstCheck, long(firstCheck))
	b = segment.AppendProperty(b, "TcpNoDelayEnabled", yes)
	b = segment.AppendProperty(b, optionFrameLimit, long(int64(c.FrameLimit())))
	b = segment.AppendProperty(b, "MaxFrameSizeEnabled", yes)
	b = segment.AppendProperty(b, optionName, segment.StringValue("WeirMQ"))
	b = segment.AppendProperty(b, optionVersion, segment.StringValue(c.Version))
	b = segment.AppendProperty(b, optionMigration, yes)
	return &wireFormatInfo{version: newestVersion, options: jmsbody.AppendProperties(nil, segment.Properties(b))}
}

// agreed returns the lesser of the two sides' numbers for an option.
func agreed(theirs segment.Properties, option string, ours int64) int64 {
	v, _ := theirs.Get(option)
	return max(0, min(v.Number, ours))
}

// frameLimit is the size of the largest frame that the other side takes, or 0 if it does not say.
type frameLimit int

func frameLimitIn(theirs segment.Properties) frameLimit {
	return frameLimit(agreed(theirs, optionFrameLimit, math.MaxInt32))
}

// check refuses a message for which the other side would hang up, each time that it came.
func (limit frameLimit) check(m *message) error {
	if size := m.size(); limit > 0 && size > int(limit) {
		return fmt.Errorf("a message of about %d bytes is over its limit of %d (wireFormat.maxFrameSize)", size, limit)
	}
	return nil
}

func agreeOnFormat(version int32, theirs segment.Properties) format {
	f := format{version: min(version, newestVersion), tight: agreed(theirs, optionTight, 1) == 1}
	if agreed(theirs, optionCache, 1) == 1 {
		f.cacheSize = cmp.Or(int(agreed(theirs, optionCacheSize, cacheSize)), cacheSizeUnset)
	}
	return f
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
	f := agreeOnFormat(theirs.version, options)
	c.theirFrameLimit = frameLimitIn(options)
	c.decoder.format, c.encoder.format, c.encoder.jakarta = f, f, needsJakartaNames(options)
	if c.bridge == nil {
		// Another broker takes this for the cluster's id. A client gets the instance's when it logs in.
		id := "ID:" + c.Hub.Instance()
		if c.Network != nil {
			id = c.Network.ID
		}
		c.write(&brokerInfo{broker: brokerRef(id), name: c.BrokerName})
	}

	silence, firstCheck := c.patience()
	if c.silence = time.Duration(agreed(options, optionSilence, silence)) * time.Millisecond; c.silence > 0 {
		if !c.Connector.Unwatched { // the client watches all the same
			c.checksBegin = time.Now().Add(time.Duration(agreed(options, optionFirstCheck, firstCheck)) * time.Millisecond)
		}
		beat := coder{format: f}
		beat.encode(&keepAliveInfo{})
		c.KeepAlive(max(c.silence/3, minKeepAlive), beat.buf)
	}
	return nil
}
