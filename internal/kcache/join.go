package kcache

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/reprise/reprise/platform/kernel"
)

// A kernel takes about a quarter of a second to compile, and a module takes one core. So more than mostJoined kernels
// become modules of sideBySide each.
const mostJoined, sideBySide = 12, 8

// LoadAll loads valid kernels. Each load waits for the whole device, so those that are new and share a prelude are
// joined. So are the instances of one source's templates.
func (c *Cache) LoadAll(ctx context.Context, kernels []*kernel.Kernel) error {
	for _, group := range c.instanceGroups(kernels) {
		m, err := c.acquireInstances(ctx, group)
		if err != nil {
			return fmt.Errorf("kernels %q: %w", group.names, err)
		}
		defer c.modules.release(m) // the kernels hold it by then
	}
	for _, parts := range c.joinable(kernels) {
		if len(parts) == 1 {
			continue
		}
		groups := [][]part{parts}
		if len(parts) > mostJoined {
			groups = slices.Collect(slices.Chunk(parts, sideBySide))
		}
		modules, err := c.acquireAll(ctx, groups)
		for _, m := range modules {
			defer c.modules.release(m) // the kernels hold it by then
		}
		if err != nil {
			return err
		}
	}
	for _, k := range kernels {
		if _, err := c.Function(ctx, k); err != nil {
			return err
		}
	}
	return nil
}

// A part is one kernel's code, on its way into a joined module.
type part struct {
	kernel.Code
	key digest
}

// joinable returns, by prelude, the distinct codes that have one and are not loaded. A kernel that has other code to
// fall back on is left out.
func (c *Cache) joinable(kernels []*kernel.Kernel) map[string][]part {
	parts := map[string][]part{}
	seen := map[digest]bool{}
	for _, k := range kernels {
		if c.runsBody(k) || len(k.Code) != 1 {
			continue
		}
		code := k.Code[0]
		if code.Format != kernel.Source || code.Prelude == "" || !c.accepts(code.Format) {
			continue
		}
		if hasSettings(code) || expressionsIn(k) != nil {
			continue
		}
		key := keyOf(code)
		if !seen[key] && !c.modules.has(key) {
			seen[key] = true
			parts[code.Prelude] = append(parts[code.Prelude], part{code, key})
		}
	}
	return parts
}

// acquireAll compiles the groups side by side. It returns the modules that it got, and the first error.
func (c *Cache) acquireAll(ctx context.Context, groups [][]part) ([]*module, error) {
	modules, errs := make([]*module, len(groups)), make([]error, len(groups))
	cores := make(chan struct{}, runtime.GOMAXPROCS(0))
	var compiling sync.WaitGroup
	for i, group := range groups {
		cores <- struct{}{}
		compiling.Go(func() {
			modules[i], errs[i] = c.acquireJoined(ctx, group)
			<-cores
		})
	}
	compiling.Wait()
	return slices.DeleteFunc(modules, func(m *module) bool { return m == nil }), cmp.Or(errs...)
}

func (c *Cache) acquireJoined(ctx context.Context, parts []part) (*module, error) {
	joined := kernel.Code{Format: kernel.Source, Prelude: parts[0].Prelude}
	var keys []digest
	for _, p := range parts {
		joined.Data = append(joined.Data, Named(kernel.Code{Data: p.Data, File: p.File})...)
		joined.Data = append(joined.Data, '\n')
		keys = append(keys, p.key)
	}
	m, err := c.acquire(ctx, unit{code: joined, key: keyOf(joined)}, keys...)
	if err != nil {
		return nil, fmt.Errorf("a module of %d kernels: %w", len(parts), err)
	}
	return m, nil
}
