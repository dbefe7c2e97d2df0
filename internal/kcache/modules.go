package kcache

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/reprise/reprise/platform/driver"
)

// maxUnusedModules bounds the modules that stay loaded although no kernel refers to them. A later capture often
// generates the same code again.
const maxUnusedModules = 256

// modules holds the loaded code, by its digest. A module that was joined from several codes has the digest of each.
type modules struct {
	mu     sync.Mutex
	loaded map[digest]*module
	clock  uint64
}

type module struct {
	native   driver.Module
	entries  map[string]string // from a name expression to its entry point
	keys     []digest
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

func (ms *modules) has(key digest) bool {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return ms.loaded[key] != nil
}

// add returns the new module, acquired. At least one of its keys must be new.
func (ms *modules) add(native driver.Module, entries map[string]string, keys ...digest) *module {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m := &module{native: native, entries: entries, users: 1}
	for _, key := range keys {
		if ms.loaded[key] == nil {
			ms.loaded[key] = m
			m.keys = append(m.keys, key)
		}
	}
	return m
}

// all lists each module once.
func (ms *modules) all() (list []*module) {
	for key, m := range ms.loaded {
		if key == m.keys[0] {
			list = append(list, m)
		}
	}
	return list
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
	unused := slices.DeleteFunc(ms.all(), func(m *module) bool { return m.users > 0 })
	slices.SortFunc(unused, func(a, b *module) int { return cmp.Compare(a.released, b.released) })
	return ms.unload(unused[:max(len(unused)-maxUnusedModules, 0)])
}

func (ms *modules) close() error {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return ms.unload(ms.all())
}

func (ms *modules) unload(list []*module) error {
	var errs []error
	for _, m := range list {
		for _, key := range m.keys {
			delete(ms.loaded, key)
		}
		errs = append(errs, m.native.Close())
	}
	return errors.Join(errs...)
}
