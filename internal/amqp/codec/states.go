package codec

// The outcomes that have no fields.
var (
	Accepted = Value{codeDescribed, codeUlong8, byte(IsAccepted), codeEmptyList}
	Released = Value{codeDescribed, codeUlong8, byte(IsReleased), codeEmptyList}
)

// Rejected is the outcome of a message that is invalid.
type Rejected struct{ Error Value }

// Descriptor implements Composite.
func (*Rejected) Descriptor() Descriptor { return IsRejected }

func (v *Rejected) fields(c *coder) { c.described(&v.Error) }

// Modified is the outcome of a message that is given back with a change.
type Modified struct {
	Failed, UndeliverableHere bool
	Annotations               Value
}

// Descriptor implements Composite.
func (*Modified) Descriptor() Descriptor { return IsModified }

func (v *Modified) fields(c *coder) {
	c.bool(&v.Failed)
	c.bool(&v.UndeliverableHere)
	c.entries(&v.Annotations)
}

// Declare asks a coordinator for a transaction.
type Declare struct{ GlobalID Value }

// Descriptor implements Composite.
func (*Declare) Descriptor() Descriptor { return IsDeclare }

func (v *Declare) fields(c *coder) { c.value(Null, Described, &v.GlobalID) }

// Declared is the outcome of a Declare.
type Declared struct{ Transaction []byte }

// Descriptor implements Composite.
func (*Declared) Descriptor() Descriptor { return IsDeclared }

func (v *Declared) fields(c *coder) { c.mandatory().bytes(Binary, &v.Transaction) }

// Discharge commits a transaction, or fails it.
type Discharge struct {
	Transaction []byte
	Fail        bool
}

// Descriptor implements Composite.
func (*Discharge) Descriptor() Descriptor { return IsDischarge }

func (v *Discharge) fields(c *coder) {
	c.mandatory().bytes(Binary, &v.Transaction)
	c.bool(&v.Fail)
}

// Transactional is the state of a delivery that belongs to a transaction.
type Transactional struct {
	Transaction []byte
	Outcome     Value
}

// Descriptor implements Composite.
func (*Transactional) Descriptor() Descriptor { return IsTransactional }

func (v *Transactional) fields(c *coder) {
	c.mandatory().bytes(Binary, &v.Transaction)
	c.described(&v.Outcome)
}
