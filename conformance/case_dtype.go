package conformance

import (
	"bytes"
	_ "embed"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/collective"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

//go:embed dtype.cu
var dtypeSource []byte

var probeKernels = requirement{"f64, or both Go bodies and a C++ compiler", func(t *caseEnv) bool {
	return t.supports(platform.Float64) && (t.caps.GoBodies || t.compiles())
}}

// These cases take each element type that the backend declares through all that handles elements.
func dtypeCases() []testCase {
	return []testCase{
		define("device/types-as-declared", typesAsDeclared),
		define("device/every-type-round-trips", forEachType(roundTrips)),
		define("device/kernels-read-every-type", forEachType(kernelReads), opsKernels, probeKernels),
		define("ops/moves-every-type", forEachType(opsMove), opsKernels),
		define("ops/casts-every-type", forEachType(opsCast), opsKernels),
		define("ops/arithmetic-refuses-other-types", forEachType(arithmeticRefuses), opsKernels),
		define("policy/buckets-pad-every-type", forEachType(bucketsPad), opsKernels),
		define("collective/carries-every-type", collectivesCarryEveryType, collectives),
	}
}

func (t *caseEnv) supports(dtype platform.DType) bool {
	return (kernel.BasicDTypes | t.caps.DTypes).Has(dtype)
}

// supportedSamples returns the samples of each type that the backend supports.
func (t *caseEnv) supportedSamples() []samples {
	all := allSamples()
	covered := lo.Map(all, func(s samples, _ int) platform.DType { return s.dtype })
	t.expect(slices.Equal(covered, kernel.DTypes()), "there are samples of %v, not of %v", covered, kernel.DTypes())
	return lo.Filter(all, func(s samples, _ int) bool { return t.supports(s.dtype) })
}

func forEachType(run func(*caseEnv, samples)) func(*caseEnv) {
	return func(t *caseEnv) {
		for _, of := range t.supportedSamples() {
			run(t, of)
		}
	}
}

// expectBytes downloads x, which is of the samples' type, and expects exactly these bytes.
func (t *caseEnv) expectBytes(of samples, x *tensor, want []byte) {
	got := of.download(t, x)
	t.expect(bytes.Equal(got, want), "%v holds %x, want %x", x, got, want)
}

// transposed returns the bytes of the transpose of a rows×columns matrix of successive samples.
func (s samples) transposed(rows, columns int) []byte {
	return s.pick(rows*columns, func(i int) int { return i%rows*columns + i/rows })
}

func typesAsDeclared(t *caseEnv) {
	for _, dtype := range kernel.DTypes() {
		x, err := t.stream.Empty(t.ctx, dtype, 1)
		inStep := t.do(t.stream, func(s *scope) { s.Zeros(dtype, 1) })
		if t.supports(dtype) {
			t.ownOne(x, err)
			t.noError(inStep)
		} else {
			t.errorIs(err, platform.ErrUnsupported, dtype.String())
			t.errorIs(inStep, platform.ErrUnsupported, dtype.String())
		}
	}
}

func roundTrips(t *caseEnv, of samples) {
	const rows, columns = 3, 11
	x := of.tensor(t, 0, rows, columns)
	t.expectBytes(of, x, of.from(0, x.Len()))
	t.expectBytes(of, t.view(x, platform.Transpose(0, 1)), of.transposed(rows, columns))

	y := of.tensor(t, 1, rows, columns)
	of.upload(t, t.view(y, platform.Transpose(0, 1)), of.transposed(rows, columns))
	t.expectBytes(of, y, of.from(0, y.Len()))

	// The copy starts at an odd element, and so is no more aligned than its type.
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		out := s.Empty(of.dtype, columns)
		s.Copy(out, s.View(x, platform.Index(0, 1)))
		return out
	}))
	for first := range 3 {
		t.expectBytes(of, f.call(of.tensor(t, first, rows, columns)), of.from(first+columns, columns))
	}
	t.expectCounts(f.runner, 1, 0, 2)
}

func probeKernel(dtype platform.DType) *kernel.Kernel {
	return &kernel.Kernel{
		Name: "conformance_probe_" + dtype.String(),
		Params: []kernel.Param{
			kernel.Scalar("n", kernel.Uint8), kernel.Scalar("scalar", dtype), kernel.In("x", dtype),
			kernel.Out("copy", dtype), kernel.Out("values", kernel.Float64),
		},
		Code: []kernel.Code{{Format: kernel.Source, Data: dtypeSource, File: "conformance/dtype.cu"}},
		Body: probeBody,
	}
}

func probeBody(c *kernel.Call) {
	n := c.Int(0)
	scalar, x := &c.Args[1], &c.Args[2]
	copy(c.Args[3].Data, slices.Concat(x.Data, scalar.Data))
	values := kernel.Tensor[float64](c, 4)
	for i := range n {
		values[i] = x.LoadFloat64(i)
	}
	values[n] = scalar.LoadFloat64(0)
}

func kernelReads(t *caseEnv, of samples) {
	k := probeKernel(of.dtype)
	n := len(of.values)
	f := t.newStep(func(s *scope, in []*tensor) (out []*tensor, _ error) {
		for _, v := range of.values {
			copied, values := s.Empty(of.dtype, n+1), s.Empty(platform.Float64, n+1)
			s.Launch(k, platform.Cover(n+1), n, v.scalar, in[0], copied, values)
			out = append(out, copied, values)
		}
		return out, nil
	})
	for range 2 {
		out := f.on(t.stream, of.tensor(t, 0, n))
		for i, scalar := range of.values {
			t.expectBytes(of, out[2*i], slices.Concat(of.from(0, n), scalar.bytes))
			got := read[float64](t, t.stream, out[2*i+1])
			for j, want := range append(slices.Clip(of.values), scalar) {
				same := got[j] == want.float || math.IsNaN(got[j]) && math.IsNaN(want.float)
				t.expect(same, "the kernel read the %v %x as %v, want %v", of.dtype, want.bytes, got[j], want.float)
			}
		}
	}
	t.expectCounts(f.runner, 1, 0, 1)
}

func opsMove(t *caseEnv, of samples) {
	const rows, columns = 3, 11
	x := of.tensor(t, 0, rows, columns)
	flipped := of.tensor(t, 1, columns, rows)
	t.noError(t.do(t.stream, func(s *scope) { ops.Copy(s, flipped, s.View(x, platform.Transpose(0, 1))) }))
	t.expectBytes(of, flipped, of.transposed(rows, columns))

	indices := upload(t, []int32{2, 0})
	gathered := t.resultOf(func(s *scope) *tensor { return ops.Gather(s, x, indices) })
	t.expectBytes(of, gathered, slices.Concat(of.from(2*columns, columns), of.from(0, columns)))

	middle := t.view(x, platform.Index(0, 1))
	for _, v := range of.values {
		if v.fitsFloat64() {
			t.noError(t.do(t.stream, func(s *scope) { ops.Fill(s, middle, v.float) }))
			filled := bytes.Repeat(v.bytes, columns)
			t.expectBytes(of, x, slices.Concat(of.from(0, columns), filled, of.from(2*columns, columns)))
		}
	}
}

func opsCast(t *caseEnv, from samples) {
	storageOnly := kernel.NewDTypeSet(platform.Float8E4M3, platform.Float8E5M2)
	x := from.tensor(t, 0, len(from.values))
	for _, to := range t.supportedSamples() {
		cast := func(s *scope) *tensor { return ops.Cast(s, x, to.dtype) }
		switch {
		case to.dtype == from.dtype:
			t.expectBytes(to, t.resultOf(cast), from.from(0, x.Len()))
		case storageOnly.Has(from.dtype) || storageOnly.Has(to.dtype):
			t.errorIs(t.do(t.stream, func(s *scope) { cast(s) }), platform.ErrInvalid, "only for storage")
		default:
			y := t.resultOf(cast)
			got := kernel.Arg{Layout: y.Layout(), Data: to.download(t, y)}
			for i, v := range from.values {
				// A NaN's payload is the device's choice.
				bothNaN := math.IsNaN(v.float) && math.IsNaN(got.LoadFloat64(i))
				element, want := got.Data[i*to.dtype.Size():][:to.dtype.Size()], v.castTo(to.dtype)
				t.expect(bytes.Equal(element, want) || bothNaN && to.dtype.IsFloat(),
					"the %v %x became the %v %x, want %x", from.dtype, v.bytes, to.dtype, element, want)
			}
		}
	}
}

// The operands are empty, so that an operation which takes their type has nothing to compile.
func arithmeticRefuses(t *caseEnv, of samples) {
	x := t.ownOne(t.stream.Empty(t.ctx, of.dtype, 0, 0))
	isBasic := slices.Contains(floatTypes, of.dtype)
	isFloat := isBasic || of.dtype == platform.Float64
	isInteger := !of.dtype.IsFloat() && of.dtype != platform.Bool
	for _, c := range []struct {
		op    string
		takes bool
		step  func(*scope)
	}{
		{"Add", isFloat || isInteger, func(s *scope) { ops.Add(s, x, x) }},
		{"Sum", isFloat || isInteger, func(s *scope) { ops.Sum(s, x, 0) }},
		{"MatMul", isFloat || isInteger, func(s *scope) { ops.MatMul(s, x, x) }},
		{"Tanh", isFloat, func(s *scope) { ops.Tanh(s, x) }},
		{"Softmax", isFloat, func(s *scope) { ops.Softmax(s, x, 0) }},
		{"Less", isFloat || !of.dtype.IsFloat(), func(s *scope) { ops.Less(s, x, x) }},
		{"And", !of.dtype.IsFloat(), func(s *scope) { ops.And(s, x, x) }},
		{"ShiftLeft", isInteger, func(s *scope) { ops.ShiftLeft(s, x, x) }},
		{"Uniform", isBasic, func(s *scope) { ops.Uniform(s, ops.Seed(s, 1), of.dtype, 0, 0) }},
	} {
		err := t.do(t.stream, c.step)
		if c.takes {
			t.noError(err)
		} else {
			t.errorIs(err, platform.ErrInvalid, "ops."+c.op, "it takes", "not "+x.String())
		}
	}
}

func bucketsPad(t *caseEnv, of samples) {
	const length, size = 5, 8
	fill, _ := lo.Find(of.values, func(v sample) bool { return v.fitsFloat64() && v.float != 0 })
	f := t.newStep(single(func(s *scope, x *tensor) *tensor { return ops.Cast(s, x, of.dtype) }))
	f.buckets = &runner.Buckets{Sizes: []int{size}, Inputs: []runner.Padding{{Fill: fill.float}}}
	for first := range 2 {
		want := slices.Concat(of.from(first, length), bytes.Repeat(fill.bytes, size-length))
		t.expectBytes(of, f.call(of.tensor(t, first, length)), want)
	}
}

func collectivesCarryEveryType(t *caseEnv) {
	const n = 9
	unreducible := kernel.NewDTypeSet(platform.Int16, platform.Uint16, platform.Float8E4M3, platform.Float8E5M2)
	c := t.join(t.stream, collective.Config{Size: 1})
	for _, of := range t.supportedSamples() {
		x := of.tensor(t, 0, n)
		moved := t.resultOf(func(s *scope) *tensor { return c.AllGather(s, c.Broadcast(s, x, 0)) })
		t.expectBytes(of, moved, of.from(0, n))

		for _, how := range []collective.Reduction{collective.Sum, collective.Max} {
			reduce := func(s *scope) *tensor { return c.AllReduce(s, x, how) }
			if unreducible.Has(of.dtype) || of.dtype == platform.Bool && how == collective.Sum {
				t.errorIs(t.do(t.stream, func(s *scope) { reduce(s) }), platform.ErrInvalid, of.dtype.String())
			} else {
				t.expectBytes(of, t.resultOf(reduce), of.from(0, n))
			}
		}
	}
}
