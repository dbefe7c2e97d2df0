//go:build cgo && (cuda || rocm)

package gpu

/*
#include <stdlib.h>
#include "watch.h"
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
)

// retryAfter is how long a failure to start is cached, since a search of the disk is too slow for every step.
const retryAfter = 5 * time.Second

// A watcher sees the calls that other libraries make to one runtime.
type watcher struct {
	runtime  *library
	userDirs []string
	started  atomic.Bool

	mu       sync.Mutex
	err      error
	failedAt time.Time
}

func (w *watcher) Start() error {
	if w.started.Load() {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.started.Load() && (w.err == nil || time.Since(w.failedAt) >= retryAfter) {
		w.err = w.attach()
		w.failedAt = time.Now()
		w.started.Store(w.err == nil)
	}
	return w.err
}

func (w *watcher) attach() error {
	cupti := w.runtime.vendor.Watcher(w.runtime.version)
	var taken *driver.Error
	tried := cupti.find(w.userDirs, func(t *table) error {
		err := subscribe(t, w.runtime)
		if refusal, ok := errors.AsType[*driver.Error](err); ok && refusal.Code == C.GPU_CUPTI_TAKEN {
			taken = refusal
			return nil // another copy of the library would only fight the subscriber for the driver
		}
		return err
	})
	err := tried.err()

	if taken != nil {
		return fmt.Errorf("%w: a profiler or another library has taken %s, which serves one subscriber; "+
			"run without it (%w)", driver.ErrUnsupported, cupti.Name, taken)
	}
	if _, refused := errors.AsType[*driver.Error](err); refused {
		return fmt.Errorf("%w: %s refused to start; a profiler or debugger may be attached, "+
			"or it may not suit this driver (%w)", driver.ErrUnsupported, cupti.Name, err)
	}
	if err != nil {
		return cupti.notFound(err)
	}
	return nil
}

// subscribed holds each CUPTI that calls us, by the address of its entry point. A subscription
// belongs to the process, so every Driver shares it.
var subscribed = struct {
	sync.Mutex
	to map[C.uintptr_t]bool
}{to: map[C.uintptr_t]bool{}}

func subscribe(cupti *table, lib *library) error {
	if err := cupti.checkSymbols(); err != nil {
		return err
	}
	subscribed.Lock()
	defer subscribed.Unlock()
	key := cupti.api.functions[C.GPU_cupti_subscribe]
	if subscribed.to[key] {
		return nil
	}
	status := C.gpu_subscribe(&cupti.api, &lib.api)
	if status.code != 0 {
		text := cmp.Or(C.GoString(C.gpu_cupti_explain(&cupti.api, status.code)), "failed")
		return &driver.Error{Call: cupti.symbols[status.function], Code: int(status.code), Text: text}
	}
	subscribed.to[key] = true
	return nil
}

func (*watcher) Watch(f func()) (calls []string) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	outer := C.gpu_watch_swap(C.gpu_watch{on: true})
	defer func() {
		seen := C.gpu_watch_swap(outer)
		if seen.calls == nil {
			return
		}
		for _, call := range unsafe.Slice(seen.calls, seen.count) {
			calls = append(calls, C.GoString(call))
		}
		C.free(unsafe.Pointer(seen.calls))
	}()
	f()
	return nil
}
