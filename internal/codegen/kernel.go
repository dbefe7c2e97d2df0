package codegen

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

//go:embed prelude
var preludeFiles embed.FS

// prelude is the C++ that every generated kernel follows.
var prelude = sync.OnceValue(func() string {
	var text strings.Builder
	names := []string{"values.h", "rows.h", "nvidia.h", "tiles.h", "sums.h", "product.h", "direct.h", "attention.h"}
	for _, name := range names {
		data, _ := preludeFiles.ReadFile("prelude/" + name) // they are embedded
		fmt.Fprintf(&text, "#line 1 %q\n%s", name, data)
	}
	return text.String()
})

// Handwritten returns the code for a kernel that is not generated, but may use the prelude and share a module with
// those that are. It must call await_inputs.
func Handwritten(file, source string) []kernel.Code {
	code := kernel.Code{Format: kernel.Source, Data: []byte(source), File: file, EarlyStart: true, Prelude: prelude()}
	return []kernel.Code{code}
}

// SharesModule reports whether a kernel is generated or [Handwritten].
func SharesModule(k *kernel.Kernel) bool { return len(k.Code) == 1 && k.Code[0].Prelude == prelude() }

// Compile returns a launch of the program, with no site. The kernel's parameters are the tensors, the scalars, and then
// the sizes. The program must have work to do, and must not change afterwards.
func (p *Program) Compile() ir.Node {
	p.finish()
	w := newWriter(p)
	var grid kernel.Grid
	switch p.family {
	case mapFamily:
		grid = w.writeMap()
	case reduceFamily:
		grid = w.writeReduce()
	case productFamily:
		grid = w.writeProduct()
	case attentionFamily:
		grid = w.writeAttention()
	}

	k := &kernel.Kernel{Asserts: p.asserts()}
	var args []ir.Arg
	k.Params, args = w.signature()
	definition := w.definition(k)
	// The digest keeps apart the kernels of one module.
	k.Name = fmt.Sprintf("%s_%.4x", p.kernelName(), sha256.Sum256([]byte(definition)))
	source := fmt.Sprintf("extern \"C\" __global__ void __launch_bounds__(%d) %s%s", grid.Threads.X, k.Name, definition)
	k.Code = Handwritten("", source)
	k.Definition = compiled{k, p}
	if p.canEvaluate() {
		k.Body = p.body()
	}
	return ir.Node{Op: ir.Launch, Kernel: k, Grid: grid, Args: args}
}

// finish puts a program in the form that the back ends take.
func (p *Program) finish() {
	p.prune()
	p.coalesce()
	if p.family == reduceFamily && p.split.lanes == 0 {
		p.split = p.chooseSplit()
	}
	if p.family == productFamily && p.tiling.rows == 0 {
		p.tiling = p.chooseTiling()
	}
}

func (p *Program) asserts() bool { return len(p.find(checkNode)) > 0 }

// kernelName tells a profiler's user what the kernel does.
func (p *Program) kernelName() string {
	const longest = 80
	name := p.names[0]
	if len(p.names) > 1 {
		name = "fused"
		for i, part := range p.names {
			if !slices.Contains(p.names[:i], part) {
				name += "_" + strings.TrimPrefix(part, "ops_")
			}
		}
	}
	identifier := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, name)
	return identifier[:min(len(identifier), longest)]
}

// Label names a node of a graph after the operations in it.
func (p *Program) Label() string {
	if p.asserts() {
		return p.names[0] // a failure should read as it does eagerly
	}
	var distinct []string
	for _, name := range p.names {
		if !slices.Contains(distinct, name) {
			distinct = append(distinct, name)
		}
	}
	return fmt.Sprintf("fused[%d: %s]", len(p.names), strings.Join(distinct, " "))
}

func scalarName(id nodeID) string { return fmt.Sprint("s", id) }

// scalarType returns the type in which a scalar is passed. Every driver takes these two, and the second holds the bits
// of any other.
func scalarType(dtype kernel.DType) kernel.DType {
	if dtype == kernel.Float32 {
		return dtype
	}
	return kernel.Int64
}

// signature returns the kernel's parameters, and the launch's argument for each.
func (w *writer) signature() (params []kernel.Param, args []ir.Arg) {
	args = w.Accesses()
	for i, arg := range args {
		layout := arg.Ref.Layout
		params = append(params, kernel.Param{
			Name: fmt.Sprint("t", i), DType: layout.DType(), Access: arg.Access,
			Align: w.alignments[i], Layout: &layout,
		})
	}
	for _, id := range w.find(scalarNode) {
		params = append(params, kernel.Scalar(scalarName(id), scalarType(w.nodes[id].dtype)))
		args = append(args, ir.Arg{Bits: w.nodes[id].bits})
	}
	for _, size := range w.sizes {
		params = append(params, kernel.Scalar(size.name, size.dtype))
		args = append(args, ir.Arg{Bits: uint64(size.value)})
	}
	return params, args
}

// definition returns all of the kernel's C++ that follows its name.
func (w *writer) definition(k *kernel.Kernel) string {
	var params []string
	for _, p := range k.Params {
		switch {
		case p.Access == 0:
			params = append(params, cType(p.DType)+" "+p.Name)
		case p.Access.Writes():
			params = append(params, cType(p.DType)+"* "+p.Name)
		default:
			params = append(params, "const "+cType(p.DType)+"* "+p.Name)
		}
	}
	if k.Asserts {
		params = append(params, "Asserts asserts")
	}
	var lines []string
	for group := range slices.Chunk(params, 4) {
		lines = append(lines, strings.Join(group, ", "))
	}
	note := ""
	if w.family == productFamily || w.family == attentionFamily {
		note = "  // the prelude calls await_inputs() ahead of these functions"
	}
	return fmt.Sprintf("(\n    %s) {\n  typedef %s I;\n  start_next();%s\n%s}\n",
		strings.Join(lines, ",\n    "), cType(w.indexType), note, w.text.String())
}
