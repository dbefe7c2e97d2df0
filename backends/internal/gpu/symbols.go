//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	"fmt"
	"maps"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A symbol is one of a module's __constant__ or __device__ variables.
type symbol struct {
	addr driver.Addr
	size int
}

// withSymbols returns the known symbols and the kernel's, by name. It does not change known, which launches read.
func (m *module) withSymbols(known map[string]symbol, k *kernel.Kernel) (map[string]symbol, error) {
	all := map[string]symbol{}
	maps.Copy(all, known)
	for _, p := range k.Params {
		if p.Passing != kernel.Symbol {
			continue
		}
		if !m.has(C.GPU_module_symbol) {
			return nil, fmt.Errorf("%w: this %s cannot look symbols up", driver.ErrUnsupported, m.vendor.Name)
		}
		var addr C.gpu_addr
		var size C.size_t
		if err := m.check(C.gpu_module_symbol(m.c, m.handle, cString(p.Name), &addr, &size)); err != nil {
			return nil, fmt.Errorf("%w: is %s a __constant__ or __device__ variable of the code? One in a namespace "+
				"goes by its mangled name: %w", kernel.ErrInvalid, p.Name, err)
		}
		all[p.Name] = symbol{driver.Addr(addr), int(size)}
	}
	return all, nil
}

// symbolTransfers returns the copies that come before a launch, and those that come after it.
func (d *device) symbolTransfers(c *driver.Launch) (before, after []driver.Transfer, _ error) {
	for i := range c.Kernel.Params {
		p := &c.Kernel.Params[i]
		size := c.Args[i].Layout.Span()
		if p.Passing != kernel.Symbol || size == 0 {
			continue
		}
		limits, _ := d.limitsOf(c.Function)
		variable := limits.symbols[p.Name]
		if size > variable.size {
			return nil, nil, fmt.Errorf("%w: %v has %d bytes, and the symbol %s has %d",
				kernel.ErrInvalid, c.Args[i].Layout, size, p.Name, variable.size)
		}
		tensor := driver.Addr(c.Args[i].Bits)
		before = append(before, driver.Transfer{Dst: variable.addr, Src: tensor, Size: size})
		if p.Access.Writes() {
			after = append(after, driver.Transfer{Dst: tensor, Src: variable.addr, Size: size})
		}
	}
	return before, after, nil
}
