package sim

import "runtime"

// A watcher sees the calls of [Driver.Synchronize].
type watcher struct{ *Driver }

func (watcher) Start() error { return nil }

func (w watcher) Watch(f func()) (calls []string) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := threadID()
	if outer, nested := w.watches.Swap(thread, &calls); nested {
		defer w.watches.Store(thread, outer)
	} else {
		defer w.watches.Delete(thread)
	}
	f()
	return calls
}

func (w watcher) saw(call string) {
	if calls, ok := w.watches.Load(threadID()); ok {
		*calls.(*[]string) = append(*calls.(*[]string), call)
	}
}
