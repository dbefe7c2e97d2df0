package reprisefx

import (
	"context"
	"fmt"
)

// WarmUp holds the work to do before the gate is enabled: loading weights,
// compiling kernels, capturing graphs. Hooks may sync freely. They share the
// application's start timeout, so a large model needs a longer [fx.StartTimeout].
type WarmUp struct{ hooks []hook }

type hook struct {
	name string
	run  func(context.Context) error
}

// Append adds a hook, from a constructor or an invoked function. Hooks run one at a time in the order that they were
// added, so a component's hooks follow those of its dependencies. The first to fail stops the application from
// starting.
func (w *WarmUp) Append(name string, run func(context.Context) error) {
	w.hooks = append(w.hooks, hook{name, run})
}

func (w *WarmUp) run(ctx context.Context) error {
	for _, h := range w.hooks {
		if err := h.run(ctx); err != nil {
			return fmt.Errorf("warming up %s: %w", h.name, err)
		}
	}
	return nil
}
