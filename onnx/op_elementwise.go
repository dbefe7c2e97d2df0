package onnx

import (
	"math"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

type (
	unaryFunc  = func(*scope, *tensor) *tensor
	binaryFunc = func(*scope, *tensor, *tensor) *tensor
)

func elementwiseOperators() map[string]*operator {
	unaries := map[string]unaryFunc{
		"Abs": ops.Abs, "Acos": ops.Acos, "Acosh": ops.Acosh, "Asin": ops.Asin, "Asinh": ops.Asinh, "Atan": ops.Atan,
		"Atanh": ops.Atanh, "BitwiseNot": ops.Not, "Ceil": ops.Ceil, "Erf": ops.Erf, "Floor": ops.Floor,
		"HardSwish": ops.HardSwish, "IsNaN": ops.IsNaN, "Mish": ops.Mish, "Neg": ops.Neg, "Not": ops.Not,
		"Relu": ops.ReLU, "Round": ops.Round, "Sigmoid": ops.Sigmoid, "Sign": ops.Sign, "Softplus": ops.Softplus,
		"Sqrt": ops.Sqrt, "Tanh": ops.Tanh, "Cos": ops.Cos, "Sin": ops.Sin, "Tan": ops.Tan,
	}
	wideUnaries := map[string]unaryFunc{
		"Cosh": ops.Cosh, "Exp": ops.Exp, "Log": ops.Log, "Reciprocal": ops.Reciprocal, "Sinh": ops.Sinh,
	}
	binaries := map[string]binaryFunc{
		"Add": ops.Add, "And": ops.And, "BitwiseAnd": ops.And, "BitwiseOr": ops.Or, "BitwiseXor": ops.Xor,
		"Div": ops.Div, "Equal": ops.Equal, "Greater": ops.Greater, "GreaterOrEqual": ops.GreaterEqual,
		"Less": ops.Less, "LessOrEqual": ops.LessEqual, "Mul": ops.Mul, "Or": ops.Or, "Sub": ops.Sub, "Xor": ops.Xor,
	}
	table := map[string]*operator{
		"BitShift":        {inputs: 2, build: bitShift},
		"Cast":            {inputs: 1, precision: untouched, build: cast},
		"CastLike":        {inputs: 2, precision: untouched, layoutOnly: []int{1}, build: castLike},
		"Celu":            {inputs: 1, build: celu},
		"Clip":            {inputs: 1, optional: 2, build: clip},
		"Dropout":         {inputs: 1, optional: 2, moreOutputs: 1, layoutOnly: []int{1, 2}, build: dropout},
		"Elu":             {inputs: 1, build: withAlpha(ops.ELU, 1)},
		"Gelu":            {inputs: 1, build: gelu},
		"HardSigmoid":     {inputs: 1, build: hardSigmoid},
		"Identity":        {inputs: 1, precision: untouched, build: always(identity)},
		"IsInf":           {inputs: 1, build: isInf},
		"LeakyRelu":       {inputs: 1, build: withAlpha(ops.LeakyReLU, 0.01)},
		"Max":             {inputs: 1, optional: variadic, build: always(combined(ops.Maximum))},
		"Mean":            {inputs: 1, optional: variadic, build: always(mean)},
		"Min":             {inputs: 1, optional: variadic, build: always(combined(ops.Minimum))},
		"Mod":             {inputs: 2, build: mod},
		"PRelu":           {inputs: 2, changedAtOldest: true, build: always(prelu)},
		"Pow":             {inputs: 2, precision: widening, build: always(pow)},
		"Selu":            {inputs: 1, build: selu},
		"Softsign":        {inputs: 1, build: always(inFloat32(softsign))},
		"Sum":             {inputs: 1, optional: variadic, build: always(combined(ops.Add))},
		"ThresholdedRelu": {inputs: 1, build: thresholdedReLU},
		"Where":           {inputs: 3, build: always(choose)},
	}
	table["Dropout"].changedAtOldest = true
	for name, f := range unaries {
		table[name] = &operator{inputs: 1, build: always(applying(f))}
	}
	for name, f := range wideUnaries {
		table[name] = &operator{inputs: 1, precision: widening, build: always(applying(f))}
	}
	for name, f := range binaries {
		table[name] = &operator{inputs: 2, build: always(combined(f))}
	}
	for _, op := range lo.OmitByKeys(table, []string{"Dropout", "Identity"}) { // those give back their input
		op.ordering = elementwise
	}
	return table
}

func identity(c *call) *tensor { return c.in[0] }

func choose(c *call) *tensor { return ops.Where(c.s, c.in[0], c.visible(1), c.visible(2)) }

// visible returns an input. If that is one float which the host knows, it comes from a fill, so that passes see it.
func (c *call) visible(i int) *tensor {
	x, a := c.in[i], c.known(i)
	if a == nil || x.Len() != 1 || a.layout.Len() != 1 || !x.DType().IsFloat() {
		return x
	}
	return ops.Full(c.s, x.DType(), a.Float64s()[0], x.Shape()...)
}

func applying(f unaryFunc) compute { return func(c *call) *tensor { return f(c.s, c.in[0]) } }

// combined applies f to all the inputs, from left to right.
func combined(f binaryFunc) compute {
	return func(c *call) *tensor {
		return lo.Reduce(c.in[1:], func(result, x *tensor, _ int) *tensor { return f(c.s, result, x) }, c.in[0])
	}
}

// inFloat32 keeps an operator that has several steps from rounding a 16-bit float after each.
func inFloat32(f func(c *call, x *tensor) *tensor) compute {
	return func(c *call) *tensor { return c.as(f(c, c.widened(c.in[0])), c.in[0].DType()) }
}

func mean(c *call) *tensor {
	sum := combined(ops.Add)(c)
	return ops.Div(c.s, sum, c.like(sum, float64(len(c.in))))
}

func bitShift(a *attributes) compute {
	a.require("direction")
	shifts := map[string]binaryFunc{"LEFT": ops.ShiftLeft, "RIGHT": ops.ShiftRight}
	return combined(choice(a, "direction", "LEFT", shifts))
}

func mod(a *attributes) compute { return combined(lo.Ternary(a.flag("fmod", false), ops.Rem, ops.Mod)) }

func gelu(a *attributes) compute {
	return applying(choice(a, "approximate", "none", map[string]unaryFunc{"none": ops.GELU, "tanh": ops.GELUTanh}))
}

func withAlpha(f func(*scope, *tensor, float64) *tensor, otherwise float64) func(*attributes) compute {
	return func(a *attributes) compute {
		alpha := a.float("alpha", otherwise)
		return func(c *call) *tensor { return f(c.s, c.in[0], alpha) }
	}
}

func selu(a *attributes) compute {
	alpha, gamma := a.float("alpha", 1.6732631921768188), a.float("gamma", 1.0507010221481323)
	return inFloat32(func(c *call, x *tensor) *tensor { return ops.MulScalar(c.s, ops.ELU(c.s, x, alpha), gamma) })
}

func celu(a *attributes) compute {
	alpha := a.float("alpha", 1)
	return inFloat32(func(c *call, x *tensor) *tensor {
		below := ops.MulScalar(c.s, ops.Expm1(c.s, ops.Div(c.s, x, c.like(x, alpha))), alpha)
		return ops.Add(c.s, ops.ReLU(c.s, x), ops.Minimum(c.s, below, c.like(x, 0)))
	})
}

func hardSigmoid(a *attributes) compute {
	alpha, beta := a.float("alpha", 0.2), a.float("beta", 0.5)
	return inFloat32(func(c *call, x *tensor) *tensor {
		return ops.Clamp(c.s, ops.AddScalar(c.s, ops.MulScalar(c.s, x, alpha), beta), c.like(x, 0), c.like(x, 1))
	})
}

func softsign(c *call, x *tensor) *tensor {
	return ops.Div(c.s, x, ops.AddScalar(c.s, ops.Abs(c.s, x), 1))
}

func thresholdedReLU(a *attributes) compute {
	alpha := a.float("alpha", 1)
	return inFloat32(func(c *call, x *tensor) *tensor {
		return ops.Where(c.s, ops.Greater(c.s, x, c.like(x, alpha)), x, c.like(x, 0))
	})
}

func prelu(c *call) *tensor {
	x, slope := c.in[0], c.in[1]
	return ops.Where(c.s, ops.Less(c.s, x, c.like(x, 0)), ops.Mul(c.s, x, slope), x)
}

func clip(a *attributes) compute {
	if a.opset >= 11 {
		return func(c *call) *tensor { return ops.Clamp(c.s, c.in[0], c.optional(1), c.optional(2)) }
	}
	least, most := a.float("min", -math.MaxFloat32), a.float("max", math.MaxFloat32)
	return func(c *call) *tensor { return ops.Clamp(c.s, c.in[0], c.like(c.in[0], least), c.like(c.in[0], most)) }
}

func isInf(a *attributes) compute {
	negative, positive := a.flag("detect_negative", true), a.flag("detect_positive", true)
	return func(c *call) *tensor {
		x := c.in[0]
		switch {
		case negative && positive:
			return ops.IsInf(c.s, x)
		case negative || positive:
			return ops.Equal(c.s, x, c.like(x, math.Inf(lo.Ternary(positive, 1, -1))))
		default:
			return ops.Full(c.s, platform.Bool, 0, x.Shape()...)
		}
	}
}

// pow takes an exponent of any type, and gives the base's.
func pow(c *call) *tensor {
	base, exponent := c.widened(c.in[0]), c.in[1]
	if known := c.known(1); known != nil && known.layout.Len() == 1 && known.layout.Rank() <= rankOf(base) {
		switch known.Float64s()[0] {
		case 2:
			return c.as(ops.Mul(c.s, base, base), c.in[0].DType())
		case 3:
			return c.as(ops.Mul(c.s, ops.Mul(c.s, base, base), base), c.in[0].DType())
		}
	}
	dtype := base.DType()
	if !dtype.IsFloat() && exponent.DType().IsFloat() {
		dtype = platform.Float64
	}
	return c.as(ops.Pow(c.s, c.as(base, dtype), c.as(exponent, dtype)), c.in[0].DType())
}

func cast(a *attributes) compute {
	a.require("to")
	a.ignore("saturate", "round_mode") // they are for the 8-bit floats
	dtype, lacking := dtypeOf(int64(a.int("to", 1)))
	if lacking != "" {
		a.refuse("%s", lacking)
	}
	return func(c *call) *tensor { return c.castTo(dtype) }
}

func castLike(a *attributes) compute {
	a.ignore("saturate", "round_mode")
	return func(c *call) *tensor { return c.castTo(c.values[1].dtype) }
}

func (c *call) castTo(dtype platform.DType) *tensor {
	c.dtype = dtype
	if c.values[0].dtype == dtype {
		return c.in[0] // which may be narrow
	}
	return c.as(c.in[0], dtype)
}

// dropout does nothing outside training, which [Model.mayTrain] refuses.
func dropout(a *attributes) compute {
	a.ignore("ratio", "seed")
	wantsMask, maskIsBool := a.hasOutput(1), a.opset >= 10
	return func(c *call) *tensor {
		x := c.in[0]
		if wantsMask {
			c.also(ops.Full(c.s, lo.Ternary(maskIsBool, platform.Bool, x.DType()), 1, x.Shape()...))
		}
		return x
	}
}
