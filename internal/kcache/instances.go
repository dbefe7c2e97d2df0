package kcache

import (
	"context"
	"slices"
	"weak"

	"github.com/reprise/reprise/platform/kernel"
)

// An instanceGroup is kernels of one source that are not loaded yet, of which some are named by expressions.
type instanceGroup struct {
	code  kernel.Code
	names []string // the expressions
	keys  []digest // those that the kernels would have alone
}

// instanceGroups leaves out a kernel that has other code to fall back on. It also leaves out one whose code is at
// fault, which is reported when it is loaded alone.
func (c *Cache) instanceGroups(kernels []*kernel.Kernel) (groups []*instanceGroup) {
	if !slices.ContainsFunc(kernels, func(k *kernel.Kernel) bool { return expressionsIn(k) != nil }) {
		return nil
	}
	bySource := map[digest]*instanceGroup{}
	for _, k := range kernels {
		_, isLoaded := c.functions.Load(weak.Make(k))
		if isLoaded || c.runsBody(k) || len(k.Code) != 1 || k.Code[0].Format != kernel.Source {
			continue
		}
		source, err := c.unitOf(k.Code[0])
		if err != nil || !c.accepts(kernel.Source) {
			continue
		}
		own, err := c.unitOf(k.Code[0], expressionsIn(k)...)
		if err != nil || c.modules.has(own.key) {
			continue
		}
		group := bySource[source.key]
		if group == nil {
			group = &instanceGroup{code: k.Code[0]}
			bySource[source.key] = group
			groups = append(groups, group)
		}
		if !slices.Contains(group.keys, own.key) {
			group.keys = append(group.keys, own.key)
			group.names = append(group.names, expressionsIn(k)...)
		}
	}
	return slices.DeleteFunc(groups, func(g *instanceGroup) bool { return len(g.names) == 0 || len(g.keys) == 1 })
}

// acquireInstances returns one module for all of the group.
func (c *Cache) acquireInstances(ctx context.Context, group *instanceGroup) (*module, error) {
	u, err := c.unitOf(group.code, slices.Sorted(slices.Values(group.names))...)
	if err != nil {
		return nil, err
	}
	return c.acquire(ctx, u, group.keys...)
}
