package conformance

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// These cases call [driver.BatchedBLAS] directly. A backend may refuse any product but a plain aligned batch, and a
// case's note lists those that it refused.
func batchedBLASCases() []testCase {
	return []testCase{
		define("ops/batched-blas-takes-a-plain-batch", takesAPlainBatch, batchedLibrary),
		define("ops/batched-blas-follows-strides", batchesFollowStrides, batchedLibrary),
		define("ops/batched-blas-adds-a-bias", batchesAddABias, batchedLibrary),
		define("ops/batched-blas-takes-or-refuses-many", takesOrRefusesManyBatches, batchedLibrary),
		define("ops/batched-blas-replays-the-same-bits", batchesReplayTheSameBits, batchedLibrary, graphs),
	}
}

// batchedLibrary asks for a single product, so that a library which refuses all batches fails instead of skipping.
var batchedLibrary = requirement{"a library of batched products", func(t *caseEnv) bool {
	return t.caps.BatchedBLAS != nil && t.installed(func() error {
		_, err := t.caps.BatchedBLAS.PlanBatched(batchSpec{batches: 1, m: 64, k: 64, n: 64}.product(platform.Float32))
		return err
	})
}}

// A batchSpec describes the products of m×k matrices and k×n ones.
type batchSpec struct {
	name             string
	batches, m, k, n int
	a, b             batchLayout
	bias             bool
	specialEvery     int // the argument that draw takes for special values
}

// A batchLayout says how one operand's matrices lie in memory. The zero value packs them by rows, and aligns the first.
type batchLayout struct {
	byColumns   bool
	repeated    bool // every batch has the same matrix
	interleaved bool // the batches' first rows or columns come before their second ones, as attention's heads do
	gap         int  // the elements that are skipped after each matrix
	misaligned  bool // the first matrix starts one element after an aligned address
}

// describe returns the operand as a driver is given it, and the stride from one batch to the next.
func (l batchLayout) describe(dtype platform.DType, batches, rows, columns int) (driver.Matrix, int) {
	m := driver.Matrix{
		ByColumns: l.byColumns,
		Stride:    lo.Ternary(l.byColumns, rows, columns),
		Alignment: lo.Ternary(l.misaligned, dtype.Size(), kernel.MaxAlign),
	}
	switch {
	case l.repeated:
		return m, 0
	case l.interleaved:
		line := m.Stride
		m.Stride = batches * line
		return m, line
	default:
		return m, rows*columns + l.gap
	}
}

func (c batchSpec) product(dtype platform.DType) driver.BatchedProduct {
	a, strideA := c.a.describe(dtype, c.batches, c.m, c.k)
	b, strideB := c.b.describe(dtype, c.batches, c.k, c.n)
	return driver.BatchedProduct{
		Product: driver.Product{DType: dtype, M: c.m, N: c.n, K: c.k, A: a, B: b},
		Batches: c.batches, StrideA: strideA, StrideB: strideB, Bias: c.bias,
	}
}

func matrixIndex(m driver.Matrix, row, column int) int {
	if m.ByColumns {
		return column*m.Stride + row
	}
	return row*m.Stride + column
}

// drawReads returns the memory of A, of B and of any bias, each as a vector. The gaps hold values too.
func drawReads(p driver.BatchedProduct, seed uint64, specialEvery int) []array {
	lastA := (p.Batches-1)*p.StrideA + matrixIndex(p.A, p.M-1, p.K-1)
	lastB := (p.Batches-1)*p.StrideB + matrixIndex(p.B, p.K-1, p.N-1)
	reads := []array{draw(seed, specialEvery, lastA+1), draw(seed+1, specialEvery, lastB+1)}
	if p.Bias {
		reads = append(reads, draw(seed+2, 0, p.N))
	}
	return reads
}

// placeReads uploads what drawReads returned, with no more alignment than the product promises.
func (t *caseEnv) placeReads(p driver.BatchedProduct, reads []array) []*tensor {
	alignments := []int{p.A.Alignment, p.B.Alignment, kernel.MaxAlign}
	return lo.Map(reads, func(a array, i int) *tensor {
		how := lo.Ternary(alignments[i] == kernel.MaxAlign, aligned, dense)
		return t.place(a, p.DType, how).tensor
	})
}

// multipliedBatches is the reference, in float64.
func multipliedBatches(p driver.BatchedProduct, reads []array) []float64 {
	results := make([]float64, p.Batches*p.M*p.N)
	for i := range results {
		batch, row, column := i/(p.M*p.N), i/p.N%p.M, i%p.N
		a := reads[0].values[batch*p.StrideA:]
		b := reads[1].values[batch*p.StrideB:]
		for k := range p.K {
			results[i] += a[matrixIndex(p.A, row, k)] * b[matrixIndex(p.B, k, column)]
		}
		if p.Bias {
			results[i] += reads[2].values[column]
		}
	}
	return results
}

// A plannedBatch is a product that the backend has taken.
type plannedBatch struct {
	batchSpec
	product driver.BatchedProduct
	plan    driver.Plan
}

func (b plannedBatch) enqueue(s *scope, out *tensor, reads []*tensor) {
	writes := []*tensor{out}
	if b.plan.Workspace > 0 {
		writes = append(writes, s.Empty(platform.Uint8, b.plan.Workspace))
	}
	s.Library(fmt.Sprintf("%s of %v", b.name, b.product.DType), reads, writes, b.plan.Enqueue)
}

// eachBatch checks every product that the backend takes, in each type, and returns the names of the others. It goes
// on after a check returns an error, so that the failure shows which layouts and types are wrong.
func (t *caseEnv) eachBatch(
	dtypes []platform.DType, specs []batchSpec, check func(*caseEnv, plannedBatch) error,
) (refused []string) {
	var wrong []string
	for _, spec := range specs {
		for _, dtype := range dtypes {
			name := fmt.Sprintf("%s (%v)", spec.name, dtype)
			b := plannedBatch{batchSpec: spec, product: spec.product(dtype)}
			err := t.device.Do(func() (err error) {
				b.plan, err = t.caps.BatchedBLAS.PlanBatched(b.product)
				return err
			})
			if errors.Is(err, platform.ErrUnsupported) {
				refused = append(refused, name)
				continue
			}
			if err == nil {
				t.scoped(func() { err = check(t, b) })
			}
			if err != nil {
				wrong = append(wrong, fmt.Sprintf("%s: %v", name, err))
			}
			t.expect(t.device.Health() == nil, "%s lost the device: %v", name, t.device.Health())
		}
	}
	t.expect(len(wrong) == 0, "%s", strings.Join(wrong, "; "))
	return refused
}

func (t *caseEnv) noteRefused(refused []string) {
	if len(refused) > 0 {
		t.setNote("refused: " + strings.Join(refused, ", "))
	}
}

// matchesReference computes the product between guard bytes, over a result that is all NaN beforehand.
func matchesReference(t *caseEnv, b plannedBatch) error {
	values := drawReads(b.product, 1, b.specialEvery)
	want := multipliedBatches(b.product, values)
	reads := t.placeReads(b.product, values)
	out := t.place(array{[]int{len(want)}, slices.Repeat([]float64{math.NaN()}, len(want))}, b.product.DType, aligned)
	if err := t.do(t.stream, func(s *scope) { b.enqueue(s, out.tensor, reads) }); err != nil {
		return err
	}
	if err := t.stream.Sync(t.ctx); err != nil {
		return err
	}
	t.expectGuardsIntact(out)
	return checkRoundedOnce(t.fetch(out.tensor), want)
}

// checkRoundedOnce wants each element to be as near to the reference as its type allows. No more error is due, since
// float32 holds a short sum of draw's values exactly, in any order. So a bias that is added after rounding shows.
func checkRoundedOnce(got *kernel.Arg, want []float64) error {
	nearest := &kernel.Arg{Layout: got.Layout, Data: make([]byte, len(got.Data))}
	for i, w := range want {
		nearest.Store(i, float32(w))
		allowed := math.Abs(float64(nearest.Load(i)) - w)
		g := float64(got.Load(i))
		right := g == w || math.Abs(g-w) <= allowed || math.IsNaN(g) && math.IsNaN(w)
		if !right {
			return fmt.Errorf("element %d is %v, want %v, which rounds to %v", i, g, w, nearest.Load(i))
		}
	}
	return nil
}

func takesAPlainBatch(t *caseEnv) {
	plain := []batchSpec{{name: "plain", batches: 3, m: 32, k: 64, n: 48}}
	refused := t.eachBatch([]platform.DType{platform.Float32}, plain, matchesReference)
	t.expect(len(refused) == 0, "the backend refused a plain aligned batch of float32")
	// An old GPU's library may lack one of these types altogether.
	t.noteRefused(t.eachBatch([]platform.DType{platform.Float16, platform.BFloat16}, plain, matchesReference))
}

func batchesFollowStrides(t *caseEnv) {
	byColumns := batchLayout{byColumns: true}
	repeated := batchLayout{repeated: true}
	t.noteRefused(t.eachBatch(floatTypes, []batchSpec{
		{name: "one batch", batches: 1, m: 13, k: 19, n: 11},
		{name: "odd sizes", batches: 3, m: 13, k: 19, n: 11},
		{name: "special values", batches: 3, m: 13, k: 19, n: 11, specialEvery: 100},
		{name: "one row", batches: 5, m: 1, k: 32, n: 24},
		{name: "one column", batches: 5, m: 23, k: 31, n: 1},
		{name: "A by columns", batches: 3, m: 13, k: 19, n: 11, a: byColumns},
		{name: "B by columns", batches: 3, m: 16, k: 32, n: 24, b: byColumns},
		{name: "both by columns", batches: 3, m: 13, k: 19, n: 11, a: byColumns, b: byColumns},
		{name: "A repeated", batches: 3, m: 16, k: 32, n: 24, a: repeated},
		{name: "B repeated", batches: 3, m: 13, k: 19, n: 11, b: repeated},
		{
			name: "interleaved", batches: 3, m: 16, k: 32, n: 24,
			a: batchLayout{interleaved: true}, b: batchLayout{interleaved: true, byColumns: true},
		},
		// These have sizes that suit the widest loads, so that only one address or stride rules those out.
		{name: "A's batches misaligned", batches: 3, m: 16, k: 32, n: 24, a: batchLayout{gap: 1}},
		{name: "B's batches misaligned", batches: 3, m: 16, k: 32, n: 24, b: batchLayout{gap: 2}},
		{name: "A's start misaligned", batches: 3, m: 16, k: 32, n: 24, a: batchLayout{misaligned: true}},
		{name: "results misaligned", batches: 3, m: 13, k: 32, n: 11, b: byColumns},
	}, matchesReference))
}

func batchesAddABias(t *caseEnv) {
	byColumns := batchLayout{byColumns: true}
	specs := []batchSpec{
		{name: "one batch", batches: 1, m: 16, k: 32, n: 24},
		{name: "one batch, B by columns", batches: 1, m: 16, k: 32, n: 24, b: byColumns},
		{name: "one batch of odd sizes", batches: 1, m: 13, k: 19, n: 11},
		{name: "one batch of one row", batches: 1, m: 1, k: 64, n: 48, b: byColumns},
		{name: "one batch of one column", batches: 1, m: 23, k: 31, n: 1},
		{name: "batches", batches: 3, m: 16, k: 32, n: 24},
		{name: "batches of odd sizes", batches: 3, m: 13, k: 19, n: 11, a: byColumns},
		{name: "B repeated", batches: 3, m: 16, k: 32, n: 24, b: batchLayout{repeated: true, byColumns: true}},
		{name: "A's batches misaligned", batches: 3, m: 16, k: 32, n: 24, a: batchLayout{gap: 1}},
	}
	for i := range specs {
		specs[i].bias = true
	}
	t.noteRefused(t.eachBatch(floatTypes, specs, matchesReference))
}

// A grid has at most 65,535 blocks in the dimension that libraries use for the batch. A backend must refuse what its
// library cannot launch when it plans, while the caller can still fall back.
func takesOrRefusesManyBatches(t *caseEnv) {
	t.noteRefused(t.eachBatch([]platform.DType{platform.Float32}, []batchSpec{
		{name: "65,535 batches", batches: 65535, m: 1, k: 1, n: 1},
		{name: "65,536 batches", batches: 65536, m: 1, k: 1, n: 1},
	}, matchesReference))
}

// The sums are long, so that a library may split them.
func batchesReplayTheSameBits(t *caseEnv) {
	t.noteRefused(t.eachBatch(floatTypes, []batchSpec{
		{name: "plain", batches: 2, m: 8, k: 1024, n: 8},
		{name: "misaligned", batches: 2, m: 5, k: 515, n: 7, a: batchLayout{misaligned: true}},
		{name: "one batch with a bias", batches: 1, m: 8, k: 1024, n: 8, bias: true},
		{name: "batches with a bias", batches: 2, m: 8, k: 1024, n: 8, b: batchLayout{repeated: true}, bias: true},
	}, replayMatchesEager))
}

// replayMatchesEager replays with other operands and another bias than it captured with.
func replayMatchesEager(t *caseEnv, b plannedBatch) error {
	inexact := func(seed uint64) []*tensor {
		sevenths := lo.Map(drawReads(b.product, seed, 0), func(a array, _ int) array {
			return a.apply(func(v float64) float64 { return v / 7 })
		})
		return t.placeReads(b.product, sevenths)
	}
	step := func(s *scope, reads []*tensor) ([]*tensor, error) {
		out := s.Empty(b.product.DType, b.batches, b.m, b.n)
		b.enqueue(s, out, reads)
		return []*tensor{out}, nil
	}
	g := t.capture(step, inexact(1)...)
	reads := inexact(10)
	eager := t.own(t.stream.Run(t.ctx, step, reads...))[0]
	replayed := t.replay(g, reads...)
	if !bytes.Equal(t.fetch(replayed).Data, t.fetch(eager).Data) {
		return errors.New("the replay differs from the eager run")
	}
	return nil
}
