package ops

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// Fill sets every element of dst, which may be of any type. An integer type must
// be able to hold value exactly, and Bool takes 0 or 1.
func Fill(s *platform.Scope, dst *platform.Tensor, value float64) {
	requireTensor(s, "Fill", "dst", dst)
	bits, err := dst.DType().Bits(value)
	if err != nil {
		refuse(s, "Fill", "%v cannot hold %v", dst, value)
	}
	s.Launch(fillKernel, cover(dst.Len()), dst, int64(bits), dst.Len())
}

var fillKernel = newKernel("fill", func(c *kernel.Call) {
	out := cursorOf(c, 0)
	for i := range out.Layout.Len() {
		copy(out.bytes(i), c.Args[1].Data)
	}
}, ofEveryType(result()), count("bits"), count("n"))

// Copy writes src, broadcast to dst's shape, into dst. They must be of one type,
// and may be any views, even overlapping ones.
func Copy(s *platform.Scope, dst, src *platform.Tensor) {
	requireTensor(s, "Copy", "dst", dst)
	requireTensor(s, "Copy", "src", src)
	if dst.DType() != src.DType() {
		refuse(s, "Copy", "%v and %v differ in type; use ops.Cast", dst, src)
	}
	if dst.Overlaps(src) {
		src = Cast(s, src, src.DType())
	}
	s.Launch(copyKernel, cover(dst.Len()), dst, broadcastTo(s, src, dst.Shape()), dst.Len())
}

var copyKernel = newKernel("copy", func(c *kernel.Call) {
	out, in := cursorOf(c, 0), cursorOf(c, 1)
	for i := range out.Layout.Len() {
		copy(out.bytes(i), in.bytes(i))
	}
}, ofEveryType(result()), ofEveryType(operand("in")), count("n"))

// Cast returns a contiguous copy of x, of another type or its own. A float becomes an
// integer by rounding toward zero and saturating, with NaN giving 0. An integer becomes
// another by keeping its low bits. A value becomes f16 or bf16 by way of float32, and
// becomes true unless it is zero. The 8-bit floats are only for storage, and cannot be
// cast to or from another type.
func Cast(s *platform.Scope, x *platform.Tensor, dtype platform.DType) *platform.Tensor {
	requireTensor(s, "Cast", "x", x)
	if dtype != x.DType() && (storageOnly(dtype) || storageOnly(x.DType())) {
		refuse(s, "Cast", "%v cannot become %v: that float type is only for storage", x, dtype)
	}
	out := s.Empty(dtype, x.Shape()...)
	k := castKernel
	if dtype == x.DType() {
		k = copyKernel
	}
	s.Launch(k, cover(out.Len()), out, x, out.Len())
	return out
}

// storageOnly reports whether dtype is a float that ops.cu cannot convert.
func storageOnly(dtype platform.DType) bool {
	return dtype.IsFloat() && !dtype.IsBasicFloat() && dtype != platform.Float64
}

var castKernel = newKernel("cast", func(c *kernel.Call) {
	out, in := cursorOf(c, 0), cursorOf(c, 1)
	from := in.Layout.DType()
	for i := range out.Layout.Len() {
		switch {
		case from.IsFloat():
			out.StoreFloat64(out.at(i), in.LoadFloat64(in.at(i)))
		case from.IsSigned():
			out.StoreInt(out.at(i), in.LoadInt(in.at(i)))
		default:
			out.StoreUint(out.at(i), in.LoadUint(in.at(i)))
		}
	}
}, ofEveryType(result()), ofEveryType(operand("in")), count("n"))

// Gather returns the rows of table, of any type, that indices name. Its shape is
// that of indices followed by that of a row. An index that is out of range fails an
// assertion, and gives a row of zeros.
func Gather(s *platform.Scope, table, indices *platform.Tensor) *platform.Tensor {
	requireTensor(s, "Gather", "table", table)
	requireTensor(s, "Gather", "indices", indices)
	if indices.DType() != platform.Int32 && indices.DType() != platform.Int64 {
		refuse(s, "Gather", "the indices must be i32 or i64, not %v", indices)
	}
	if table.Layout().Rank() == 0 {
		refuse(s, "Gather", "%v has no rows", table)
		return nil
	}
	row := table.Shape()[1:]
	out := s.Empty(table.DType(), slices.Concat(indices.Shape(), row)...)
	s.Launch(gatherKernel, cover(out.Len()), out, table, indices, lo.Product(row), out.Len())
	return out
}

var gatherKernel = asserting(newKernel("gather", gatherBody,
	ofEveryType(result()), ofEveryType(operand("table")), operand("indices"), count("width"), count("n")))

func gatherBody(c *kernel.Call) {
	out, table, indices := cursorOf(c, 0), cursorOf(c, 1), cursorOf(c, 2)
	width := c.Int(3)
	for i := range out.Layout.Len() {
		row := indices.LoadInt(indices.at(i / width))
		inRange := row >= 0 && row < int64(table.Layout.Dim(0))
		if i%width == 0 {
			c.Assert(i, inRange, "row >= 0 && row < table.shape[0]", "the index is out of range")
		}
		if inRange {
			copy(out.bytes(i), table.bytes(int(row)*width+i%width))
		} else {
			clear(out.bytes(i))
		}
	}
}

func asserting(k *kernel.Kernel) *kernel.Kernel {
	k.Asserts = true
	return k
}
