//go:build cgo && (cuda || rocm)

package gpu

// #include "library.h"
import "C"

import "sync"

// rejected holds one reference to each library that was opened and rejected, with its Library's name. It is global
// because the dynamic loader's list of libraries belongs to the process.
var rejected = struct {
	sync.Mutex
	names map[C.gpu_handle]string
}{names: map[C.gpu_handle]string{}}

// unloadRejected notes whether t was accepted. Once a copy of a [Library.Unloadable] library is, it unloads the
// rejected ones: other libraries open it by its bare name, and would get the first copy that was loaded. Until then
// nothing is gained by unloading.
func (l Library) unloadRejected(t *table, accepted bool) {
	if !l.Unloadable {
		return
	}
	rejected.Lock()
	defer rejected.Unlock()
	if !accepted {
		if _, held := rejected.names[t.handle]; held {
			C.gpu_close(t.handle) // this drops only a second reference
		}
		rejected.names[t.handle] = l.Name
		return
	}
	for handle, name := range rejected.names {
		if name == l.Name {
			C.gpu_close(handle)
			delete(rejected.names, handle)
		}
	}
}
