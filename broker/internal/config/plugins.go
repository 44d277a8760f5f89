package config

func (r *reader) plugins() rules {
	c := r.config
	return rules{
		"simpleAuthenticationPlugin": r.simpleAuthentication,
		"authorizationPlugin":        r.authorization,
		"jaasAuthenticationPlugin jaasCertificateAuthenticationPlugin jaasDualAuthenticationPlugin": r.jaas,

		"redeliveryPlugin":          r.redeliveryPlugin,
		"discardingDLQBrokerPlugin": r.discardingPlugin,
		"timeStampingBrokerPlugin": func(n *node) {
			c.Timestamps = &Timestamps{}
			r.element(rules{
				"zeroExpirationOverride": r.millis(&c.Timestamps.ZeroExpirationOverride),
				"ttlCeiling":             r.millis(&c.Timestamps.TTLCeiling),
				"futureOnly":             r.flag(&c.Timestamps.FutureOnly),
				"processNetworkMessages": r.ignored(noNetworks),
			})(n)
		},
		"virtualSelectorCacheBrokerPlugin subQueueSelectorCacheBrokerPlugin": r.element(rules{
			"singleSelectorPerDestination": r.flag(&c.SingleSelectorCache),
			"persistFile persistInterval":  r.ignored(inBucket),
			"ignoreWildcardSelectors":      r.only("false", r.ignored("selectors with LIKE are remembered as all others are")),
		}, set(&c.SelectorCache, true)),

		"statisticsBrokerPlugin":     r.ignored("requests to ActiveMQ.Statistics.> get no reply; use the metrics and the HTTP API"),
		"runtimeConfigurationPlugin": r.ignored("SIGHUP reloads the file"),
		"destinationsPlugin":         r.ignored(inBucket),
		"traceBrokerPathPlugin":      r.ignored(noNetworks),
		"loggingBrokerPlugin connectionDotFilePlugin destinationDotFilePlugin udpTraceBrokerPlugin multicastTraceBrokerPlugin": r.ignored(
			"traces and the console show what the broker does"),

		"forcePersistencyModeBrokerPlugin": r.refused("a message keeps the delivery mode that its sender chose"),
		"destinationPathSeparatorPlugin":   r.refused("only dots separate the words of a name"),
		"partitionBrokerPlugin":            r.refused(noNetworks),
	}
}
