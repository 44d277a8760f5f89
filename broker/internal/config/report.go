package config

import (
	"fmt"
	"slices"
)

// Verdict is what became of something in a file.
type Verdict string

// The verdicts.
const (
	Honoured Verdict = "honoured"
	Ignored  Verdict = "ignored" // it has no effect, and that is safe or was asked for
	Differs  Verdict = "differs" // it has no effect, and clients or operators will notice
	Refused  Verdict = "refused" // the broker must not run with this file
	Warning  Verdict = "warning" // it probably does not do what its author meant
	Note     Verdict = "note"
)

// Finding is the verdict on one element or attribute. It never contains a secret.
type Finding struct {
	Line    int
	Verdict Verdict
	// Name is that of the element, attribute or bean class. A refusal is waived by it.
	Name   string
	Reason string
}

// String returns the finding as one line.
func (f Finding) String() string {
	text := fmt.Sprintf("line %d: %s %s", f.Line, f.Verdict, f.Name)
	if f.Reason != "" {
		text += ": " + f.Reason
	}
	return text
}

// Report is the findings on a file, in the order of its lines.
type Report struct {
	Findings []Finding
	// Files are those of users and placeholders that the file leads to, whether or not they exist.
	Files []string
}

// Refused reports whether anything was refused.
func (r Report) Refused() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Verdict == Refused })
}
