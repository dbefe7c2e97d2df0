package conformance

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

var (
	floatTypes = []platform.DType{platform.Float32, platform.Float16, platform.BFloat16}
	allTypes   = append(slices.Clip(floatTypes), platform.Int32, platform.Int64, platform.Uint8)
)

// opTables has every operation of package ops. Each distinct kernel costs a compilation, so an operation has rows for
// f32 and one 16-bit type, and the other types and placements are spread over its family.
func opTables() []opTable {
	return slices.Concat(
		floatTables(), integerTables(), moveTables(), indexTables(), reduceTables(), normalizeTables(),
		productTables(), attentionTables(), windowTables(), recurrentTables(),
	)
}

func rowsOf(tables []opTable) []opRow {
	return lo.FlatMap(tables, func(table opTable, _ int) []opRow { return table.rows() })
}

var loadsPTX = requirement{"PTX, which without a compiler is all that ops has", func(t *caseEnv) bool {
	return slices.Contains(t.caps.Formats, kernel.PTX)
}}

func opsCases() []testCase {
	return append(
		lo.Map(opTables(), func(table opTable, _ int) testCase { return table.testCase() }),
		define("ops/bad-index-fails-once", badIndexFailsOnce, opsKernels, generatedKernels, reportsAssertions),
		define("ops/more-elements-than-threads", moreElementsThanThreads, opsKernels),
		define("ops/huge-empty-tensors", hugeEmptyTensors, opsKernels),
		define("ops/wrong-operands", wrongOperands, opsKernels),
		define("ops/odd-operands-never-panic", oddOperandsNeverPanic, opsKernels, generatedKernels, graphs),
		define("ops/absurd-arguments-never-panic", absurdArgumentsNeverPanic, opsKernels, generatedKernels, graphs),
		define("ops/with-the-driver-alone", withTheDriverAlone, loadsPTX).hiding(hideCompiler),
	)
}

// hideCompiler leaves a device no way to run a generated kernel.
func hideCompiler(caps *driver.Capabilities) {
	caps.Compiler = nil
	caps.GoBodies = false
}

func withTheDriverAlone(t *caseEnv) {
	for _, table := range opTables() {
		if table.driverAlone {
			t.scoped(func() { t.checkRows(table.rows()) })
		}
	}

	x := t.vector(4)
	step := single(ops.Sqrt)
	_, err := t.stream.Run(t.ctx, step, x)
	t.errorIs(err, platform.ErrUnsupported, "ops_sqrt")
	if graphs.met(t) {
		_, err = t.tryCapture(without(), step, x)
		t.errorIs(err, platform.ErrUnsupported, "ops_sqrt")
	}
}

// The kernels loop when a tensor is larger than their largest grid.
func moreElementsThanThreads(t *caseEnv) {
	const rows = 1<<16 + 3
	out := t.own(t.stream.Run(t.ctx, single(func(s *scope, x *tensor) *tensor {
		wide := s.View(x, platform.Broadcast(rows, 257))
		return ops.Sum(s, ops.ReLU(s, wide), 1)
	}), upload(t, ramp(-1, 257))))
	t.expectValues(out[0], slices.Repeat([]float32{255 * 256 / 2}, rows)...)
}
