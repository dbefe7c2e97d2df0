package onnx

import (
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// A probe calls an operation with valid shapes, so that only the type of x can be wrong. x is 1×1×1, and zero.
type probe func(s *scope, x *tensor)

// operationProbes has a probe for each function of package ops, by name.
func operationProbes() map[string]probe {
	probes := irregularProbes()
	for name, f := range map[string]unaryFunc{
		"Abs": ops.Abs, "Acos": ops.Acos, "Acosh": ops.Acosh, "Asin": ops.Asin, "Asinh": ops.Asinh, "Atan": ops.Atan,
		"Atanh": ops.Atanh, "Ceil": ops.Ceil, "Cos": ops.Cos, "Cosh": ops.Cosh, "Erf": ops.Erf, "Exp": ops.Exp,
		"Expm1": ops.Expm1, "Floor": ops.Floor, "GELU": ops.GELU, "GELUTanh": ops.GELUTanh,
		"HardSigmoid": ops.HardSigmoid, "HardSwish": ops.HardSwish, "IsInf": ops.IsInf, "IsNaN": ops.IsNaN,
		"Log": ops.Log, "Log1p": ops.Log1p, "Mish": ops.Mish, "Neg": ops.Neg, "Not": ops.Not, "ReLU": ops.ReLU,
		"Reciprocal": ops.Reciprocal, "Round": ops.Round, "Rsqrt": ops.Rsqrt, "SiLU": ops.SiLU,
		"Sigmoid": ops.Sigmoid, "Sign": ops.Sign, "Sin": ops.Sin, "Sinh": ops.Sinh, "Softplus": ops.Softplus,
		"Sqrt": ops.Sqrt, "Tan": ops.Tan, "Tanh": ops.Tanh, "Trunc": ops.Trunc,
	} {
		probes[name] = func(s *scope, x *tensor) { f(s, x) }
	}
	for name, f := range map[string]binaryFunc{
		"Add": ops.Add, "And": ops.And, "Div": ops.Div, "Equal": ops.Equal, "Greater": ops.Greater,
		"GreaterEqual": ops.GreaterEqual, "Less": ops.Less, "LessEqual": ops.LessEqual, "MatMul": ops.MatMul,
		"MatMulTF32": ops.MatMulTF32, "Maximum": ops.Maximum, "Minimum": ops.Minimum, "Mod": ops.Mod, "Mul": ops.Mul,
		"NotEqual": ops.NotEqual, "Or": ops.Or, "Pow": ops.Pow, "Rem": ops.Rem, "ShiftLeft": ops.ShiftLeft,
		"ShiftRight": ops.ShiftRight, "Sub": ops.Sub, "Xor": ops.Xor,
	} {
		probes[name] = func(s *scope, x *tensor) { f(s, x, x) }
	}
	for name, f := range map[string]func(s *scope, x *tensor, dim int) *tensor{
		"ArgMax": ops.ArgMax, "ArgMin": ops.ArgMin, "CumSum": ops.CumSum, "LogSoftmax": ops.LogSoftmax,
		"Max": ops.Max, "Softmax": ops.Softmax, "Sum": ops.Sum,
	} {
		probes[name] = func(s *scope, x *tensor) { f(s, x, 0) }
	}
	for name, f := range map[string]func(s *scope, x *tensor, list ...int) *tensor{
		"Flip": ops.Flip, "ReduceMax": ops.ReduceMax, "ReduceMean": ops.ReduceMean, "ReduceMin": ops.ReduceMin,
		"ReduceProd": ops.ReduceProd, "ReduceSum": ops.ReduceSum, "Reshape": ops.Reshape,
	} {
		probes[name] = func(s *scope, x *tensor) { f(s, x, 1) }
	}
	return probes
}

// irregularProbes has the operations whose signatures are their own.
func irregularProbes() map[string]probe {
	like := func(s *scope, x *tensor, shape ...int) *tensor { return s.Zeros(x.DType(), shape...) }
	index := func(s *scope) *tensor { return s.Zeros(platform.Int64, 1, 1, 1) }
	layer := func(s *scope, x *tensor, gates int) ops.RecurrentConfig {
		return ops.RecurrentConfig{InputWeight: like(s, x, gates, 1), HiddenWeight: like(s, x, gates, 1)}
	}
	pool := ops.PoolConfig{Size: []int{1}}
	norm := ops.NormConfig{}
	return map[string]probe{
		"AddScalar":       func(s *scope, x *tensor) { ops.AddScalar(s, x, 1) },
		"Attention":       func(s *scope, x *tensor) { ops.Attention(s, x, x, x, ops.AttentionConfig{}) },
		"AvgPool":         func(s *scope, x *tensor) { ops.AvgPool(s, x, pool) },
		"BatchNorm":       func(s *scope, x *tensor) { ops.BatchNorm(s, x, like(s, x, 1), like(s, x, 1), norm) },
		"BottomK":         func(s *scope, x *tensor) { ops.BottomK(s, x, 1, 0) },
		"Cast":            func(s *scope, x *tensor) { ops.Cast(s, x, platform.Float32) },
		"Clamp":           func(s *scope, x *tensor) { ops.Clamp(s, x, x, x) },
		"Concat":          func(s *scope, x *tensor) { ops.Concat(s, 0, x, x) },
		"Conv":            func(s *scope, x *tensor) { ops.Conv(s, x, x, nil, ops.ConvConfig{}) },
		"ConvTranspose":   func(s *scope, x *tensor) { ops.ConvTranspose(s, x, x, nil, ops.ConvConfig{}) },
		"Copy":            func(s *scope, x *tensor) { ops.Copy(s, like(s, x, 1, 1, 1), x) },
		"ELU":             func(s *scope, x *tensor) { ops.ELU(s, x, 1) },
		"Fill":            func(s *scope, x *tensor) { ops.Fill(s, x, 1) },
		"Full":            func(s *scope, x *tensor) { ops.Full(s, x.DType(), 1) },
		"GRU":             func(s *scope, x *tensor) { ops.GRU(s, x, layer(s, x, 3), nil) },
		"Gather":          func(s *scope, x *tensor) { ops.Gather(s, like(s, x, 1, 1), index(s)) },
		"GatherElements":  func(s *scope, x *tensor) { ops.GatherElements(s, x, 0, index(s)) },
		"GatherND":        func(s *scope, x *tensor) { ops.GatherND(s, x, index(s), 0) },
		"GroupNorm":       func(s *scope, x *tensor) { ops.GroupNorm(s, x, 1, norm) },
		"LSTM":            func(s *scope, x *tensor) { ops.LSTM(s, x, layer(s, x, 4), nil, nil) },
		"LayerNorm":       func(s *scope, x *tensor) { ops.LayerNorm(s, x, -1, norm) },
		"LeakyReLU":       func(s *scope, x *tensor) { ops.LeakyReLU(s, x, 1) },
		"Linear":          func(s *scope, x *tensor) { ops.Linear(s, x, like(s, x, 1, 1), nil, nil) },
		"MaxPool":         func(s *scope, x *tensor) { ops.MaxPool(s, x, pool) },
		"MulScalar":       func(s *scope, x *tensor) { ops.MulScalar(s, x, 1) },
		"Normal":          func(s *scope, x *tensor) { ops.Normal(s, ops.Seed(s, 1), x.DType(), 1) },
		"Pad":             func(s *scope, x *tensor) { ops.Pad(s, x, ops.PadConfig{Before: []int{1}}) },
		"RMSNorm":         func(s *scope, x *tensor) { ops.RMSNorm(s, x, -1, norm) },
		"Range":           func(s *scope, x *tensor) { ops.Range(s, x.DType(), 0, 1, 2) },
		"Resize":          func(s *scope, x *tensor) { ops.Resize(s, x, ops.ResizeConfig{Size: []int{2}}) },
		"ScaleAdd":        func(s *scope, x *tensor) { ops.ScaleAdd(s, 1, x, x) },
		"ScatterElements": func(s *scope, x *tensor) { ops.ScatterElements(s, x, 0, index(s), x, ops.ScatterReplace) },
		"ScatterND": func(s *scope, x *tensor) {
			ops.ScatterND(s, like(s, x, 1, 1), index(s), x, ops.ScatterReplace)
		},
		"SlidingWindows": func(s *scope, x *tensor) { ops.SlidingWindows(s, x, 0, 1, 1) },
		"Take":           func(s *scope, x *tensor) { ops.Take(s, x, 0, index(s)) },
		"TopK":           func(s *scope, x *tensor) { ops.TopK(s, x, 1, 0) },
		"Uniform":        func(s *scope, x *tensor) { ops.Uniform(s, ops.Seed(s, 1), x.DType(), 1) },
		"Where":          func(s *scope, x *tensor) { ops.Where(s, s.Zeros(platform.Bool), x, x) },
	}
}
