package kcache

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/platform/kernel"
)

// LoadAll loads valid kernels. Each load waits for the whole device, so those that are new and share a prelude are
// joined into one module.
func (c *Cache) LoadAll(ctx context.Context, kernels []*kernel.Kernel) error {
	for _, group := range c.joinable(kernels) {
		if len(group) == 1 {
			continue
		}
		m, err := c.acquireJoined(ctx, group)
		if err != nil {
			return err
		}
		defer c.modules.release(m) // the kernels hold it by then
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
		key := keyOf(code)
		if !seen[key] && !c.modules.has(key) {
			seen[key] = true
			parts[code.Prelude] = append(parts[code.Prelude], part{code, key})
		}
	}
	return parts
}

func (c *Cache) acquireJoined(ctx context.Context, parts []part) (*module, error) {
	joined := kernel.Code{Format: kernel.Source, Prelude: parts[0].Prelude}
	var keys []digest
	for _, p := range parts {
		joined.Data = append(joined.Data, Named(kernel.Code{Data: p.Data, File: p.File})...)
		joined.Data = append(joined.Data, '\n')
		keys = append(keys, p.key)
	}
	m, err := c.acquire(ctx, joined, keys...)
	if err != nil {
		return nil, fmt.Errorf("a module of %d kernels: %w", len(parts), err)
	}
	return m, nil
}
