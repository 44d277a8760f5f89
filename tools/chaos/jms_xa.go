//go:build unix

package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
)

const xaUnknownBranch = -4 // XAER_NOTA

// coordinate runs one XA branch as a transaction manager would. Its decision is the outcome, so no work stays in doubt.
func (v jmsVisit) coordinate() error {
	branch := v.branchPrefix() + rand.Text()
	if err := v.do("xa start", branch); err != nil {
		return err
	}
	held, err := v.receive()
	if err != nil {
		return err
	}
	w := v.begin(held)
	if w == nil {
		return errors.Join(v.do("xa end", branch), v.decide("xa rollback", branch), v.rollBackStrays())
	}
	outcome := w.Outcome
	v.settle(w, audit.Aborted) // unless it is decided otherwise
	if err := v.send(w); err != nil {
		return err
	}
	switch {
	case v.do("xa end", branch) != nil || v.do("xa prepare", branch) != nil:
		v.settle(w, audit.Refused)
	case outcome != audit.Aborted:
		v.settle(w, audit.Confirmed)
		return v.decide("xa commit", branch)
	}
	return v.decide("xa rollback", branch)
}

func (v jmsVisit) branchPrefix() string { return fmt.Sprint(v.load.name, "-", v.number, "-") }

// decide repeats a decision until the broker has taken it, now or before a lost answer.
func (v jmsVisit) decide(decision, branch string) error {
	for {
		err := v.do(decision, branch)
		thrown, ok := errors.AsType[*exception](err)
		if !ok {
			return err
		}
		if thrown.xaCode == xaUnknownBranch {
			return nil
		}
		v.load.record(func() { v.lastErr = err })
	}
}

// rollBackStrays ends the branches whose prepare arrived after their rollback, from an instance that was frozen.
func (v jmsVisit) rollBackStrays() error {
	prepared, err := v.call("xa recover")
	for _, branch := range prepared {
		if strings.HasPrefix(branch, v.branchPrefix()) {
			err = errors.Join(err, v.decide("xa rollback", branch))
		}
	}
	return err
}
