package plan_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/platform/ir"
)

func fixableOf(b *irtest.Builder) []ir.BufferID {
	return lo.Map(planOf(b).Fixable, func(f plan.Fixable, _ int) ir.BufferID { return f.Buffer })
}

func TestOnlyALibrarysLargeInputsAndOutputsAreFixable(t *testing.T) {
	b := irtest.New(t)
	x, tiny, kernels := b.Input(large), b.Input(small), b.Input(large)
	y, workspace, mostlyUnused := b.Temporary(2*large), b.Temporary(large), b.Temporary(4*large)
	b.Library("fft", read(x), read(tiny), read(b.Captured(large)), write(y), write(workspace), write(mostlyUnused))
	b.Launch("add", irtest.ReadWrite(y), read(kernels))
	b.Return(y, b.Slice(mostlyUnused, 0, large))
	assert.Equal(t, []ir.BufferID{y.Buffer, x.Buffer}, fixableOf(b))
}

func TestNothingIsFixableBesideAFunctionWithOtherEffects(t *testing.T) {
	for name, add := range map[string]func(*irtest.Builder){
		"foreign":                     func(b *irtest.Builder) { b.Foreign("log", write(b.Captured(1))) },
		"library that writes nothing": func(b *irtest.Builder) { b.Library("log", read(b.Captured(1))) },
	} {
		b := irtest.New(t)
		b.Library("fft", read(b.Input(large)), write(b.Captured(large)))
		assert.Len(t, fixableOf(b), 1)
		add(b)
		assert.Empty(t, fixableOf(b), name)
	}
}

func TestLongGraphIsNotLoweredAgainForALittle(t *testing.T) {
	b := irtest.New(t)
	y := b.Captured(small)
	b.Library("matmul", read(b.Input(large)), write(y))
	assert.Len(t, fixableOf(b), 1)
	for range 200 {
		b.Launch("layer", irtest.ReadWrite(y))
	}
	assert.Empty(t, fixableOf(b))
}

func TestOnlyTheLargestBuffersAreFixable(t *testing.T) {
	b := irtest.New(t)
	for i := range plan.MaxFixable + 2 {
		b.Library("fft", irtest.ReadWrite(b.Input(large+i)))
	}
	assert.ElementsMatch(t, lo.RangeFrom(ir.BufferID(2), plan.MaxFixable), fixableOf(b))
}
