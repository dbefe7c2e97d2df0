package kcache

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/reprise/reprise/platform/driver"
)

// maxUnusedModules bounds the modules that stay loaded although no kernel refers to them. A later capture often
// generates the same code again.
const maxUnusedModules = 256

// modules holds the loaded code, by its digest.
type modules struct {
	mu     sync.Mutex
	loaded map[digest]*module
	clock  uint64
}

type module struct {
	native   driver.Module
	key      digest
	users    int
	released uint64 // by the clock
}

// acquire returns nil if the code is not loaded.
func (ms *modules) acquire(key digest) *module {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m := ms.loaded[key]
	if m != nil {
		m.users++
	}
	return m
}

// add returns the new module, acquired.
func (ms *modules) add(key digest, native driver.Module) *module {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m := &module{native: native, key: key, users: 1}
	ms.loaded[key] = m
	return m
}

func (ms *modules) release(m *module) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	ms.clock++
	m.users--
	m.released = ms.clock
}

// unloadSurplus unloads the modules that have been unused longest. It needs an idle device.
func (ms *modules) unloadSurplus() error {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	unused := slices.DeleteFunc(slices.Collect(maps.Values(ms.loaded)), func(m *module) bool { return m.users > 0 })
	slices.SortFunc(unused, func(a, b *module) int { return cmp.Compare(a.released, b.released) })
	return ms.unload(unused[:max(len(unused)-maxUnusedModules, 0)])
}

func (ms *modules) close() error {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return ms.unload(slices.Collect(maps.Values(ms.loaded)))
}

func (ms *modules) unload(list []*module) error {
	var errs []error
	for _, m := range list {
		delete(ms.loaded, m.key)
		errs = append(errs, m.native.Close())
	}
	return errors.Join(errs...)
}
