package kcache

import (
	"runtime"
	"weak"

	"github.com/reprise/reprise/platform/kernel"
)

// A kernel that takes lists or optional tensors has many flat forms, which share one slice of Code. They also share
// the unit that the first of them loaded, so that a launch with a list of a new length reads no headers, and runs the
// same code as the launches before it.
type unitKey struct {
	code weak.Pointer[kernel.Code]
	name string
}

// unitFor returns the unit for one of the kernel's codes.
func (c *Cache) unitFor(k *kernel.Kernel, code *kernel.Code) (unit, error) {
	if k.ArgOffsets() != nil {
		kept, known := c.units.Load(unitKey{weak.Make(code), k.Name})
		if known {
			return kept.(unit), nil
		}
	}
	return c.unitOf(*code, expressionsIn(k)...)
}

// keepUnit keeps a unit that has loaded for the kernel's other flat forms, for as long as there are any.
func (c *Cache) keepUnit(k *kernel.Kernel, code *kernel.Code, u unit) {
	if k.ArgOffsets() == nil {
		return
	}
	key, units := unitKey{weak.Make(code), k.Name}, c.units // the cleanup must not refer to c, which may refer to k
	_, known := units.LoadOrStore(key, u)
	if !known {
		runtime.AddCleanup(code, func(key unitKey) { units.Delete(key) }, key)
	}
}
