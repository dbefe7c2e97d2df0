// Package synccheck decides whether a call may block the host on the device.
// The decision travels in a context; nothing here identifies a goroutine.
package synccheck

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/platform/kernel"
)

// A Level is how strictly syncs are treated.
type Level uint8

// The levels, from the most lenient.
const (
	Off Level = iota
	Warn
	Error
)

// A Check is an armed level, and the ledger that hears of what breaks it.
type Check struct {
	Level  Level
	Ledger *Ledger
	// Strict extends it to the syncs of other libraries.
	Strict bool

	outer    *Check
	disarmed atomic.Bool
}

// policy is what a context carries.
type policy struct {
	check *Check
	allow bool
	first *visit
}

// A visit is one arrival at a site that allows syncs the first time.
type visit struct{ site kernel.Site }

type key struct{}

func policyOf(ctx context.Context) policy {
	p, _ := ctx.Value(key{}).(policy)
	return p
}

// armed returns the innermost check that is still running, or nil.
func (c *Check) armed() *Check {
	for c != nil && c.disarmed.Load() {
		c = c.outer
	}
	return c
}

// Arm returns a context that carries a new check, with no allowance, until
// disarm is called.
func Arm(ctx context.Context, level Level, strict bool, ledger *Ledger) (_ context.Context, disarm func()) {
	c := &Check{Level: level, Ledger: ledger, Strict: strict, outer: policyOf(ctx).check}
	return context.WithValue(ctx, key{}, policy{check: c}), func() { c.disarmed.Store(true) }
}

// Allow returns a context that permits syncs.
func Allow(ctx context.Context) context.Context {
	return context.WithValue(ctx, key{}, policy{check: policyOf(ctx).check, allow: true})
}

// AllowFirst returns a context that permits syncs if this is the first visit to
// site under a check.
func AllowFirst(ctx context.Context, site kernel.Site) context.Context {
	p := policyOf(ctx)
	if c := p.check.armed(); c != nil {
		p.allow = c.Ledger.first(&visit{site}) || p.allow
	} else {
		// A check may yet come from the stream or the platform: ask it then.
		p.first = &visit{site}
	}
	return context.WithValue(ctx, key{}, p)
}

// Enforced returns the check that ctx holds its callers to, or nil.
func Enforced(ctx context.Context) *Check {
	if p := policyOf(ctx); !p.allow {
		return p.check.armed()
	}
	return nil
}

// A Decision is the outcome of checking one sync.
type Decision struct {
	// Refused says that the sync must not happen.
	Refused bool

	ledger *Ledger
	entry  *Entry
}

// Decide checks a sync, and enters it in the ledger of the check that governs it. fallback applies when ctx carries no
// check; pushed holds the checks of the running steps that own the stream or the tensor. Any may be nil.
func Decide(ctx context.Context, op string, site kernel.Site, fallback *Check, pushed ...*Check) Decision {
	p := policyOf(ctx)
	strictest := p.check.armed()
	if strictest == nil {
		strictest = fallback
	}
	for _, c := range pushed {
		c = c.armed()
		if c != nil && (strictest == nil || c.Level > strictest.Level) {
			strictest = c
		}
	}
	if strictest == nil || strictest.Level == Off {
		return Decision{}
	}
	allowed := p.allow || p.first != nil && strictest.Ledger.first(p.first)
	entry := strictest.Ledger.enter(op, site, allowed, strictest.Level)
	return Decision{Refused: !allowed && strictest.Level == Error, ledger: strictest.Ledger, entry: entry}
}

// Waited notes how long the sync took.
func (v Decision) Waited(d time.Duration) {
	if v.ledger != nil {
		v.ledger.mu.Lock()
		defer v.ledger.mu.Unlock()
		v.entry.Waited += d
	}
}
