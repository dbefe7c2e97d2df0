package exec

import (
	"context"
	"slices"

	"github.com/reprise/reprise/internal/record"
)

// A library's work cannot be patched, so a lowering copies the inputs and outputs that a library uses through the
// pool. A variant is another lowering of the same instance in the same block, in which some of those buffers are fixed
// at the caller's addresses. Callers tend to come back with the same few, if only because the allocator does.
//
// A variant is never needed: a replay that has none uses the ordinary lowering. So it is made only if that is easy, and
// a failure to make it is no caller's error.

// prepareVariant notes the addresses of a replay that is about to begin, and lowers a variant for them if it is time.
func (in *instance) prepareVariant(ctx context.Context, bindings []record.Place) {
	l := in.lowering.Load()
	if l == nil || in.inLockstep() {
		return
	}
	key, due := l.variants.observe(bindings)
	if due {
		in.lowerVariant(ctx, l, key, bindings)
	}
}

// lowerVariant adds the key's variant to l, unless l has been replaced or the replay would have to wait.
func (in *instance) lowerVariant(ctx context.Context, l *lowering, key variantKey, bindings []record.Place) {
	unlock, locked := in.arena.tryLockToLower(ctx)
	if !locked {
		return // the next such replay tries again
	}
	defer unlock()
	if in.lowering.Load() != l || l.variants.has(&key) {
		return
	}

	var lowered *lowering
	err := shielded(func() (err error) {
		lowered, err = in.lowerOnce(in.arena.block, key.fixed(), bindings)
		return err
	})
	if err != nil {
		l.variants.pauseAfterFailure()
		in.warnOfCopying(err)
		return
	}
	evicted := l.variants.add(&key, lowered)
	// A replay chooses its variant only once it has its fence, so this fence covers any that chose an evicted one.
	last := in.captured.Last()
	for _, old := range evicted {
		old.retire(in.device.Order, last)
	}
}

// warnOfCopying says once that a variant could not be lowered, unless the replay is about to fail anyway.
func (in *instance) warnOfCopying(cause error) {
	if in.device.Err() != nil || in.captured.Err() != nil {
		return
	}
	in.warnOfCopyingOnce.Do(func() {
		in.device.Logger().Warn("a graph could not be lowered for its caller's tensors, so it copies them for now",
			"graph", in.rec.Name, "error", cause)
	})
}

// A fixedSet is a set of a graph's fixable buffers, by their places in [bindingTable.fixable].
type fixedSet uint32

func (s fixedSet) has(i int) bool { return s&(1<<i) != 0 }

// fix has the builder use those buffers in their bindings, instead of copying them through the pool.
func (b *builder) fix(set fixedSet, bindings []record.Place) {
	b.bases = slices.Clone(b.bases)
	for i, f := range b.g.bindingTable.fixable {
		if set.has(i) {
			b.bases[f.Buffer] = addressOf(bindings[f.binding], 0)
			b.inPlace = append(b.inPlace, f.Buffer)
		}
	}
}
