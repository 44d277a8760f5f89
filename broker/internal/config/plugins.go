package config

func (r *reader) plugins() rules {
	c := r.config
	return rules{
		"simpleAuthenticationPlugin": r.simpleAuthentication,
		"authorizationPlugin":        r.authorization,
		"jaasAuthenticationPlugin jaasCertificateAuthenticationPlugin jaasDualAuthenticationPlugin": r.jaas,

		"redeliveryPlugin":                 r.redeliveryPlugin,
		"discardingDLQBrokerPlugin":        r.discardingPlugin,
		"timeStampingBrokerPlugin":         r.timeStampingPlugin,
		"forcePersistencyModeBrokerPlugin": r.forcePersistencyPlugin,
		"statisticsBrokerPlugin":           r.element(nil, set(&c.Statistics, true)),
		"virtualSelectorCacheBrokerPlugin subQueueSelectorCacheBrokerPlugin": r.element(rules{
			"singleSelectorPerDestination": r.flag(&c.SingleSelectorCache),
			"persistFile persistInterval":  r.ignored(inBucket),
			"ignoreWildcardSelectors":      r.only("false", r.differs("selectors with LIKE are remembered as all others are")),
		}, set(&c.SelectorCache, true)),

		"runtimeConfigurationPlugin": r.differs("the file is not watched; SIGHUP reloads it"),
		"destinationsPlugin":         r.ignored(inBucket),
		"traceBrokerPathPlugin":      r.differs("messages get no property that lists the brokers on their way"),
		"loggingBrokerPlugin connectionDotFilePlugin destinationDotFilePlugin udpTraceBrokerPlugin multicastTraceBrokerPlugin": r.ignored(
			"traces and the console show what the broker does"),

		"destinationPathSeparatorPlugin": r.refused("only dots separate the words of a name"),
		"partitionBrokerPlugin":          r.refused("clients are not sent to other brokers"),
	}
}
