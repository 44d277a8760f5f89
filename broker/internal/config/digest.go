package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/weirmq/weirmq/segment"
)

// digest sums up the settings that instances must share. It leaves out what is
// an instance's own (name, connectors, key stores), and passwords, which
// anybody who saw the digest could otherwise guess at leisure.
func (c *Config) digest(behindFuncs []any) string {
	hash := sha256.New()
	add := func(values ...any) { fmt.Fprintln(hash, values...) }
	for _, policy := range c.Policies {
		p, target := *policy, policy.DeadLetters.Target
		add(fmt.Sprintf("%T", p.Dispatch),
			target(segment.Destination{Kind: segment.Queue, Name: "q"}, "", ""),
			target(segment.Destination{Kind: segment.Topic, Name: "t"}, "client", "subscription"))
		p.Line, p.Dispatch, p.DeadLetters.Target = 0, nil, nil
		add(p)
	}
	for _, composite := range c.Routes.Composites {
		add(composite.Source, composite.ForwardOnly, composite.KeepUnmatched)
		for _, forward := range composite.Forwards {
			add(forward.To, forward.Selector)
		}
	}
	add(c.Routes.VirtualTopics, c.Routes.Mirror, c.Routes.ExistingTargetsOnly, c.Destinations, c.Usage)
	add(c.Advisories, c.Scheduler, c.NonPersistent, c.SelectorCache, c.SingleSelectorCache, c.PopulateUserID)
	add(c.PurgePeriod, c.OfflineDurableTimeout, c.OfflineDurablePeriod, c.Timestamps, c.Users, c.Rights)
	if c.Statistics || c.MaxUncommitted > 0 || c.forcedMode.ForcesMode { // else it agrees with releases that lack them
		add(c.Statistics, c.MaxUncommitted, c.forcedMode)
	}
	for _, b := range c.Bridges {
		b.Password, b.RemotePassword = "", ""
		add(b)
	}
	add(behindFuncs...)
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
