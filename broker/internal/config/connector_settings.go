package config

import "time"

// Never is a connector's time that was set to 0, which turns its check off.
const Never time.Duration = -time.Millisecond

const noUpdates = "failover clients are not sent addresses; give them a balancer's, or every instance's"

// connectorSettings are the attributes that need no uri.
func (r *reader) connectorSettings() rules {
	return rules{
		"name":                        func(*node) {}, // a label, not a setting
		"discoveryUri discoveryAgent": r.differs("the broker does not announce itself"),
		"updateClusterClients updateClusterClientsOnRemove rebalanceClusterClients":                      r.only("false", r.differs(noUpdates)),
		"updateClusterFilter publishedAddressPolicy":                                                     r.ignored(noUpdates),
		"auditNetworkProducers":                                                                          r.ignored(noAudit),
		"disableAsyncDispatch displayStackTrace enableStatusMonitor taskRunnerFactory warnOnRemoteClose": r.ignored(tuning),
		"maximumConsumersAllowedPerConnection maximumProducersAllowedPerConnection": r.differs(
			"the broker's own limit on each connection applies instead"),
		"allowLinkStealing":          r.only("false", r.differs(noStealing)),
		"messageAuthorizationPolicy": r.refused("a Java class cannot run here"),
	}
}

func (r *reader) millisOrNever(into *time.Duration) rule {
	return func(n *node) {
		if r.millis(into)(n); *into == 0 && !n.judged {
			*into = Never
		}
	}
}

// commonOptions are the options of a URI that concern timing and sockets.
func (r *reader) commonOptions(c *Connector) rules {
	openWire := func(read rule) rule {
		if c.Protocol != "openwire" {
			return r.ignored("it is OpenWire's; other clients choose their own heart-beats")
		}
		return read
	}
	const firstCheck = "maxInactivityDurationInitalDelay" //nolint:misspell // as ActiveMQ spells it
	return rules{
		"wireFormat.maxInactivityDuration maxInactivityDuration": openWire(r.millisOrNever(&c.MaxSilence)),
		"wireFormat." + firstCheck + " " + firstCheck:            openWire(r.millisOrNever(&c.FirstCheck)),
		"useInactivityMonitor":                                   openWire(r.inverse(&c.Unwatched)),

		"useKeepAlive":                                                        r.only("true", r.ignored("keep-alives are always sent, since clients wait for them")),
		"keepAliveResponseRequired":                                           r.ignored("each side sends keep-alives by itself"),
		"ignoreRemoteWireFormat ignoreAllWireFormatInfo":                      r.only("false", r.differs("the shorter of the connector's and the client's time of silence applies")),
		"readCheckTime writeCheckTime initialDelayTime":                       r.ignored("wireFormat.maxInactivityDuration sets these"),
		"defaultHeartBeat websocket.maxIdleTime":                              r.differs("a client that asks for no heart-beats may be silent for ever"),
		"wireFormat.connectionAttemptTimeout":                                 r.ignored("a client has 30 s to log in"),
		"maxDataLength wireFormat.maxDataLength websocket.maxTextMessageSize": r.differs("only wireFormat.maxFrameSize limits a message"),
		"wireFormat.version minmumWireFormatVersion":                          r.ignored("each client gets the newest of the versions 1 to 12 that it has"),

		"wireFormat.cacheEnabled wireFormat.cacheSize wireFormat.tightEncodingEnabled wireFormat.sizePrefixDisabled " +
			"wireFormat.stackTraceEnabled wireFormat.tcpNoDelayEnabled wireFormat.includePlatformDetails wireFormat.platformDetails " +
			"wireFormat.providerName wireFormat.providerVersion wireFormat.host " +
			"backlog closeAsync connectionTimeout daemon diffServ dynamicManagement enableTrace ioBufferSize jmxPort joinOnStop " +
			"keepAlive logWriterName reuseAddress socketBufferSize soLinger soTimeout soWriteTimeout stackSize " +
			"startLogging tcpNoDelay threadName trace typeOfService useLocalHost useQueueForAccept " +
			"maxConnectionThreadPoolSize protocolDetectionTimeOut": r.ignored(tuning),
	}
}
