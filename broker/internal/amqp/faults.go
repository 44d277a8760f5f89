package amqp

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/internal/amqp/codec"
)

// The error conditions.
const (
	decodeError        = "amqp:decode-error"
	illegalState       = "amqp:illegal-state"
	internalError      = "amqp:internal-error"
	invalidField       = "amqp:invalid-field"
	notFound           = "amqp:not-found"
	notImplemented     = "amqp:not-implemented"
	resourceDeleted    = "amqp:resource-deleted"
	resourceLimit      = "amqp:resource-limit-exceeded"
	resourceLocked     = "amqp:resource-locked"
	unauthorized       = "amqp:unauthorized-access"
	forced             = "amqp:connection:forced"
	framingError       = "amqp:connection:framing-error"
	handleInUse        = "amqp:session:handle-in-use"
	unattachedHandle   = "amqp:session:unattached-handle"
	messageTooLarge    = "amqp:link:message-size-exceeded"
	stolen             = "amqp:link:stolen"
	transferLimit      = "amqp:link:transfer-limit-exceeded"
	rolledBack         = "amqp:transaction:rollback"
	unknownTransaction = "amqp:transaction:unknown-id"
)

var conditions = map[link.Code]string{
	link.Invalid: invalidField, link.Unauthenticated: unauthorized, link.Forbidden: unauthorized, link.ClientIDInUse: invalidField,
	link.BadDestination: notFound, link.BadSelector: invalidField, link.NoSpace: resourceLimit, link.OverLimit: resourceLimit,
	link.RolledBack: rolledBack, link.Unavailable: forced,
}

// maxDescription keeps a frame with an error within the least frame size.
const maxDescription = 360

func faultf(condition, format string, args ...any) *codec.Error {
	text := fmt.Sprintf(format, args...)
	return &codec.Error{Condition: condition, Description: strings.ToValidUTF8(text[:min(len(text), maxDescription)], "?")}
}

// faultFor returns an error as a client is told it, and nil for none.
func faultFor(err error) *codec.Error {
	if fault, ok := errors.AsType[*codec.Error](err); ok || err == nil {
		return fault
	}
	if refusal, ok := errors.AsType[*link.Error](err); ok && conditions[refusal.Code] != "" {
		return faultf(conditions[refusal.Code], "%v", err)
	}
	return faultf(internalError, "%v", err)
}

// inUse is for what the shard says of a subscription: the only request that makes no sense there is for one that has a consumer.
func inUse(err error) error {
	if link.CodeOf(err) == link.Invalid {
		return faultf(resourceLocked, "%v", err)
	}
	return err
}

func encodeFault(fault *codec.Error) codec.Value {
	if fault == nil {
		return nil
	}
	return codec.Encode(fault)
}

// decode is Value.Decode with an error that ends the connection.
func decode(v codec.Value, into codec.Composite) error {
	if err := v.Decode(into); err != nil {
		return faultf(decodeError, "%v", err)
	}
	return nil
}
