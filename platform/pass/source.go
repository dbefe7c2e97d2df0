package pass

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/platform/kernel"
)

// source returns the program in C++. It holds no size and no scalar, so that graphs which
// differ only in those share one compilation. All loads come before all stores.
func (p *program) source(k *kernel.Kernel, width int) []byte {
	var text bytes.Buffer
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	line("#include %q\n\nusing namespace reprise;\n", kernel.HeaderName)

	var functions []*kernel.Kernel
	for _, s := range p.steps {
		if !slices.Contains(functions, s.kernel) {
			var params []string
			for _, i := range elementwiseParams(s.kernel) {
				params = append(params, "float "+s.kernel.Params[i].Name)
			}
			line("__device__ inline float op%d(%s) { return %s; }", len(functions), strings.Join(params, ", "), s.kernel.Elementwise.Expr)
			functions = append(functions, s.kernel)
		}
	}

	var params []string
	for i, param := range k.Params[:len(k.Params)-1] {
		switch {
		case param.Access == 0:
			params = append(params, "float "+param.Name)
		case param.Strided:
			params = append(params, "View "+param.Name)
		case p.tensors[i].uniform():
			params = append(params, fmt.Sprintf("Pack<%d, 1>* %s", param.DType, param.Name))
		default:
			params = append(params, fmt.Sprintf("Pack<%d, %d>* %s", param.DType, width, param.Name))
		}
	}
	line("\nextern \"C\" __global__ void %s(%s, i64 n) {\n  start_next();", k.Name, strings.Join(params, ", "))
	line("#pragma unroll 1\n  for (i64 i = thread_index(); i < n / %d; i += thread_count()) {\n    await_inputs();", width)

	var loads, stores []string
	for t, o := range p.tensors {
		dtype := o.ref.Layout.DType()
		place, lane := fmt.Sprintf("t%d[i]", t), "j"
		if o.uniform() {
			place, lane = fmt.Sprintf("t%d[0]", t), "0"
		} else if o.strided() {
			place = fmt.Sprintf("((Pack<%d, 1>*)t%d.data)[t%[2]d.offset(i)]", dtype, t)
		}
		if o.loaded >= 0 {
			line("    const auto in%d = %s;", t, place)
			loads = append(loads, fmt.Sprintf("      const float v%d = in%d.get(%s);\n", o.loaded, t, lane))
		}
		if o.stored {
			line("    Pack<%d, %d> out%d;", dtype, width, t)
			stores = append(stores, fmt.Sprintf("    %s = out%d;\n", place, t))
		}
	}
	line("#pragma unroll\n    for (int j = 0; j < %d; j++) {", width)
	text.WriteString(strings.Join(loads, ""))
	for _, s := range p.steps {
		args := make([]string, len(s.args))
		for i, v := range s.args {
			args[i] = fmt.Sprint("v", v)
		}
		line("      const float v%d = rounded<%d>(op%d(%s));", s.result, s.dtype, slices.Index(functions, s.kernel), strings.Join(args, ", "))
	}
	for t, o := range p.tensors {
		if o.stored {
			line("      out%d.set(j, v%d);", t, o.current)
		}
	}
	line("    }\n%s  }\n}", strings.Join(stores, ""))
	return text.Bytes()
}
