package openwire

import "errors"

// The types of command.
const (
	codeWireFormatInfo         = 1
	codeBrokerInfo             = 2
	codeConnectionInfo         = 3
	codeSessionInfo            = 4
	codeConsumerInfo           = 5
	codeProducerInfo           = 6
	codeTransactionInfo        = 7
	codeDestinationInfo        = 8
	codeRemoveSubscriptionInfo = 9
	codeKeepAliveInfo          = 10
	codeShutdownInfo           = 11
	codeRemoveInfo             = 12
	codeConnectionError        = 16
	codeConsumerControl        = 17
	codeConnectionControl      = 18
	codeProducerAck            = 19
	codeMessagePull            = 20
	codeMessageDispatch        = 21
	codeMessageAck             = 22
	codeResponse               = 30
	codeExceptionResponse      = 31
	codeDataArrayResponse      = 33
	codeIntegerResponse        = 34
)

// newObject returns an empty command of a type, or nil for an unknown type.
func newObject(code byte) object {
	switch code {
	case codeBrokerInfo:
		return &brokerInfo{}
	case codeBridgeFilter:
		return bridgeFilter{}
	case codeDurableList:
		return &durableList{}
	case codeErrand:
		return &errand{}
	case codeErrandAnswer:
		return &errandAnswer{}
	case codePlacement:
		return &placement{}
	case codeConnectionInfo:
		return &connectionInfo{}
	case codeSessionInfo:
		return &sessionInfo{}
	case codeConsumerInfo:
		return &consumerInfo{}
	case codeProducerInfo:
		return &producerInfo{}
	case codeTransactionInfo:
		return &transactionInfo{}
	case codeDestinationInfo:
		return &destinationInfo{}
	case codeRemoveSubscriptionInfo:
		return &removeSubscriptionInfo{}
	case codeKeepAliveInfo:
		return &keepAliveInfo{}
	case codeShutdownInfo:
		return &shutdownInfo{}
	case codeRemoveInfo:
		return &removeInfo{lastDelivered: deliveredUnknown}
	case codeConnectionError:
		return &connectionError{}
	case codeConsumerControl:
		return &consumerControl{}
	case codeConnectionControl:
		return &connectionControl{}
	case codeProducerAck:
		return &producerAck{}
	case codeMessagePull:
		return &messagePull{}
	case codeMessageDispatch:
		return &messageDispatch{}
	case codeMessageAck:
		return &messageAck{}
	case codeResponse, codeExceptionResponse, codeDataArrayResponse, codeIntegerResponse:
		return &response{kind: code}
	}
	if isMessage(code) {
		return &message{kind: code}
	}
	return nil
}

// header starts every command but wireFormatInfo.
type header struct {
	id            int32
	wantsResponse bool
}

func (h *header) head() header { return *h }

func (h *header) fields(c *coder) {
	c.i32(&h.id)
	c.bool(&h.wantsResponse)
}

type wireFormatInfo struct {
	version int32
	options []byte // a property map
}

const magic = 0x4163746976654D51 // "ActiveMQ"

var errNotOpenWire = errors.New("the client does not speak OpenWire; is it set up for another port, or for TLS?")

func (*wireFormatInfo) code() byte { return codeWireFormatInfo }
func (w *wireFormatInfo) fields(c *coder) {
	if c.number(8, magic) != magic {
		c.fail(errNotOpenWire)
	}
	c.i32(&w.version)
	c.bytes(&w.options)
}

type connectionInfo struct {
	header
	connection                       ref
	clientID, password, user, remote string
	faultTolerant, reconnected       bool
}

func (*connectionInfo) code() byte { return codeConnectionInfo }
func (i *connectionInfo) fields(c *coder) {
	i.header.fields(c)
	c.cached(&i.connection)
	c.str(&i.clientID)
	c.str(&i.password)
	c.str(&i.user)
	c.skipRefs()   // broker path
	c.skipFlags(2) // master connector, manageable
	if c.version >= 2 {
		c.skipFlags(1) // client master
	}
	if c.version >= 6 {
		c.bool(&i.faultTolerant)
		c.bool(&i.reconnected)
	}
	if c.version >= 8 {
		c.str(&i.remote)
	}
}

type sessionInfo struct {
	header
	session ref
}

func (*sessionInfo) code() byte { return codeSessionInfo }
func (i *sessionInfo) fields(c *coder) {
	i.header.fields(c)
	c.cached(&i.session)
}

type consumerInfo struct {
	header
	consumer, destination                    ref
	prefetch, pendingLimit                   int32
	selector, clientID, durable              string
	browser, noLocal, exclusive, retroactive bool
	async                                    bool // it is dispatched to by a thread of its own
	priority                                 byte
	path                                     []ref // the brokers behind a bridge's consumer
}

func (*consumerInfo) code() byte { return codeConsumerInfo }
func (i *consumerInfo) fields(c *coder) {
	i.header.fields(c)
	c.cached(&i.consumer)
	c.bool(&i.browser)
	c.cached(&i.destination)
	c.i32(&i.prefetch)
	c.i32(&i.pendingLimit)
	c.bool(&i.async)
	c.str(&i.selector)
	if c.version >= 10 {
		c.str(&i.clientID)
	}
	c.str(&i.durable)
	c.bool(&i.noLocal)
	c.bool(&i.exclusive)
	c.bool(&i.retroactive)
	c.i8(&i.priority)
	c.refs(&i.path)
	c.object(new(object)) // a bridge's filter
	c.flag(i.path != nil) // network subscription
	c.skipFlags(2)        // optimized acknowledge, no range acks
	if c.version >= 4 {
		c.skipRefs() // network consumer path
	}
}

type producerInfo struct {
	header
	producer, destination ref
	window                int32
}

func (*producerInfo) code() byte { return codeProducerInfo }
func (i *producerInfo) fields(c *coder) {
	i.header.fields(c)
	c.cached(&i.producer)
	c.cached(&i.destination)
	c.skipRefs() // broker path
	if c.version >= 2 {
		c.skipFlags(1) // dispatch asynchronously
	}
	if c.version >= 3 {
		c.i32(&i.window)
	}
}

type transactionInfo struct {
	header
	connection, transaction ref
	operation               byte
}

func (*transactionInfo) code() byte { return codeTransactionInfo }
func (i *transactionInfo) fields(c *coder) {
	i.header.fields(c)
	c.cached(&i.connection)
	c.cached(&i.transaction)
	c.i8(&i.operation)
}

type destinationInfo struct {
	header
	connection, destination ref
	path                    []ref
	operation               byte
}

const (
	destinationAdd = iota
	destinationRemove
)

func (*destinationInfo) code() byte { return codeDestinationInfo }
func (i *destinationInfo) fields(c *coder) {
	i.header.fields(c)
	c.cached(&i.connection)
	c.cached(&i.destination)
	c.i8(&i.operation)
	c.skipLong() // timeout
	c.refs(&i.path)
}

type removeSubscriptionInfo struct {
	header
	connection     ref
	name, clientID string
}

func (*removeSubscriptionInfo) code() byte { return codeRemoveSubscriptionInfo }
func (i *removeSubscriptionInfo) fields(c *coder) {
	i.header.fields(c)
	c.cached(&i.connection)
	c.str(&i.name)
	c.str(&i.clientID)
}

type keepAliveInfo struct{ header }

func (*keepAliveInfo) code() byte { return codeKeepAliveInfo }

type shutdownInfo struct{ header }

func (*shutdownInfo) code() byte { return codeShutdownInfo }

type removeInfo struct {
	header
	target ref
	// lastDelivered is the tag of the last message that the application saw, or -1 for none.
	lastDelivered int64
}

const deliveredUnknown = -2

func (*removeInfo) code() byte { return codeRemoveInfo }
func (i *removeInfo) fields(c *coder) {
	i.header.fields(c)
	c.cached(&i.target)
	if c.version >= 5 {
		c.long(&i.lastDelivered)
	}
}

type connectionError struct {
	header
	exception  exception
	connection ref
}

func (*connectionError) code() byte { return codeConnectionError }
func (e *connectionError) fields(c *coder) {
	e.header.fields(c)
	c.exception(&e.exception)
	c.ref(&e.connection)
}

type consumerControl struct {
	header
	consumer, destination ref
	prefetch              int32
	close                 bool
}

func (*consumerControl) code() byte { return codeConsumerControl }
func (k *consumerControl) fields(c *coder) {
	k.header.fields(c)
	if c.version >= 6 {
		c.ref(&k.destination)
	}
	c.bool(&k.close)
	c.ref(&k.consumer)
	c.i32(&k.prefetch)
	if c.version >= 2 {
		c.skipFlags(3) // flush, start, stop
	}
}

// connectionControl says that a failover client has reconnected, which its connectionInfo says too.
type connectionControl struct{ header }

func (*connectionControl) code() byte { return codeConnectionControl }
func (k *connectionControl) fields(c *coder) {
	k.header.fields(c)
	c.skipFlags(5) // close, exit, fault-tolerant, resume, suspend
	if c.version >= 6 {
		c.skipStr()    // connected brokers
		c.skipStr()    // reconnect to
		c.skipFlags(1) // rebalance
	}
	if c.version >= 8 {
		c.bytes(new([]byte)) // token
	}
}

// response is any of the four answers to a command.
type response struct {
	header
	kind      byte
	to        int32
	exception exception
	list      []ref
	number    int32
}

func (r *response) code() byte { return r.kind }
func (r *response) fields(c *coder) {
	r.header.fields(c)
	c.i32(&r.to)
	switch r.kind {
	case codeExceptionResponse:
		c.exception(&r.exception)
	case codeDataArrayResponse:
		c.refs(&r.list)
	case codeIntegerResponse:
		c.i32(&r.number)
	}
}
