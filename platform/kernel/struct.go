package kernel

import (
	"fmt"
	"math/bits"
	"slices"
)

// maxStructAlign is the alignment of the most demanding struct in CUDA's headers, a tensor map.
const maxStructAlign = 128

// members is the contents of a struct or an array.
type members struct {
	fields []Param
	// problem is what was wrong with the declaration, for [Kernel.Validate] to report.
	problem error
}

// Struct declares a struct that is passed by value, and is laid out as C lays it out. Its fields may be scalars,
// tensors, tables, arrays and other structs. If the code's struct says alignas, set Align on the result.
//
// The argument is a Go struct with exported fields in the same order.
func Struct(name string, fields ...Param) Param {
	m := &members{fields: slices.Clone(fields)}
	if len(fields) == 0 {
		m.problem = invalid("struct %s has no fields", name)
	}
	return Param{Name: name, members: m}
}

// Array declares an array within a struct, or a struct that holds only an array. It takes the element's name.
//
// The argument is a Go slice or array of that length.
func Array(length int, element Param) Param {
	if length < 1 || length > MaxParamBytes/max(element.Size(), 1) {
		problem := invalid("array %s has %d elements; it must have at least one, and fit in %d bytes",
			element.Name, length, MaxParamBytes)
		return Param{Name: element.Name, members: &members{problem: problem}}
	}
	fields := slices.Repeat([]Param{element}, length)
	for i := range fields {
		fields[i].Name = fmt.Sprintf("[%d]", i)
	}
	return Struct(element.Name, fields...)
}

// Vector declares one of the vendors' vector types, such as float4, int3 or half2, with its alignment.
//
// The argument is a Go slice or array. A complex number will do for two floats, as in cuComplex and thrust::complex.
func Vector(name string, dtype DType, length int) Param {
	p := Array(length, Scalar(name, dtype))
	if length == 2 || length == 4 {
		p.Align = min(length*dtype.Size(), MaxAlign)
	}
	return p
}

// Fields returns the fields of a struct or the elements of an array, which must not be changed. For any other
// parameter it returns nil.
func (p Param) Fields() []Param {
	if p.members == nil {
		return nil
	}
	return p.members.fields
}

// alignment returns the alignment that C gives to a parameter that is passed.
func (p Param) alignment() int {
	if p.members == nil {
		return min(max(p.Size(), 1), 8)
	}
	alignment := max(p.Align, 1)
	for _, field := range p.members.fields {
		alignment = max(alignment, field.alignment())
	}
	return alignment
}

// layOut returns where each parameter begins if they follow each other as a struct's fields do, and where the last
// ends.
func layOut(params []Param) (offsets []int, end int) {
	offsets = make([]int, len(params))
	for i, p := range params {
		offsets[i] = alignUp(end, p.alignment())
		end = offsets[i] + p.Size()
	}
	return offsets, end
}

func (p Param) structSize() int {
	_, end := layOut(p.members.fields)
	return alignUp(end, p.alignment())
}

func (p Param) validateStruct() error {
	switch {
	case p.members.problem != nil:
		return p.members.problem
	case p != Param{Name: p.Name, Align: p.Align, members: p.members}:
		return invalid("parameter %s is a struct or an array, so only its Align can be set", p.Name)
	case p.Align < 0 || p.Align > maxStructAlign || bits.OnesCount(uint(p.Align)) > 1:
		return invalid("struct %s: alignment %d is not a power of two up to %d", p.Name, p.Align, maxStructAlign)
	}
	for _, field := range p.members.fields {
		if err := field.validate(); err != nil {
			return fmt.Errorf("in %s: %w", p.Name, err)
		}
		if !field.isPassed() {
			return invalid("%s is not passed to the code, so it cannot be a field of %s", field.Name, p.Name)
		}
	}
	return nil
}
