package codec

// Terminus is what a source and a target have in common.
type Terminus struct {
	Address        string
	Durable        uint32 // 0 for a terminus that ends with its link
	ExpiryPolicy   string
	Dynamic        bool
	NodeProperties Value
	Capabilities   []string // the last field, after those that only a source has
}

func (v *Terminus) fields(c *coder) {
	c.text(String, &v.Address)
	c.uint(&v.Durable)
	c.text(Symbol, &v.ExpiryPolicy)
	c.skip() // timeout
	c.bool(&v.Dynamic)
	c.entries(&v.NodeProperties)
}

// Source is where a link's messages come from.
type Source struct {
	Terminus
	DistributionMode        string
	Filters, DefaultOutcome Value
	Outcomes                []string
}

// Descriptor implements Composite.
func (*Source) Descriptor() Descriptor { return IsSource }

func (v *Source) fields(c *coder) {
	v.Terminus.fields(c)
	c.text(Symbol, &v.DistributionMode)
	c.entries(&v.Filters)
	c.described(&v.DefaultOutcome)
	c.symbols(&v.Outcomes)
	c.symbols(&v.Capabilities)
}

// Target is where a link's messages go.
type Target struct{ Terminus }

// Descriptor implements Composite.
func (*Target) Descriptor() Descriptor { return IsTarget }

func (v *Target) fields(c *coder) {
	v.Terminus.fields(c)
	c.symbols(&v.Capabilities)
}

// Coordinator is the target of a link that declares and discharges transactions.
type Coordinator struct{ Capabilities []string }

// Descriptor implements Composite.
func (*Coordinator) Descriptor() Descriptor { return IsCoordinator }

func (v *Coordinator) fields(c *coder) { c.symbols(&v.Capabilities) }
