package codec

// The ways in which a link's sender settles.
const (
	SendUnsettled = 0
	SendSettled   = 1
	SendMixed     = 2
)

// ReceiveSecond is the mode of a receiver that settles only after the sender has.
const ReceiveSecond = 1

// Open starts a connection.
type Open struct {
	ContainerID              string
	MaxFrameSize, ChannelMax Optional
	IdleTimeout              Optional // in milliseconds
	Offered, Desired         []string
	Properties               Value
}

// Descriptor implements Composite.
func (*Open) Descriptor() Descriptor { return IsOpen }

func (v *Open) fields(c *coder) {
	c.name(&v.ContainerID)
	c.skip() // hostname
	c.optional(Uint, &v.MaxFrameSize)
	c.optional(Ushort, &v.ChannelMax)
	c.optional(Uint, &v.IdleTimeout)
	c.skip() // outgoing locales
	c.skip() // incoming locales
	c.symbols(&v.Offered)
	c.symbols(&v.Desired)
	c.entries(&v.Properties)
}

// Begin starts a session.
type Begin struct {
	RemoteChannel, HandleMax                       Optional
	NextOutgoingID, IncomingWindow, OutgoingWindow uint32
}

// Descriptor implements Composite.
func (*Begin) Descriptor() Descriptor { return IsBegin }

func (v *Begin) fields(c *coder) {
	c.optional(Ushort, &v.RemoteChannel)
	c.mandatory().uint(&v.NextOutgoingID)
	c.mandatory().uint(&v.IncomingWindow)
	c.mandatory().uint(&v.OutgoingWindow)
	c.optional(Uint, &v.HandleMax)
}

// Attach starts a link.
type Attach struct {
	Name                  string
	Handle                uint32
	Receiver              bool // the role of whoever says this
	SendMode, ReceiveMode Optional
	Source, Target        Value
	InitialDeliveryCount  Optional
	MaxMessageSize        uint64
	Offered, Desired      []string
}

// Descriptor implements Composite.
func (*Attach) Descriptor() Descriptor { return IsAttach }

func (v *Attach) fields(c *coder) {
	c.mandatory().name(&v.Name)
	c.mandatory().uint(&v.Handle)
	c.mandatory().flag(&v.Receiver)
	c.optional(Ubyte, &v.SendMode)
	c.optional(Ubyte, &v.ReceiveMode)
	c.described(&v.Source)
	c.described(&v.Target)
	c.skip() // unsettled
	c.skip() // incomplete unsettled
	c.optional(Uint, &v.InitialDeliveryCount)
	unsigned(c, Ulong, &v.MaxMessageSize)
	c.symbols(&v.Offered)
	c.symbols(&v.Desired)
}

// Flow gives a session's windows, and with a handle a link's credit.
type Flow struct {
	NextIncomingID                                 Optional
	IncomingWindow, NextOutgoingID, OutgoingWindow uint32
	Handle, DeliveryCount, LinkCredit              Optional
	Drain, Echo                                    bool
	Properties                                     Value
}

// Descriptor implements Composite.
func (*Flow) Descriptor() Descriptor { return IsFlow }

func (v *Flow) fields(c *coder) {
	c.optional(Uint, &v.NextIncomingID)
	c.mandatory().uint(&v.IncomingWindow)
	c.mandatory().uint(&v.NextOutgoingID)
	c.mandatory().uint(&v.OutgoingWindow)
	c.optional(Uint, &v.Handle)
	c.optional(Uint, &v.DeliveryCount)
	c.optional(Uint, &v.LinkCredit)
	c.skip() // available
	c.bool(&v.Drain)
	c.bool(&v.Echo)
	c.entries(&v.Properties)
}

// Transfer carries a message, or a part of one.
type Transfer struct {
	Handle                 uint32
	DeliveryID, Format     Optional
	Tag                    []byte
	Settled, More, Aborted bool
	State                  Value
}

// Descriptor implements Composite.
func (*Transfer) Descriptor() Descriptor { return IsTransfer }

func (v *Transfer) fields(c *coder) {
	c.mandatory().uint(&v.Handle)
	c.optional(Uint, &v.DeliveryID)
	c.bytes(Binary, &v.Tag)
	c.optional(Uint, &v.Format)
	c.bool(&v.Settled)
	c.bool(&v.More)
	c.skip() // receiver settle mode
	c.described(&v.State)
	c.skip() // resume
	c.bool(&v.Aborted)
}

// Disposition gives the state of a range of deliveries.
type Disposition struct {
	Receiver bool // the role of whoever says this
	First    uint32
	Last     Optional
	Settled  bool
	State    Value
}

// Descriptor implements Composite.
func (*Disposition) Descriptor() Descriptor { return IsDisposition }

func (v *Disposition) fields(c *coder) {
	c.mandatory().flag(&v.Receiver)
	c.mandatory().uint(&v.First)
	c.optional(Uint, &v.Last)
	c.bool(&v.Settled)
	c.described(&v.State)
}

// Detach ends a link, and if it is closed its terminus too.
type Detach struct {
	Handle uint32
	Closed bool
	Error  Value
}

// Descriptor implements Composite.
func (*Detach) Descriptor() Descriptor { return IsDetach }

func (v *Detach) fields(c *coder) {
	c.mandatory().uint(&v.Handle)
	c.bool(&v.Closed)
	c.described(&v.Error)
}

// End ends a session.
type End struct{ Error Value }

// Descriptor implements Composite.
func (*End) Descriptor() Descriptor { return IsEnd }

func (v *End) fields(c *coder) { c.described(&v.Error) }

// Close ends a connection.
type Close struct{ Error Value }

// Descriptor implements Composite.
func (*Close) Descriptor() Descriptor { return IsClose }

func (v *Close) fields(c *coder) { c.described(&v.Error) }

// Error says why something was refused or ended.
type Error struct {
	Condition, Description string
	Info                   Value
}

// Descriptor implements Composite.
func (*Error) Descriptor() Descriptor { return IsError }

func (v *Error) fields(c *coder) {
	c.text(Symbol, &v.Condition)
	c.text(String, &v.Description)
	c.entries(&v.Info)
}

func (v *Error) Error() string { return v.Condition + ": " + v.Description }
