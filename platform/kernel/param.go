package kernel

import "math/bits"

// Access says what a piece of work does to a tensor. Zero means that it is not
// a tensor at all.
type Access uint8

// The kinds of access. A writer need not write every element; the others keep their values.
const (
	Read Access = 1 << iota
	Write
	ReadWrite = Read | Write
)

// Writes reports whether the tensor may change.
func (a Access) Writes() bool { return a&Write != 0 }

// Passing says how tensors reach a kernel's code.
type Passing uint8

const (
	// Direct passes one tensor, as one of the code's parameters.
	Direct Passing = iota
	// Table passes a slice of contiguous tensors, as a pointer to an array of their addresses in device memory.
	Table
	// Indirect declares a slice of tensors, of any layout, that the code reaches through addresses that it finds in
	// memory. It is not one of the code's parameters.
	Indirect
	// Symbol passes a contiguous tensor through the __constant__ or __device__ variable that has the parameter's name.
	// It is copied there before each launch, and back afterwards if the kernel writes it. It is not one of the code's
	// parameters. A device runs the launches that have symbols one at a time.
	Symbol
)

// A Param declares one parameter of a kernel: a scalar, a [Struct], or a tensor that the
// kernel receives as a pointer to its first element.
type Param struct {
	Name string
	// DType is the type of the scalar, or of the tensor's elements. A tensor
	// parameter may use [AnyDType].
	DType DType
	// Access is zero for a scalar.
	Access Access
	// Strided admits a tensor of any layout, and passes it as the header's
	// reprise::View. Otherwise the tensor must be contiguous, or have Layout.
	Strided bool
	// Accepts lists the types that a tensor parameter of [AnyDType] takes. If it is empty, they
	// are the [BasicDTypes].
	Accepts DTypeSet
	// Align, if set, is the alignment in bytes that the kernel's loads need,
	// at most [MaxAlign]. A launch that would break it is refused. For a
	// struct it is the struct's own alignment.
	Align int
	// Layout, if set, is the one layout that the code was made for. The tensor must have it, though a contiguous one
	// may have another shape, and is passed as a pointer to its first element.
	Layout *Layout
	// Optional admits nil in place of a tensor. The code then gets a null pointer, and a Go body no elements.
	Optional bool
	Passing  Passing

	members *members // of a struct or an array
}

// MaxAlign is the largest alignment that a kernel may rely on. On a replay, every address is the same modulo MaxAlign
// as it was at capture.
const MaxAlign = 16

// viewBytes is the size of reprise::View.
const viewBytes = 8 * (2 + 2*MaxRank)

// In declares a tensor that the kernel only reads.
func In(name string, dtype DType) Param { return Param{Name: name, DType: dtype, Access: Read} }

// Out declares a tensor that the kernel only writes.
func Out(name string, dtype DType) Param { return Param{Name: name, DType: dtype, Access: Write} }

// InOut declares a tensor that the kernel reads and writes.
func InOut(name string, dtype DType) Param {
	return Param{Name: name, DType: dtype, Access: ReadWrite}
}

// Scalar declares a value that is passed by copy.
func Scalar(name string, dtype DType) Param { return Param{Name: name, DType: dtype} }

// AsView returns p with Strided set.
func (p Param) AsView() Param {
	p.Strided = true
	return p
}

// Accepting returns p with Accepts set to the given types.
func (p Param) Accepting(dtypes ...DType) Param {
	p.Accepts = NewDTypeSet(dtypes...)
	return p
}

// AsOptional returns p with Optional set.
func (p Param) AsOptional() Param {
	p.Optional = true
	return p
}

// AsTable returns p with Passing set to [Table].
func (p Param) AsTable() Param {
	p.Passing = Table
	return p
}

// AsIndirect returns p with Passing set to [Indirect].
func (p Param) AsIndirect() Param {
	p.Passing = Indirect
	return p
}

// AsSymbol returns p with Passing set to [Symbol].
func (p Param) AsSymbol() Param {
	p.Passing = Symbol
	return p
}

// isPassed reports whether p is one of the code's parameters.
func (p Param) isPassed() bool { return p.Passing == Direct || p.Passing == Table }

// Size returns the bytes that the parameter takes in the kernel's signature.
func (p Param) Size() int {
	switch {
	case p.members != nil:
		return p.structSize()
	case !p.isPassed():
		return 0
	case p.Access == 0:
		return p.DType.Size()
	case p.Strided:
		return viewBytes
	default:
		return 8
	}
}

// Admit reports why a tensor of that layout and alignment cannot be the argument for p.
func (p Param) Admit(l Layout, alignment int) error {
	switch {
	case p.DType != AnyDType && p.DType != l.DType():
		return invalid("it must be %v, not %v", p.DType, l)
	case p.DType == AnyDType && p.Accepts == 0 && !BasicDTypes.Has(l.DType()):
		return invalid("it must be one of %v, not %v; if the kernel handles that type, list it in Param.Accepts",
			BasicDTypes, l)
	case p.Accepts != 0 && !p.Accepts.Has(l.DType()):
		return invalid("it must be one of %v, not %v", p.Accepts, l)
	case p.Layout != nil && !sameElements(*p.Layout, l):
		return invalid("it must be %v, not %v", *p.Layout, l)
	case p.Layout == nil && !p.Strided && !l.Contiguous():
		return invalid("it must be contiguous, not %v", l)
	case p.Align > alignment:
		return invalid("it must be aligned to %d bytes, not %d", p.Align, alignment)
	}
	return nil
}

// sameElements reports whether two layouts reach the same elements in the same order.
func sameElements(a, b Layout) bool {
	return a.Equal(b) || a.Contiguous() && b.Contiguous() && a.Len() == b.Len()
}

func (p Param) validate() error {
	if p.members != nil {
		return p.validateStruct()
	}
	switch {
	case p.Passing > Symbol:
		return invalid("parameter %s has an unknown way of passing", p.Name)
	case p.Access == 0 && (p.Optional || p.Passing != Direct):
		return invalid("parameter %s is a scalar, so it cannot be optional, a table, indirect or a symbol", p.Name)
	case (p.Passing == Table || p.Passing == Symbol) && (p.Strided || p.Layout != nil):
		return invalid("parameter %s is a table or a symbol, so it takes only contiguous tensors", p.Name)
	case p.Optional && (p.Passing == Symbol || p.Passing == Direct && p.Strided):
		return invalid("parameter %s is a symbol or a view, and only a pointer can be optional", p.Name)
	case p.Access > ReadWrite:
		return invalid("parameter %s has an unknown access", p.Name)
	case p.DType.Size() == 0 && (p.Access == 0 || p.DType != AnyDType):
		return invalid("parameter %s needs a dtype", p.Name)
	case p.Accepts != 0 && p.DType != AnyDType:
		return invalid("parameter %s lists the types that it accepts, so its dtype must be AnyDType", p.Name)
	case p.Access == 0 && (p.Strided || p.Align != 0):
		return invalid("parameter %s is a scalar, so it cannot be strided or aligned", p.Name)
	case p.Layout != nil && (p.Access == 0 || p.Strided || p.Layout.DType() != p.DType):
		return invalid("parameter %s has a layout, so it must be a tensor of that type, and not strided", p.Name)
	case p.Align < 0 || p.Align > MaxAlign || bits.OnesCount(uint(p.Align)) > 1:
		return invalid("parameter %s: alignment %d is not a power of two up to %d", p.Name, p.Align, MaxAlign)
	}
	return nil
}
