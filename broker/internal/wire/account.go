package wire

import (
	"context"
)

// Account charges the budget for memory that a protocol holds itself, such as the
// parts of messages that arrive in several frames. The reading goroutine uses it.
type Account struct {
	conn  *Conn
	share *share // nil while nothing is charged
}

// NewAccount returns an account that must be closed.
func (c *Conn) NewAccount() *Account { return &Account{conn: c} }

// Set says how many bytes are held, and waits while the budget cannot bear that.
// The most that was held stays charged until nothing is.
func (a *Account) Set(ctx context.Context, bytes int) error {
	if bytes == 0 {
		a.Close()
		return nil
	}
	if a.share == nil {
		a.share = a.conn.Budget.large.open(a.conn.socket)
	}
	for a.share.lent*BufferSize < bytes {
		if err := a.share.borrow(ctx); err != nil {
			return err
		}
	}
	return a.Explain(nil)
}

// Explain returns ErrStalled in place of the outcome of a read, if that was cut off for holding memory too long.
func (a *Account) Explain(err error) error {
	if a.share == nil {
		return err
	}
	return a.share.explain(err)
}

// Close gives back all that is charged. The account can be used again.
func (a *Account) Close() {
	if a.share != nil {
		a.share.close()
		a.share = nil
	}
}
