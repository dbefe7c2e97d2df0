package codegen

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/platform/kernel"
)

// printCPP returns the program in C++; testdata has examples. The source holds no size and no scalar, so that graphs
// which differ only in those share one compilation.
func printCPP(p *program, width int) []byte {
	w := &cppWriter{program: p, width: width}
	w.line("#include %q\n", kernel.HeaderName)
	w.line("using namespace reprise;\n")
	w.writeFunctions()
	w.writeKernel()
	return w.text.Bytes()
}

type cppWriter struct {
	*program
	// width is how many adjacent elements a thread takes at a time.
	width int
	// functions lists the distinct kernels. The expression of the i-th is the C++ function op<i>.
	functions []*kernel.Kernel
	text      bytes.Buffer
}

func (w *cppWriter) line(format string, args ...any) { fmt.Fprintf(&w.text, format+"\n", args...) }

func (w *cppWriter) writeFunctions() {
	for _, in := range w.instructions {
		k := in.kernel
		if slices.Contains(w.functions, k) {
			continue
		}
		var params []string
		for _, i := range expressionParams(k) {
			params = append(params, "float "+k.Params[i].Name)
		}
		signature := fmt.Sprintf("float op%d(%s)", len(w.functions), strings.Join(params, ", "))
		w.line("__device__ inline %s { return %s; }", signature, k.Elementwise.Expr)
		w.functions = append(w.functions, k)
	}
}

// writeKernel puts all the loads before all the stores, so a tensor can be updated in place.
func (w *cppWriter) writeKernel() {
	w.line("\nextern \"C\" __global__ void %s(%s) {", kernelName, w.params())
	w.line("  start_next();")
	w.line("#pragma unroll 1")
	w.line("  for (i64 i = thread_index(); i < n / %d; i += thread_count()) {", w.width)
	w.line("    await_inputs();")
	for i, t := range w.tensors {
		if t.loaded() {
			w.line("    const auto in%d = %s;", i, w.pack(i))
		}
		if t.stored {
			w.line("    %s out%d;", packType(t, w.width), i)
		}
	}
	w.writeArithmetic()
	for i, t := range w.tensors {
		if t.stored {
			w.line("    %s = out%d;", w.pack(i), i)
		}
	}
	w.line("  }")
	w.line("}")
}

// writeArithmetic writes the loop that takes each element of the loaded packs through the instructions.
func (w *cppWriter) writeArithmetic() {
	w.line("#pragma unroll")
	w.line("    for (int j = 0; j < %d; j++) {", w.width)
	for i, t := range w.tensors {
		element := "j"
		if t.uniform() {
			element = "0"
		}
		if t.loaded() {
			w.line("      const float %v = in%d.get(%s);", t.initial, i, element)
		}
	}
	for _, in := range w.instructions {
		var args []string
		for _, v := range in.args {
			args = append(args, v.String())
		}
		call := fmt.Sprintf("op%d(%s)", slices.Index(w.functions, in.kernel), strings.Join(args, ", "))
		w.line("      const float %v = rounded<%d>(%s);", in.result, in.dtype, call)
	}
	for i, t := range w.tensors {
		if t.stored {
			w.line("      out%d.set(j, %v);", i, t.current)
		}
	}
	w.line("    }")
}

// params returns the kernel's parameter list, in the order of [program.signature].
func (w *cppWriter) params() string {
	var params []string
	for i, t := range w.tensors {
		switch {
		case t.strided():
			params = append(params, "View "+tensorName(i))
		case t.uniform():
			params = append(params, packType(t, 1)+"* "+tensorName(i))
		default:
			params = append(params, packType(t, w.width)+"* "+tensorName(i))
		}
	}
	for _, s := range w.scalars {
		params = append(params, "float "+s.value.String())
	}
	params = append(params, "i64 n")
	return strings.Join(params, ", ")
}

// pack returns the lvalue of the elements that a thread takes from a tensor, in iteration i of its loop.
func (w *cppWriter) pack(index int) string {
	t := w.tensors[index]
	name := tensorName(index)
	switch {
	case t.strided():
		return fmt.Sprintf("((%s*)%s.data)[%s.offset(i)]", packType(t, 1), name, name)
	case t.uniform():
		return name + "[0]"
	default:
		return name + "[i]"
	}
}

// packType returns the header's type for that many adjacent elements of a tensor.
func packType(t *tensor, width int) string { return fmt.Sprintf("Pack<%d, %d>", t.dtype(), width) }
