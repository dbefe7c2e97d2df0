package conformance

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// A refusal is a call that has to fail.
type refusal struct {
	op, saying string
	step       func(*scope)
	// site is the file and the line of the call.
	site string
}

// refused must be called on the line on which the step calls the operation.
func refused(op, saying string, step func(*scope)) refusal {
	_, _, line, _ := runtime.Caller(1)
	return refusal{op, saying, step, fmt.Sprintf("case_ops_invalid.go:%d:", line)}
}

func wrongOperands(t *caseEnv) {
	zeros := func(dtype platform.DType, shape ...int) *tensor {
		return t.resultOf(func(s *scope) *tensor { return s.Zeros(dtype, shape...) })
	}
	x, m, cube, none := zeros(f32, 2), zeros(f32, 2, 3), zeros(f32, 2, 3, 4), zeros(f32, 0)
	wide := zeros(f32, 3, 4, 5)
	n, tuples := zeros(i32, 2), zeros(i32, 1, 3)
	var (
		norm    = ops.NormConfig{Weight: x}
		bare    ops.NormConfig
		masked  = ops.AttentionConfig{Mask: m}
		plain   = ops.AttentionConfig{}
		conv    = ops.ConvConfig{}
		pool    = ops.PoolConfig{Size: ints(5)}
		layer   = ops.RecurrentConfig{InputWeight: m, HiddenWeight: m}
		twoWay  = ops.RecurrentConfig{InputWeight: m, HiddenWeight: m, Bidirectional: true, Reverse: true}
		reflect = ops.PadConfig{Before: ints(1), Mode: ops.PadReflect}
		cubic   = ops.ResizeConfig{Size: ints(3), Mode: ops.ResizeCubic}
	)
	for _, c := range []refusal{
		refused("Add", "[f32[2] f32[2 3]] do not broadcast", func(s *scope) { ops.Add(s, x, m) }),
		refused("Pow", "[f32[2] f32[2 3]] do not broadcast", func(s *scope) { ops.Pow(s, x, m) }),
		refused("Less", "f32[2] and i32[2] differ in type", func(s *scope) { ops.Less(s, x, n) }),
		refused("Tanh", "or f64, not i32[2]", func(s *scope) { ops.Tanh(s, n) }),
		refused("Not", "or integers, not f32[2]", func(s *scope) { ops.Not(s, x) }),
		refused("Where", "bool, not f32[2]", func(s *scope) { ops.Where(s, x, x, x) }),
		refused("Clamp", "[f32[2 3] f32[2]] do not broadcast", func(s *scope) { ops.Clamp(s, m, nil, x) }),
		refused("AddScalar", "i32 cannot hold 0.5", func(s *scope) { ops.AddScalar(s, n, 0.5) }),
		refused("Full", "u8 cannot hold 256", func(s *scope) { ops.Full(s, u8, 256) }),
		refused("Range", "[-1]", func(s *scope) { ops.Range(s, f32, 0, 1, -1) }),
		refused("Uniform", "[2 -1]", func(s *scope) { ops.Uniform(s, ops.Seed(s, 1), f32, 2, -1) }),
		refused("Normal", "i32[2] is not a state", func(s *scope) { ops.Normal(s, n, f32, 2) }),

		refused("Fill", "i32[2] cannot hold 0.5", func(s *scope) { ops.Fill(s, n, 0.5) }),
		refused("Copy", "f32[2] and i32[2] differ in type", func(s *scope) { ops.Copy(s, x, n) }),
		refused("Copy", "f32[2 3] to the shape of f32[2]", func(s *scope) { ops.Copy(s, x, m) }),
		refused("Cast", "cannot have dtype", func(s *scope) { ops.Cast(s, x, 99) }),
		refused("Reshape", "f32[2 3] do not fill the shape [4 -1]", func(s *scope) { ops.Reshape(s, m, 4, -1) }),
		refused("Flip", "of f32[2 3] twice", func(s *scope) { ops.Flip(s, m, 1, -1) }),
		refused("SlidingWindows", "has no windows of 4", func(s *scope) { ops.SlidingWindows(s, m, 1, 4, 1) }),
		refused("Concat", "f32[2 3] and f32[2] differ", func(s *scope) { ops.Concat(s, 0, m, x) }),
		refused("Concat", "no tensors", func(s *scope) { ops.Concat(s, 0) }),
		refused("Pad", "f32[0] has no elements", func(s *scope) { ops.Pad(s, none, reflect) }),
		refused("Resize", "or f64, not i32[2]", func(s *scope) { ops.Resize(s, n, cubic) }),

		refused("Gather", "must be i32 or i64, not f32[2]", func(s *scope) { ops.Gather(s, m, x) }),
		refused("Take", "f32[2 3] has no dimension -3", func(s *scope) { ops.Take(s, m, -3, n) }),
		refused("GatherElements", "the rank of f32[2 3]", func(s *scope) { ops.GatherElements(s, m, 0, n) }),
		refused("GatherND", "i32[1 3] are not tuples", func(s *scope) { ops.GatherND(s, m, tuples, 0) }),
		refused("ScatterElements", "updates are f32[2 3]", func(s *scope) { ops.ScatterElements(s, x, 0, n, m, 0) }),
		refused("ScatterND", "updates are f32[2]", func(s *scope) { ops.ScatterND(s, m, n, x, 0) }),

		refused("Sum", "f32[2 3] has no dimension 2", func(s *scope) { ops.Sum(s, m, 2) }),
		refused("Max", "f32[0] is empty", func(s *scope) { ops.Max(s, none, 0) }),
		refused("ArgMin", "f32[0] is empty", func(s *scope) { ops.ArgMin(s, none, 0) }),
		refused("ReduceMean", "of f32[2 3] twice", func(s *scope) { ops.ReduceMean(s, m, 0, 0) }),
		refused("CumSum", "f32[2] has no dimension 1", func(s *scope) { ops.CumSum(s, x, 1) }),
		refused("TopK", "f32[2 3] does not have 4", func(s *scope) { ops.TopK(s, m, 4, 1) }),
		refused("Softmax", "not i32[2]", func(s *scope) { ops.Softmax(s, n, 0) }),
		refused("LayerNorm", "f32[2] must broadcast to [2 3]", func(s *scope) { ops.LayerNorm(s, m, -1, norm) }),
		refused("GroupNorm", "f32[2 3] do not make 2 groups", func(s *scope) { ops.GroupNorm(s, m, 2, bare) }),
		refused("BatchNorm", "each channel of f32[2 3]", func(s *scope) { ops.BatchNorm(s, m, x, x, bare) }),

		refused("MatMul", "f32[2 3] and f32[2 3] are not m×k", func(s *scope) { ops.MatMul(s, m, m) }),
		refused("MatMul", "f32[2 3 4] and f32[3 4 5] do not", func(s *scope) { ops.MatMul(s, cube, wide) }),
		refused("MatMul", "a is nil", func(s *scope) { ops.Softmax(s, ops.MatMul(s, nil, ops.Gather(s, m, n)), 0) }),
		refused("Linear", "f32[2] and f32[2 3] are not", func(s *scope) { ops.Linear(s, x, m, nil, ops.GELU) }),
		refused("Linear", "the bias is f32[0]", func(s *scope) { ops.Linear(s, m, m, none, nil) }),
		refused("Attention", "the keys f32[3 4 5]", func(s *scope) { ops.Attention(s, cube, wide, wide, plain) }),
		refused("Attention", "the mask f32[2 3]", func(s *scope) { ops.Attention(s, cube, cube, cube, masked) }),
		refused("Conv", "f32[2 3 4] has 3 channels", func(s *scope) { ops.Conv(s, cube, wide, nil, conv) }),
		refused("ConvTranspose", "the bias is f32[2]", func(s *scope) { ops.ConvTranspose(s, cube, wide, x, conv) }),
		refused("MaxPool", "dimension 2 of f32[2 3 4]", func(s *scope) { ops.MaxPool(s, cube, pool) }),
		refused("AvgPool", "f32[2 3] is not batch", func(s *scope) { ops.AvgPool(s, m, pool) }),
		refused("LSTM", "the hidden weight is f32[2 3]", func(s *scope) { ops.LSTM(s, cube, layer, nil, nil) }),
		refused("GRU", "f32[2 3] is not steps", func(s *scope) { ops.GRU(s, m, layer, nil) }),
		refused("GRU", "a layer cannot be both", func(s *scope) { ops.GRU(s, cube, twoWay, nil) }),
	} {
		err := t.do(t.stream, c.step)
		t.errorIs(err, platform.ErrInvalid, "ops."+c.op+" at ", c.site)
		withoutDevices := strings.ReplaceAll(err.Error(), " on "+t.device.String(), "")
		t.expect(strings.Contains(withoutDevices, c.saying), "the error does not say %q: %v", c.saying, err)
	}
}

var errOnlyRecorded = errors.New("the step was only to be recorded")

// onlyRecord returns a step's error. It records the step and then gives up, so nothing is allocated, compiled or run.
func (t *caseEnv) onlyRecord(step func(*scope)) (err error) {
	record := func(s *scope, _ []*tensor) ([]*tensor, error) {
		step(s)
		err = s.Err()
		return nil, errOnlyRecorded
	}
	_, captureErr := t.platform.Capture(t.ctx, t.stream, platform.CaptureConfig{Step: record})
	if err == nil && !errors.Is(captureErr, errOnlyRecorded) {
		return captureErr
	}
	return err
}

// expectRefusedOrTaken expects no error, or one in which the operation refuses its arguments.
func (t *caseEnv) expectRefusedOrTaken(err error, op string) {
	if err != nil {
		t.errorIs(err, platform.ErrInvalid, "ops."+op+" at ", "case_ops")
	}
}

// hugeLength is more than any loop could count to.
const hugeLength = 1 << 40

// This takes the first row of each operation, and replaces each operand in turn with tensors that it does not expect.
func oddOperandsNeverPanic(t *caseEnv) {
	shapes := [][]int{{}, {0}, {1, 1}, {0, 0, 0}, {hugeLength, 0}, {1, 0, hugeLength}, slices.Repeat(ints(1), 8)}
	supported := lo.Filter(rowsOf(opTables()), func(row opRow, _ int) bool { return t.supportsRow(row) })
	for _, row := range t.placeRows(lo.UniqBy(supported, func(row opRow) string { return row.op })) {
		// with calls the operation with another tensor for some of its operands.
		with := func(other func(*scope) *tensor, places ...int) error {
			return t.onlyRecord(func(s *scope) {
				in := slices.Clone(row.in)
				for _, i := range places {
					in[i] = other(s)
				}
				row.run(s, in)
			})
		}
		for i, x := range row.in {
			err := with(func(*scope) *tensor { return new(tensor) }, i)
			t.errorIs(err, platform.ErrInvalid, "ops."+row.op+" at ", "is nil")
			t.expectRefusedOrTaken(with(func(*scope) *tensor { return nil }, i), row.op)
			t.expectRefusedOrTaken(with(func(s *scope) *tensor { return s.Empty(u8, x.Shape()...) }, i), row.op)
			for _, shape := range shapes {
				odd := func(s *scope) *tensor { return s.Empty(lo.CoalesceOrEmpty(x.DType(), f32), shape...) }
				t.expectRefusedOrTaken(with(odd, i), row.op)
				t.expectRefusedOrTaken(with(odd, lo.Range(i+1)...), row.op)
			}
		}
	}
}

func absurdArgumentsNeverPanic(t *caseEnv) {
	x := upload(t, ramp(0, 8), 2, 2, 2)
	indices := upload(t, make([]int32, 8), 2, 2, 2)
	for _, n := range []int{math.MinInt, -hugeLength, -4, -1, 0, 3, 1 << 30, hugeLength, math.MaxInt} {
		for op, steps := range callsWithArgument(x, indices, n) {
			for _, step := range steps {
				t.expectRefusedOrTaken(t.onlyRecord(step), op)
			}
		}
	}
}

// callsWithArgument returns, by operation, a call for each of its sizes, dimensions and modes, with n in that place.
func callsWithArgument(x, indices *tensor, n int) map[string][]func(*scope) {
	calls := map[string][]func(*scope){}
	add := func(op string, step func(*scope)) { calls[op] = append(calls[op], step) }
	for op, f := range map[string]func(*scope, *tensor, int) *tensor{
		"Sum": ops.Sum, "Max": ops.Max, "ArgMax": ops.ArgMax, "ArgMin": ops.ArgMin, "CumSum": ops.CumSum,
		"Softmax": ops.Softmax, "LogSoftmax": ops.LogSoftmax,
	} {
		add(op, func(s *scope) { f(s, x, n) })
	}
	for op, f := range map[string]func(*scope, *tensor, ...int) *tensor{
		"ReduceSum": ops.ReduceSum, "ReduceMax": ops.ReduceMax, "Flip": ops.Flip, "Reshape": ops.Reshape,
	} {
		add(op, func(s *scope) { f(s, x, n) })
		add(op, func(s *scope) { f(s, x, -1, n, n) })
	}
	add("Full", func(s *scope) { ops.Full(s, f32, 1, n, n) })
	add("Range", func(s *scope) { ops.Range(s, i32, n, n, n) })
	add("Range", func(s *scope) { ops.Range(s, f32, 0, 1, n) })
	add("Normal", func(s *scope) { ops.Normal(s, ops.Seed(s, 1), f32, n, n) })
	add("Concat", func(s *scope) { ops.Concat(s, n, x, x) })
	add("SlidingWindows", func(s *scope) { ops.SlidingWindows(s, x, n, 1, 1) })
	add("SlidingWindows", func(s *scope) { ops.SlidingWindows(s, x, 0, n, 1) })
	add("SlidingWindows", func(s *scope) { ops.SlidingWindows(s, x, 0, 1, n) })
	add("TopK", func(s *scope) { ops.TopK(s, x, n, 0) })
	add("TopK", func(s *scope) { ops.TopK(s, x, 1, n) })
	add("Take", func(s *scope) { ops.Take(s, x, n, indices) })
	add("GatherElements", func(s *scope) { ops.GatherElements(s, x, n, indices) })
	add("GatherND", func(s *scope) { ops.GatherND(s, x, indices, n) })
	add("ScatterElements", func(s *scope) { ops.ScatterElements(s, x, n, indices, x, ops.ScatterAdd) })
	add("ScatterElements", func(s *scope) { ops.ScatterElements(s, x, 0, indices, x, ops.ScatterMode(n)) })
	add("LayerNorm", func(s *scope) { ops.LayerNorm(s, x, n, ops.NormConfig{}) })
	add("GroupNorm", func(s *scope) { ops.GroupNorm(s, x, n, ops.NormConfig{}) })
	add("Attention", func(s *scope) { ops.Attention(s, x, x, x, causalAfter(n)) })

	one := ints(n)
	for _, cfg := range []ops.PadConfig{
		{Before: one}, {After: one, Mode: ops.PadReflect}, {Before: one, After: ints(-n)}, {Mode: ops.PadMode(n)},
	} {
		add("Pad", func(s *scope) { ops.Pad(s, x, cfg) })
	}
	for _, cfg := range []ops.ResizeConfig{{Size: one}, {Size: ints(n, n)}, {Size: ints(3), Mode: ops.ResizeMode(n)}} {
		add("Resize", func(s *scope) { ops.Resize(s, x, cfg) })
	}
	for _, cfg := range []ops.ConvConfig{
		{Stride: one}, {Dilation: one}, {Padding: one}, {PaddingAfter: one}, {OutputPadding: one}, {Groups: n},
		{Stride: ints(n, n)}, {Stride: one, Dilation: one, Padding: one},
	} {
		add("Conv", func(s *scope) { ops.Conv(s, x, x, nil, cfg) })
		add("ConvTranspose", func(s *scope) { ops.ConvTranspose(s, x, x, nil, cfg) })
	}
	for _, cfg := range []ops.PoolConfig{
		{}, {Size: one, Ceil: true}, {Size: ints(2), Stride: one}, {Size: one, Dilation: one, Padding: one},
	} {
		add("MaxPool", func(s *scope) { ops.MaxPool(s, x, cfg) })
		add("AvgPool", func(s *scope) { ops.AvgPool(s, x, cfg) })
	}
	return calls
}

// No operation takes time in proportion to the dimensions of a tensor that has no elements.
func hugeEmptyTensors(t *caseEnv) {
	const huge = hugeLength
	indices := upload(t, []int32{0})
	t.noError(t.do(t.stream, func(s *scope) {
		tall := s.Empty(f32, huge, 0)
		wide := s.Empty(f32, 0, huge)
		none := s.Empty(f32, 0, 0)
		for _, x := range []*tensor{tall, wide} {
			passOverEmpty(s, x)
		}
		ops.Sum(s, tall, 0)
		ops.Max(s, tall, 0)
		ops.ArgMax(s, wide, 1)
		ops.ReduceMean(s, wide, 1)
		ops.TopK(s, wide, huge, 1)
		ops.MatMul(s, tall, none)
		ops.MatMul(s, none, wide)
		ops.MatMul(s, wide, tall)
		ops.Linear(s, tall, none, nil, ops.GELU)
		ops.Gather(s, tall, indices)
		ops.Gather(s, indices, s.Empty(i32, huge, 0))
		ops.Take(s, wide, 1, indices)
		ops.GatherND(s, tall, s.View(indices, platform.Unsqueeze(0)), 0)
		ops.Resize(s, wide, ops.ResizeConfig{Size: ints(huge + 1), Mode: ops.ResizeCubic})

		long := s.Empty(f32, 0, 1, huge)
		filter := s.Zeros(f32, 1, 1, 3)
		ops.Conv(s, long, filter, nil, ops.ConvConfig{})
		ops.MaxPool(s, long, ops.PoolConfig{Size: ints(2)})
		heads := s.Empty(f32, 0, huge, 1)
		ops.Attention(s, heads, heads, heads, ops.AttentionConfig{})
		weight := s.Zeros(f32, 3, 1)
		ops.GRU(s, s.Empty(f32, huge, 0, 1), ops.RecurrentConfig{InputWeight: weight, HiddenWeight: weight}, nil)
	}))
	t.noError(t.stream.Sync(t.ctx))
}

// passOverEmpty calls the operations that take an empty matrix of either shape.
func passOverEmpty(s *scope, x *tensor) {
	for dim := range 2 {
		indices := s.Empty(i32, x.Shape()...)
		ops.Softmax(s, x, dim)
		ops.LogSoftmax(s, x, dim)
		ops.LayerNorm(s, x, dim, ops.NormConfig{})
		ops.CumSum(s, x, dim)
		ops.Concat(s, dim, x, x)
		ops.GatherElements(s, x, dim, indices)
		ops.ScatterElements(s, x, dim, indices, x, ops.ScatterAdd)
	}
	ops.Fill(s, x, 1)
	ops.Copy(s, x, ops.Add(s, x, ops.Tanh(s, x)))
	ops.Maximum(s, x, ops.Sqrt(s, x))
	ops.Cast(s, x, i32)
	ops.Flip(s, x)
	ops.Pad(s, x, ops.PadConfig{})
	ops.GroupNorm(s, x, 1, ops.NormConfig{})
	ops.Normal(s, ops.Seed(s, 1), f32, x.Shape()...)
}
