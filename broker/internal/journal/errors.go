package journal

import (
	"errors"
	"fmt"

	"github.com/weirmq/weirmq/segment"
)

// ErrFenced says that another instance owns the shard. What was not confirmed
// may or may not have taken effect.
var ErrFenced = errors.New("another instance has taken over the shard")

var (
	errStopped = errors.New("the journal has stopped")
	errMissing = errors.New("it is missing")
	errShort   = errors.New("it was cut short")
)

// DamageError says that an object which the shard needs is missing or corrupt.
type DamageError struct {
	Key string
	Err error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("object %q in the store is damaged: %v; put it back from a backup, "+
		"or stop all instances and run `weirmq repair` to see what is lost and go on without it", e.Key, e.Err)
}

func (e *DamageError) Unwrap() error { return e.Err }

// unreadable explains why an object's bytes could not be decoded.
func unreadable(key string, err error) error {
	if errors.Is(err, segment.ErrNewerFormat) {
		return fmt.Errorf("object %q: %w; upgrade WeirMQ", key, err)
	}
	return &DamageError{key, err}
}

func isDamage(err error) bool {
	_, is := errors.AsType[*DamageError](err)
	return is
}
