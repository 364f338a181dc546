//go:build !linux

package servers

import "errors"

// AllowDisks works only on Linux.
func AllowDisks() error { return errors.New("only Linux has mount namespaces") }

// Disk exists only on Linux.
type Disk struct{ Dir string }

// NewDisk fails.
func NewDisk(t T) *Disk {
	must(t, AllowDisks())
	return nil
}

// Fill cannot be reached.
func (*Disk) Fill() {}

// Free cannot be reached.
func (*Disk) Free() {}
