package config

import (
	"math"
	"slices"

	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// Reasons that several settings share.
const (
	inBucket = "everything is stored in the bucket"
	noJMX    = "there is no JMX; use the metrics, the HTTP API or Jolokia's reads"
	tuning   = "it tunes a part of ActiveMQ that this broker does not have"
)

func (r *reader) broker(n *node) {
	c := r.config
	persistent, virtualTopics, mirrored := true, true, false
	var later []func() // what depends on settings that may follow it
	last := func(read rule) rule { return func(n *node) { later = append(later, func() { read(n) }) } }
	r.read(n, rules{
		"brokerName":       r.text(&c.BrokerName),
		"persistent":       r.flag(&persistent),
		"advisorySupport":  r.flag(&c.Advisories),
		"schedulerSupport": r.flag(&c.Scheduler),
		"useVirtualTopics": r.flag(&virtualTopics), "useMirroredQueues": r.flag(&mirrored),

		"maxUncommittedCount":                  r.integer(&c.MaxUncommitted, math.MinInt32, math.MaxInt32),
		"populateJMSXUserID":                   r.flag(&c.PopulateUserID),
		"schedulePeriodForDestinationPurge":    r.millis(&c.PurgePeriod),
		"offlineDurableSubscriberTimeout":      r.millis(&c.OfflineDurableTimeout),
		"offlineDurableSubscriberTaskSchedule": r.millis(&c.OfflineDurablePeriod),

		"destinations":            r.many(r.destinations(r.startUpDestination)),
		"destinationInterceptors": r.many(r.interceptors()),
		"systemUsage":             r.one(rules{"systemUsage": r.systemUsage()}),
		"transportConnectors":     r.many(rules{"transportConnector": r.connector}),
		"destinationPolicy":       last(r.one(rules{"policyMap": r.policyMap})),
		"plugins":                 last(r.many(r.plugins())),
		"sslContext":              last(r.sslContext),

		"networkConnectors":   r.many(rules{"networkConnector": r.networkConnector, "multicastNetworkConnector ldapNetworkConnector": r.refused(noDiscovery)}),
		"jmsBridgeConnectors": r.many(rules{"jmsQueueConnector jmsTopicConnector": r.refused("bridges to other brokers are not supported")}),
		"proxyConnectors":     r.many(rules{"proxyConnector": r.refused("proxying to other brokers is not supported")}),
		"services":            r.many(rules{}),

		"networkConnectorURIs":       r.refused("use <networkConnectors>"),
		"transportConnectorURIs":     r.refused("use <transportConnectors>"),
		"deleteAllMessagesOnStartup": r.only("false", r.refused("each instance that started would empty the store that all share")),
		"rejectDurableConsumers":     r.only("false", r.refused("durable subscriptions cannot be turned off")),

		"messageAuthorizationPolicy destinationFactory regionBroker": r.refused("a Java class cannot run here"),

		"persistenceAdapter persistenceFactory dataDirectory dataDirectoryFile tmpDataDirectory tempDataStore jobSchedulerStore " +
			"schedulerDirectory schedulerDirectoryFile storeOpenWireVersion ioExceptionHandler adjustUsageLimits " +
			"schedulePeriodForDiskUsageCheck diskUsageCheckRegrowThreshold": r.ignored(inBucket),
		"useJmx managementContext adminView brokerObjectName mbeanInvocationTimeout populateUserNameInMBeans enableStatistics": r.ignored(noJMX),
		"passiveSlave waitForSlave waitForSlaveTimeout shutdownOnMasterFailure shutdownOnSlaveFailure": r.ignored(
			"instances settle through the bucket which of them owns the store"),
		"brokerId": r.ignored("other brokers know the cluster by the id of its store"),
		"networkConnectorStartAsync monitorConnectionSplits": r.ignored(tuning),
		"useVirtualDestSubs useVirtualDestSubsOnCreation":    r.only("false", r.ignored(noVirtualDemand)),
		"start startAsync restartAllowed shutdownHooks useShutdownHook systemExitOnShutdown systemExitOnShutdownExitCode " +
			"useLoggingForShutdownErrors destroyApplicationContextOnStop destroyApplicationContextOnShutdown brokerContext " +
			"depends-on vmConnectorURI useLocalHostBrokerName": r.ignored(noSpring),
		"dedicatedTaskRunner virtualThreadTaskRunner taskRunnerFactory taskRunnerPriority persistenceTaskRunnerFactory persistenceThreadPriority " +
			"cacheTempDestinations timeBeforePurgeTempDestinations maxPurgedDestinationsPerSweep keepDurableSubsActive": r.ignored(tuning),
		"enableMessageExpirationOnActiveDurableSubs": r.only("true", r.ignored("an expired message is never delivered, so it may as well go early")),
		"rollbackOnlyOnAsyncException":               r.only("true", r.differs("a transaction always rolls back if one of its asynchronous sends failed")),
		"maxInflatedDataSize":                        r.differs("a compressed body is only expanded for another protocol's consumer, and then up to 64 MiB"),
		"splitSystemUsageForProducersConsumers producerSystemUsage producerSystemUsagePortion consumerSystemUsage " +
			"consumerSystemUsagePortion": r.differs("producers and consumers share one systemUsage"),
		"useTempMirroredQueues":                  r.only("false", r.differs("temporary queues are never mirrored")),
		"allowTempAutoCreationOnSend":            r.only("false", r.differs("a send never creates a temporary destination")),
		"anonymousProducerAdvisorySupport":       r.only("false", r.differs("a producer without a destination causes no advisory")),
		"useAuthenticatedPrincipalForJMSXUserID": r.only("true", r.differs("JMSXUserID is always the authenticated user")),
		"maxSchedulerRepeatAllowed":              r.differs("the limit on repeats cannot be set"),
	})
	c.NonPersistent, c.MaxUncommitted = !persistent, max(c.MaxUncommitted, 0)
	if c.OfflineDurablePeriod == 0 {
		c.OfflineDurablePeriod = emptyBroker().OfflineDurablePeriod
	}
	r.defaultRoutes(n, virtualTopics, mirrored)
	for _, read := range later {
		read()
	}
	r.honour(n)

	if c.KeyStores == nil && r.usesTLS() {
		r.report(n.child("transportConnectors"), Note, "a connector uses TLS and there is no sslContext, so the certificate must come from flags")
	}
	if c.Users.Anonymous() && !(Report{Findings: r.findings}).Refused() {
		r.report(n, Note, "clients need no password, so listening beyond loopback takes users from flags or --allow-anonymous")
	}
	if c.Rights != nil && c.Users == nil {
		r.warn(n.child("plugins"), "there are rights but no users in this file, so only the group * has any, unless flags add users")
	}
}

func (r *reader) usesTLS() bool {
	return slices.ContainsFunc(r.config.Connectors, func(c Connector) bool { return c.TLS })
}

func (r *reader) startUpDestination(n *node, d segment.Destination) {
	if dispatch.IsPattern(d.Name) || d.Kind.IsTemporary() {
		r.ignore(n, "a pattern or a temporary destination cannot be created")
	} else {
		r.config.Destinations = append(r.config.Destinations, d)
	}
}

func (r *reader) systemUsage() rule {
	u := &r.config.Usage
	usage := func(name string, table rules) rule {
		return r.one(rules{name: r.element(table.with(rules{
			"name executor limiter parent percentUsage percentUsageMinDelta pollingTime portion usage usagePortion store": r.ignored(tuning),
			"percentLimit total": r.differs("a bucket has no size to take a share of; set limit"),
		}))})
	}
	return r.element(rules{
		"sendFailIfNoSpace":             r.flag(&u.FailIfNoSpace),
		"sendFailIfNoSpaceAfterTimeout": r.millis(&u.FailAfter),

		"memoryUsage": usage("memoryUsage", rules{"limit": r.size(&u.MemoryLimit), "percentOfJvmHeap": r.integer(&u.MemoryPercent, 1, 100)}),
		"storeUsage":  usage("storeUsage", rules{"limit": r.size(&u.StoreLimit)}),
		"tempUsage":   usage("tempUsage", rules{"limit": r.size(&u.TempLimit)}),

		"jobSchedulerUsage": r.differs("scheduled messages count against storeUsage, and have no limit of their own"),
		"name adapter checkLimitsLogLevel executor jobSchedulerStore parent tempStore sendFailIfNoSpaceExplicitySet": r.ignored(tuning),
	})
}
