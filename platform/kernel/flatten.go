package kernel

import (
	"fmt"
	"slices"
	"strings"
)

// A packing says where the arguments of a flattened kernel go, in the bytes that its code is given.
type packing struct {
	declared []Param
	offsets  []int // by parameter of the flattened kernel
	bytes    int
}

// IsFlat reports whether each parameter is one tensor or one scalar. Graphs and drivers see only such kernels.
func (k *Kernel) IsFlat() bool {
	if k.packing != nil {
		return true
	}
	for i := range k.Params {
		p := &k.Params[i]
		if p.members != nil || p.Optional || p.Passing != Direct {
			return false
		}
	}
	return true
}

// ArgOffsets is for drivers. If the kernel comes from [Kernel.Flatten], it returns where each argument goes in the
// [Kernel.ParamBytes] bytes that the code is given, or -1 for one that is not passed. For any other kernel it returns
// nil, and each argument follows the one before.
func (k *Kernel) ArgOffsets() []int {
	if k.packing == nil {
		return nil
	}
	return k.packing.offsets
}

// Flatten returns the kernel that a launch of a valid k enqueues: one with the same code, and a parameter for each
// tensor and scalar that the launch was given. Launches call it themselves.
//
// counts has, in order, the length of each table or indirect list, and 0 or 1 for each optional tensor. Any that it
// lacks are 0. A null pointer becomes an Int64 scalar. A table becomes its own tensor of addresses, and then an
// indirect parameter for each entry. A kernel that has symbols gets one more parameter at the end, which serves only to
// make its launches run one at a time.
func (k *Kernel) Flatten(counts []int) *Kernel {
	f := flattener{counts: counts, offsets: []int{}}
	offsets, _ := layOut(k.Params)
	readers := f.addAll("", k.Params, offsets, 0)
	if slices.ContainsFunc(k.Params, func(p Param) bool { return p.Passing == Symbol }) {
		f.addFlat(InOut("the symbols' turn", Uint8).AsIndirect(), 0)
	}

	flat := *k
	flat.Params = f.params
	flat.packing = &packing{declared: k.Params, offsets: f.offsets, bytes: k.ParamBytes()}
	if body := k.Body; body != nil {
		flat.Body = func(c *Call) {
			nested := *c
			nested.Args = readAll(readers, c.Args)
			body(&nested)
			c.Again = nested.Again
		}
	}
	return &flat
}

// A flattener collects the parameters of a flattened kernel.
type flattener struct {
	counts  []int // those that are still to be used
	params  []Param
	offsets []int
}

// A reader puts a declared parameter's argument together again, for a Go body.
type reader func(flat []Arg) Arg

func readAll(readers []reader, flat []Arg) []Arg {
	args := make([]Arg, len(readers))
	for i, read := range readers {
		args[i] = read(flat)
	}
	return args
}

func readItems(readers []reader) reader {
	return func(flat []Arg) Arg { return Arg{Items: readAll(readers, flat)} }
}

func (f *flattener) nextCount() int {
	if len(f.counts) == 0 {
		return 0
	}
	count := f.counts[0]
	f.counts = f.counts[1:]
	return count
}

// addAll adds the members of parent, which begins at base.
func (f *flattener) addAll(parent string, members []Param, offsets []int, base int) []reader {
	readers := make([]reader, len(members))
	for i, p := range members {
		if parent != "" && !strings.HasPrefix(p.Name, "[") {
			p.Name = "." + p.Name
		}
		p.Name = parent + p.Name
		readers[i] = f.add(p, base+offsets[i])
	}
	return readers
}

func (f *flattener) add(p Param, offset int) reader {
	switch {
	case p.members != nil:
		offsets, _ := layOut(p.members.fields)
		return readItems(f.addAll(p.Name, p.members.fields, offsets, offset))
	case p.Passing == Table || p.Passing == Indirect:
		return f.addList(p, offset)
	default:
		return f.addOne(p, offset)
	}
}

func (f *flattener) addList(p Param, offset int) reader {
	readers := make([]reader, f.nextCount())
	switch {
	case p.Passing == Indirect:
		p.Strided = p.Layout == nil
	case len(readers) == 0:
		f.addFlat(Scalar(p.Name, Int64), offset)
	default:
		f.addFlat(In(p.Name, Int64), offset)
	}
	for i := range readers {
		entry := p.AsIndirect()
		entry.Name = fmt.Sprintf("%s[%d]", p.Name, i)
		readers[i] = f.addOne(entry, 0)
	}
	return readItems(readers)
}

func (f *flattener) addOne(p Param, offset int) reader {
	if !p.Optional || f.nextCount() > 0 {
		p.Optional = false
		return f.addFlat(p, offset)
	}
	if p.isPassed() {
		f.addFlat(Scalar(p.Name, Int64), offset)
	}
	empty, _ := NewLayout(p.DType, 0) // for AnyDType that is the zero Layout
	return func([]Arg) Arg { return Arg{Layout: empty} }
}

func (f *flattener) addFlat(p Param, offset int) reader {
	if !p.isPassed() {
		offset = -1
	}
	index := len(f.params)
	f.params = append(f.params, p)
	f.offsets = append(f.offsets, offset)
	return func(flat []Arg) Arg { return flat[index] }
}
