package codec

// The outcomes of SASL.
const (
	SASLPassed = 0
	SASLFailed = 1
)

// SASLMechanisms is the server's offer.
type SASLMechanisms struct{ Names []string }

// Descriptor implements Composite.
func (*SASLMechanisms) Descriptor() Descriptor { return IsSASLMechanisms }

func (v *SASLMechanisms) fields(c *coder) { c.symbols(&v.Names) }

// SASLInit is the client's choice.
type SASLInit struct {
	Mechanism string
	Response  []byte
}

// Descriptor implements Composite.
func (*SASLInit) Descriptor() Descriptor { return IsSASLInit }

func (v *SASLInit) fields(c *coder) {
	c.mandatory().text(Symbol, &v.Mechanism)
	c.bytes(Binary, &v.Response)
}

// SASLChallenge asks for a response.
type SASLChallenge struct{ Challenge []byte }

// Descriptor implements Composite.
func (*SASLChallenge) Descriptor() Descriptor { return IsSASLChallenge }

func (v *SASLChallenge) fields(c *coder) { c.bytes(Binary, &v.Challenge) }

// SASLResponse answers a challenge.
type SASLResponse struct{ Response []byte }

// Descriptor implements Composite.
func (*SASLResponse) Descriptor() Descriptor { return IsSASLResponse }

func (v *SASLResponse) fields(c *coder) { c.bytes(Binary, &v.Response) }

// SASLOutcome ends the exchange.
type SASLOutcome struct{ Code uint8 }

// Descriptor implements Composite.
func (*SASLOutcome) Descriptor() Descriptor { return IsSASLOutcome }

func (v *SASLOutcome) fields(c *coder) { unsigned(c.mandatory(), Ubyte, &v.Code) }
