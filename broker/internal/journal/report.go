package journal

// Damage is one object that cannot be read.
type Damage struct {
	Key     string `json:"key"`
	Problem string `json:"problem"`
	Exact   bool   `json:"exact"`
}
