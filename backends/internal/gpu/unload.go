//go:build cgo && (cuda || rocm)

package gpu

// #include "library.h"
import "C"

import "sync"

// rejected holds one reference to each open library that was of no use, with its Library's name. The loader's list
// belongs to the process, and so does this.
var rejected = struct {
	sync.Mutex
	names map[C.gpu_handle]string
}{names: map[C.gpu_handle]string{}}

// settle unloads the rejected copies of an [Library.Unloadable] library once another is accepted. Other libraries
// open it by its bare name, and would get the first copy that was loaded. Until then nothing is gained by unloading.
func (l Library) settle(t *table, accepted bool) {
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
