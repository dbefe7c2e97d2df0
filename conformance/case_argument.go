package conformance

import (
	"math"
	"slices"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

var (
	flattenedKernels = requirement{"structs, tables and symbols in C++ or Go", func(t *caseEnv) bool {
		return t.caps.GoBodies || t.caps.FlattenedKernels && t.compiles()
	}}
	compilerOrBodies = requirement{"a compiler", func(t *caseEnv) bool { return t.caps.GoBodies || t.compiles() }}
)

// These cases pass arguments that are not one tensor or scalar each. Each makes several calls, with other tensors, so
// that it covers the eager run, the capture and patched replays.
func argumentCases() []testCase {
	return []testCase{
		define("device/struct-arguments", structArguments, opsKernels, flattenedKernels),
		define("device/optional-tensors", optionalTensors, opsKernels, flattenedKernels),
		define("device/tables-of-tensors", tablesOfTensors, opsKernels, flattenedKernels),
		define("pool/indirect-tensors-stay-alive", indirectTensorsStayAlive, opsKernels, flattenedKernels),
		define("device/symbols", symbols, opsKernels, flattenedKernels),
		define("device/symbols-across-streams", symbolsAcrossStreams, opsKernels, flattenedKernels),
		define("failure/wrong-structs-and-symbols-are-refused", wrongStructsAndSymbolsAreRefused,
			opsKernels, flattenedKernels, checksCode),
		define("ops/bit-cast", bitCast, opsKernels, compilerOrBodies),
		define("pass/fusion-of-random-bit-casts", fusionOfRandomBitCasts, graphs, opsKernels, generatedKernels),
	}
}

// callValues has a value for each of enough calls to make a capture, a replay, and a replay with other addresses.
var callValues = []float32{1, 2, 3, 4}

func structArguments(t *caseEnv) {
	k := jobKernel()
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		out := s.Empty(platform.Float32, 4)
		terms := [2]term{{300, x}, {-2, t.affine(s, 1, x, 1)}}
		s.Launch(k, block(4, 0), 1000, job{-1, terms, []float32{1, 2, 3, 4}, out, 0.5, 200}, true, complex64(7+3i))
		return out
	}))
	for _, v := range callValues {
		want := func(x, scale float32) float32 { return -(300*x-2*(x+1))*scale + 1204.5 }
		t.expectValues(f.call(t.vector(v, 0, -v, 5)), want(v, 1), want(0, 2), want(-v, 3), want(5, 4))
	}
}

func optionalTensors(t *caseEnv) {
	k := addIfGivenKernel()
	f := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		out := []*tensor{s.Empty(platform.Float32, 2), s.Empty(platform.Float32, 2)}
		s.Launch(k, block(2, 0), out[0], in[0], nil)
		s.Launch(k, block(2, 0), out[1], in[0], in[1])
		return out, nil
	})
	for _, v := range callValues {
		out := f.on(t.stream, t.vector(v, 1), t.vector(10, 10*v))
		t.expectValues(out[0], v, 1)
		t.expectValues(out[1], v+10, 1+10*v)
	}
}

func tablesOfTensors(t *caseEnv) {
	const temporaries = 40 // more than one launch writes into a table
	k := runningSumsKernel()
	f := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		xs := []*tensor{in[0], nil}
		for i := range temporaries {
			xs = append(xs, t.affine(s, 1, in[0], float32(i)))
		}
		outs := make([]*tensor, len(xs))
		for i := range outs {
			outs[i] = s.Empty(platform.Float32, 2)
		}
		s.Launch(k, block(2, 0), outs, xs, len(xs))
		s.Launch(k, block(2, 0), nil, nil, 0)
		return []*tensor{outs[1], t.sum(s, outs[2], outs[len(outs)-1])}, nil
	})
	for _, v := range callValues {
		want := func(x float32) float32 { return 2*x + (temporaries+1)*x + temporaries*(temporaries-1)/2 }
		out := f.on(t.stream, t.vector(v, -v))
		t.expectValues(out[0], v, -v)
		t.expectValues(out[1], want(v), want(-v))
	}
}

// Without the declaration, the pool would give the noted tensors' bytes to the temporaries that follow them.
func indirectTensorsStayAlive(t *caseEnv) {
	note, multiply := notingKernels()
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		a, b := t.affine(s, 1, x, 0), t.affine(s, 1, x, 2)
		notes := s.Empty(platform.Int64, 2)
		s.Launch(note, block(1, 0), notes, a, b)
		later := t.sum(s, t.affine(s, 0, x, 100), t.affine(s, 0, x, 200))
		out := s.Empty(platform.Float32, 3)
		s.Launch(multiply, block(3, 0), out, notes, []*tensor{a, b})
		return t.sum(s, out, later)
	}))
	for _, v := range callValues {
		t.expectValues(f.call(t.vector(v, 2, 3)), 300+v*(v+2), 308, 315)
	}
}

// coefficientsStep launches one kernel twice, with nothing but its symbols in common.
func (t *caseEnv) coefficientsStep() platform.Step {
	k := coefficientsKernel()
	return func(s *scope, in []*tensor) (out []*tensor, _ error) {
		x := in[0]
		for _, coefficients := range []*tensor{in[1], t.affine(s, -1, in[1], 0)} {
			y, total := s.Empty(platform.Float32, x.Len()), s.Zeros(platform.Float32, 1)
			s.Launch(k, block(1, 0), y, x, x.Len(), coefficients, total)
			out = append(out, y, total)
		}
		return out, nil
	}
}

func symbols(t *caseEnv) {
	f := t.newStep(t.coefficientsStep())
	x := t.vector(1, 2)
	for _, v := range callValues {
		out := f.on(t.stream, x, t.vector(v, 10))
		t.expectValues(out[0], v+10, 2*v+10)
		t.expectValues(out[1], 3*v+20)
		t.expectValues(out[2], -v-10, -2*v-10)
		t.expectValues(out[3], -3*v-20)
	}
}

func symbolsAcrossStreams(t *caseEnv) {
	const callers, calls, length = 4, 25, 2000
	step := t.coefficientsStep()
	x := upload(t, slices.Repeat([]float32{1}, length))
	t.parallel(callers, func(caller int) {
		stream, f := t.newStream(), t.newStep(step)
		var totals []*tensor
		for call := range calls {
			in := []*tensor{x, t.vector(float32(caller), float32(call))}
			if caller%2 == 0 {
				totals = append(totals, f.on(stream, in...)[1])
			} else {
				totals = append(totals, t.own(stream.Run(t.ctx, step, in...))[1])
			}
		}
		for call, total := range totals {
			t.expectValuesOn(stream, total, float32(length*(caller+call)))
		}
	})
}

func wrongStructsAndSymbolsAreRefused(t *caseEnv) {
	short := jobKernel()
	short.Params[1] = kernel.Struct("job", short.Params[1].Fields()[:4]...)
	t.errorIs(t.device.Load(short), platform.ErrInvalid, "parameter 1")

	misnamed := coefficientsKernel()
	misnamed.Params[3].Name = "weights"
	t.errorIs(t.device.Load(misnamed), platform.ErrInvalid, "weights")

	_, err := t.stream.Run(t.ctx, t.coefficientsStep(), t.vector(1), t.vector(1, 2, 3))
	t.errorIs(err, platform.ErrInvalid, "12 bytes", "coefficients")
}

// The work on either side of each cast could be fused, and must still see the bits.
func bitCast(t *caseEnv) {
	f := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		bits := s.View(ops.Add(s, in[0], in[0]), platform.BitCast(platform.Int32))
		next := s.View(ops.AddScalar(s, bits, 1), platform.BitCast(platform.Float32))
		halves := s.View(ops.Neg(s, next), platform.BitCast(platform.BFloat16), platform.Reshape(2, 2))
		upper := ops.Cast(s, s.View(halves, platform.Index(1, 1)), platform.Float32)
		return []*tensor{next, upper, s.View(in[0], platform.BitCast(platform.Int64))}, nil
	})
	for _, v := range callValues {
		out := f.on(t.stream, t.vector(v, 8))
		t.expectValues(out[0], math.Nextafter32(2*v, 100), math.Nextafter32(16, 100))
		t.expectValues(out[1], -2*v, -16)
		joined := int64(math.Float32bits(8))<<32 | int64(math.Float32bits(v))
		expectEqual(t, read[int64](t, t.stream, out[2]), []int64{joined})
	}
}
