package config

import (
	"errors"

	"github.com/weirmq/weirmq/dispatch"
)

// Options are what Load needs besides the file.
type Options struct {
	// Waive names elements, attributes and bean classes to ignore instead of refusing.
	Waive []string
	// LookupEnv finds the values of placeholders; nil for the process's environment.
	LookupEnv func(string) (string, bool)
	// DispatchPolicies are an embedding program's own, by element or bean class name.
	DispatchPolicies map[string]dispatch.Policy
}

// Load reads an activemq.xml.
func Load(string, Options) (*Config, Report, error) {
	return nil, Report{}, errors.New("this build cannot read activemq.xml")
}
