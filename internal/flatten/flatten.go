// Package flatten keeps the flat forms of kernels that take structs, lists or optional tensors, and has the kernel that
// writes a table of addresses. See [kernel.Kernel.Flatten].
package flatten

import (
	"encoding/binary"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/reprise/reprise/platform/kernel"
)

// maxForms bounds the flat forms that are kept of one kernel.
const maxForms = 256

// forms holds one kernel's flat forms, by their counts.
type forms struct {
	mu     sync.Mutex
	byKeys map[string]*kernel.Kernel
	// code is the kernel's, in a slice that these forms share with no others. A device knows them by it.
	code []kernel.Code
}

// formsByKernel maps a weak.Pointer to a kernel to its *forms.
var formsByKernel sync.Map

// Kernel returns the flat form of a valid kernel. It is most often the same one for the same counts, which a device has
// then already loaded.
func Kernel(k *kernel.Kernel, counts []int) *kernel.Kernel {
	if k.IsFlat() {
		return k
	}
	var key []byte
	for _, count := range counts {
		key = binary.AppendUvarint(key, uint64(count))
	}
	f := formsOf(k)
	f.mu.Lock()
	defer f.mu.Unlock()
	flat := f.byKeys[string(key)]
	if flat == nil {
		if len(f.byKeys) == maxForms {
			clear(f.byKeys)
		}
		flat = k.Flatten(counts)
		flat.Code = f.code
		f.byKeys[string(key)] = flat
	}
	return flat
}

func formsOf(k *kernel.Kernel) *forms {
	key := weak.Make(k)
	f, known := formsByKernel.Load(key)
	if !known {
		fresh := &forms{byKeys: map[string]*kernel.Kernel{}, code: slices.Clone(k.Code)}
		f, known = formsByKernel.LoadOrStore(key, fresh)
	}
	if !known {
		runtime.AddCleanup(k, func(key weak.Pointer[kernel.Kernel]) { formsByKernel.Delete(key) }, key)
	}
	return f.(*forms)
}

// Needed returns flat kernels whose code is all that launches of a valid kernel need.
func Needed(k *kernel.Kernel) []*kernel.Kernel {
	needed := []*kernel.Kernel{Kernel(k, nil)}
	if slices.ContainsFunc(k.Params, hasTable) {
		needed = append(needed, Kernel(WriteAddresses, nil))
	}
	return needed
}

func hasTable(p kernel.Param) bool {
	return p.Passing == kernel.Table || slices.ContainsFunc(p.Fields(), hasTable)
}
