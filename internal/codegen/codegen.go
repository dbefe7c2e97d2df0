// Package codegen turns elementwise launches into one generated kernel.
//
// The launches first become a program: what the kernel does to one element. Two back ends then read that program.
// cpp.go prints it as C++ for NVRTC and hipRTC, and eval.go runs it in Go for cpu and sim. Which launches to join is
// the fusion pass's decision.
package codegen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

const (
	kernelName      = "reprise_fused"
	threadsPerBlock = 256
	// Beyond maxBlocks, each thread loops.
	maxBlocks = 1 << 22
)

// Fuse returns one launch that gives the same bits as the given ones would in order. It stores only to the buffers
// that usedLater reports.
//
// The launches must be elementwise, over one shape. Their types must be those of [kernel.DType.IsBasicFloat], since
// the kernel computes in float32. Any two of their tensors that overlap must be equal, if either is written.
//
// The new kernel's parameters are the tensors, the scalars, and then the number of elements. There may be more of them
// than a kernel can have, which the caller must check.
//
// perCall reports the buffers whose addresses may change from one replay to the next. Those come first, side by side:
// CUDA launches a patched graph up to 0.7 µs sooner if a node's changed bytes are close together.
func Fuse(launches []*ir.Node, usedLater, perCall func(ir.BufferID) bool) ir.Node {
	first := launches[0]
	length := first.Args[0].Ref.Layout.Len()
	p := newProgram(launches, usedLater)
	p.moveToFront(perCall)
	width := p.vectorWidth(length)
	params, args := p.signature(length, width)

	k := &kernel.Kernel{
		Name:   kernelName,
		Params: params,
		Code:   []kernel.Code{{Format: kernel.Source, Data: printCPP(p, width), EarlyStart: true}},
	}
	if p.canEvaluate() {
		k.Body = p.evaluate
	}
	return ir.Node{
		Op:     ir.Launch,
		Args:   args,
		Site:   first.Site,
		Stack:  first.Stack,
		Kernel: k,
		Grid:   gridOf(length / width),
		Name:   label(launches),
	}
}

// moveToFront puts the tensors of the chosen buffers before the others.
func (p *program) moveToFront(chosen func(ir.BufferID) bool) {
	var front, back []*tensor
	for _, t := range p.tensors {
		if chosen(t.ref.Buffer) {
			front = append(front, t)
		} else {
			back = append(back, t)
		}
	}
	p.tensors = slices.Concat(front, back)
}

// vectorWidth returns how many adjacent elements each thread takes at a time. Wide loads pay only on a large tensor.
func (p *program) vectorWidth(length int) int {
	const wide, large = 4, 1 << 16
	if length < large || length%wide != 0 {
		return 1
	}
	for _, t := range p.tensors {
		aligned := t.ref.Alignment() >= wide*t.dtype().Size()
		if t.strided() || !t.uniform() && !aligned {
			return 1
		}
	}
	return wide
}

// signature returns the kernel's parameters, and the launch's argument for each.
func (p *program) signature(length, width int) (params []kernel.Param, args []ir.Arg) {
	for i, t := range p.tensors {
		param := kernel.Param{Name: tensorName(i), DType: t.dtype(), Access: t.access(), Strided: t.strided()}
		ref := t.ref
		if t.uniform() {
			ref.Layout, _ = kernel.NewLayout(t.dtype()) // a scalar of a tensor's type is always valid
		} else if width > 1 {
			param.Align = width * t.dtype().Size()
		}
		params = append(params, param)
		args = append(args, ir.Arg{Access: param.Access, Ref: ref})
	}
	for _, s := range p.scalars {
		params = append(params, kernel.Scalar(s.value.String(), kernel.Float32))
		args = append(args, ir.Arg{Bits: s.bits})
	}
	params = append(params, kernel.Scalar("n", kernel.Int64))
	args = append(args, ir.Arg{Bits: uint64(length)})
	return params, args
}

func tensorName(index int) string { return fmt.Sprint("t", index) }

func gridOf(threads int) kernel.Grid {
	blocks := (threads + threadsPerBlock - 1) / threadsPerBlock
	return kernel.Grid{Blocks: kernel.Dim3{X: min(blocks, maxBlocks)}, Threads: kernel.Dim3{X: threadsPerBlock}}
}

// label names a fused node after the kernels in it.
func label(launches []*ir.Node) string {
	var names []string
	for _, n := range launches {
		if !slices.Contains(names, n.Label()) {
			names = append(names, n.Label())
		}
	}
	return fmt.Sprintf("fused[%d: %s]", len(launches), strings.Join(names, " "))
}
