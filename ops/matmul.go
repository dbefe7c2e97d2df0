package ops

import (
	"slices"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

// MatMul returns the product of an m×k matrix and a k×n one. Any dimensions before those are batches, and are
// broadcast. A vector stands for one row if it is a, and for one column if it is b, and the result then lacks that
// dimension.
//
// A large product of floats goes to cuBLASLt or hipBLAS, where that is installed and each operand has adjacent elements
// along its rows or its columns. The rest go to generated kernels. Float32 operands keep all their bits.
func MatMul(s *platform.Scope, a, b *platform.Tensor) *platform.Tensor {
	return begin(s, "MatMul").matMul(a, b, false)
}

// MatMulTF32 is [MatMul], but lets float32 operands be rounded to 10 bits of fraction first, so
// that tensor cores can take them.
func MatMulTF32(s *platform.Scope, a, b *platform.Tensor) *platform.Tensor {
	return begin(s, "MatMulTF32").matMul(a, b, a.DType() == platform.Float32)
}

// An Activation is an elementwise operation, such as [GELU].
type Activation func(s *platform.Scope, x *platform.Tensor) *platform.Tensor

// Linear returns activation(x × weightᵀ + bias). x is … × inputs, weight is outputs × inputs as in PyTorch, and bias
// has an element for each output. The bias and the activation may be nil.
//
// The bias is added before the sum is rounded, unless the product goes to a library that cannot do that, as hipBLAS
// cannot. In a graph, the activation becomes a part of a generated product's kernel.
func Linear(s *platform.Scope, x, weight, bias *platform.Tensor, activation Activation) *platform.Tensor {
	o := begin(s, "Linear")
	o.take("x", x, numbers)
	o.takeLike("weight", weight, x)
	if rankOf(x) == 0 || rankOf(weight) != 2 || x.Dim(-1) != weight.Dim(1) {
		o.refuse("%v and %v are not … × inputs and outputs × inputs", x, weight)
	}
	o.takeShaped("the bias", bias, x, weight.Dim(0))
	if o.refused {
		return nil
	}
	out := o.multiply(x, s.View(weight, platform.Transpose(0, 1)), bias, false)
	if activation == nil {
		return out
	}
	return activation(s, out)
}

func (o *operation) matMul(a, b *platform.Tensor, tf32 bool) *platform.Tensor {
	o.take("a", a, numbers)
	o.takeLike("b", b, a)
	if rankOf(a) == 0 || rankOf(b) == 0 || a.Dim(-1) != b.Dim(max(rankOf(b)-2, 0)) {
		o.refuse("%v and %v are not m×k and k×n", a, b)
	}
	if o.refused {
		return nil
	}
	return o.multiply(a, b, nil, tf32)
}

// A matrixProduct is out = a × b + bias. All but the bias, which may be nil, have at least two dimensions.
type matrixProduct struct {
	out, a, b, bias *platform.Tensor
	tf32            bool
}

func (o *operation) multiply(a, b, bias *platform.Tensor, tf32 bool) *platform.Tensor {
	switch s := o.s; {
	case rankOf(b) == 1:
		return s.View(o.multiply(a, s.View(b, platform.Unsqueeze(1)), bias, tf32), platform.Squeeze(-1))
	case rankOf(a) == 1:
		return s.View(o.multiply(s.View(a, platform.Unsqueeze(0)), b, bias, tf32), platform.Squeeze(-2))
	}
	batches, ok := broadcastShapes(batchesOf(a), batchesOf(b))
	if !ok {
		o.refuse("the batches of %v and %v do not broadcast", a, b)
		return nil
	}
	m := matrixProduct{a: a, b: b, bias: bias, tf32: tf32}
	m.out = o.empty(a.DType(), append(batches, a.Dim(-2), b.Dim(-1))...)
	if o.s.Err() != nil || m.out.Len() == 0 {
		return m.out
	}
	if done := o.multiplyWithLibrary(m); done != nil {
		return done
	}
	if len(batches) == 0 && bias == nil && o.lacksCompilerFor(a) {
		o.multiplyWithoutCompiler(m.out, a, b)
	} else {
		o.launch(m.out, m.write)
	}
	return m.out
}

func batchesOf(t *platform.Tensor) []int { return t.Shape()[:max(rankOf(t)-2, 0)] }

// sharesB reports whether b is the same all along one of the result's batch dimensions.
func (m matrixProduct) sharesB(dim int) bool {
	fromEnd := dim - rankOf(m.out)
	return m.b.Dim(fromEnd) <= 1 || m.b.Layout().Stride(fromEnd) == 0
}

func (m matrixProduct) write(p *program, out codegen.Tensor) {
	// The batches that share b are only more rows.
	batches := batchesOf(m.out)
	rows := m.out.Dim(-2)
	for d, n := range batches {
		if m.sharesB(d) {
			rows *= n
		}
	}
	c := p.contraction(m.a.DType(), rows, m.out.Dim(-1), m.a.Dim(-1))
	batch := make([]index, len(batches))
	for d, n := range batches {
		role := codegen.Outer
		if m.sharesB(d) {
			role = codegen.Row
		}
		batch[d] = c.loop(role, n)
	}
	row := c.loop(codegen.Row, m.out.Dim(-2))
	column := c.loop(codegen.Column, m.out.Dim(-1))
	term := c.loop(codegen.Inner, m.a.Dim(-1))

	a := p.tensor(m.a).Broadcast(slices.Concat(batch, []index{row, term})...).Load()
	b := p.tensor(m.b).Broadcast(slices.Concat(batch, []index{term, column})...).Load()
	out.At(slices.Concat(batch, []index{row, column})...).Store(p.plusBias(c.sum(a, b), m.bias, column))
}
