//go:build !unix

package rig

import "errors"

// Freeze needs signals.
func (*Process) Freeze() error { return errors.ErrUnsupported }
