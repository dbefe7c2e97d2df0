// Package kernel describes device code and the data that it works on: element
// types, tensor layouts, launch geometry, and a kernel's parameters, code and
// Go body. It depends on nothing else in Reprise.
package kernel

import (
	_ "embed"
	"errors"
	"fmt"
	"math"
	"slices"
)

// ErrInvalid marks an argument that can never work. Retrying is pointless: the
// call has to change.
var ErrInvalid = errors.New("invalid argument")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// HeaderName is the name under which run-time compilers offer [Header].
const HeaderName = "reprise.h"

//go:embed reprise.h
var header string

// Header returns the C++ header that kernels may include. Write it to a file
// to compile them with nvcc or hipcc.
func Header() string { return header }

// Limits on a kernel's parameters. Every driver takes PortableParamBytes; more need CUDA 12.1.
const (
	MaxParams          = 256
	MaxParamBytes      = 32764
	PortableParamBytes = 4096
)

// A Kernel describes one device function. It is identified by its address and
// must not change after its first launch.
type Kernel struct {
	// Name is the entry point in Code, or its name in C++, such as "ns::scale" or "reduce<float, 256>".
	Name string
	// Params lists the parameters in order. Every launch is checked against it.
	Params []Param
	// Code holds the kernel in one or more formats. A device uses the first
	// that it can load.
	Code []Code
	// Body does a whole launch's work in Go, for backends that run on the
	// host. It may be nil. A panic in it is a device fault.
	Body func(*Call)
	// MaxSharedBytes, if set, lets a launch ask for that much dynamic shared memory, where that is over
	// [PortableSharedBytes]. A device that has less refuses to load the kernel.
	MaxSharedBytes int
	// Cooperative has all of a launch's blocks run at once, so that they can wait for each other, as grid.sync() does.
	// A launch can then have only as many blocks as fit on the device; see platform.Device.Occupancy.
	Cooperative bool
	// Cluster, if set, is the extent in blocks of each thread block cluster, which needs sm_90 or later. A launch's
	// blocks must be a multiple of it. It can be left unset if the code declares __cluster_dims__.
	Cluster Dim3
	// Asserts says that the kernel uses REPRISE_ASSERT or [Call.Assert]. Its code then has one
	// more parameter than Params, a reprise::Asserts, which each launch supplies. A graph never
	// drops or fuses such a kernel.
	Asserts bool
	// Elementwise, if set, lets graphs fuse the kernel with others.
	Elementwise *Elementwise
	// Definition is set on the kernels of package ops, and on those that fusion makes.
	Definition Definition

	packing *packing // set by Flatten
}

// A Definition is the expression that Reprise's compiler made a kernel from. The bundled passes use it to fuse the
// kernel with others, but not if the kernel has been copied, since the copy may have been changed.
type Definition interface {
	// String returns the expression, for people to read.
	String() string
}

// Elementwise describes a kernel that computes each output element independently. The output is the first parameter, a
// tensor that the kernel only writes. Each element depends only on the same element of the other tensors, which the
// kernel only reads, and on its float32 scalars. Its grid and its other scalars must have no bearing on the result. A
// launch is fused only if its tensors are all Float32, Float16 or BFloat16, and its code has no options or defines.
type Elementwise struct {
	// Expr is the C++ for one element, in float, over those parameters' names. For fused and
	// unfused results to have the same bits, it and the kernel spell their arithmetic with the
	// header's add, sub and mul, which a compiler never contracts. It can call only what
	// the header and the compiler supply; if it does not compile, the kernel is left unfused.
	Expr string
	// Func is the same expression in Go, for backends that run Go bodies. It gets the values in order.
	Func func(values []float32) float32
}

// Validate reports what is wrong with the description, if anything.
func (k *Kernel) Validate() error {
	switch {
	case k == nil:
		return invalid("the kernel is nil")
	case k.Name == "":
		return invalid("the kernel has no name")
	case k.MaxSharedBytes < 0 || k.MaxSharedBytes > math.MaxInt32:
		return invalid("kernel %s asks for %d bytes of shared memory", k.Name, k.MaxSharedBytes)
	case k.Cluster != Dim3{} && (k.Cluster.X == 0 || !k.Cluster.within(maxCluster, maxCluster, maxCluster) ||
		k.Cluster.Count() > maxCluster):
		return invalid("kernel %s has clusters of %v blocks; they can have 1 to %d", k.Name, k.Cluster, maxCluster)
	case len(k.Params) > MaxParams && k.packing == nil:
		return invalid("kernel %s has %d parameters; the limit is %d", k.Name, len(k.Params), MaxParams)
	}
	for _, p := range k.Params {
		if err := p.validate(); err != nil {
			return fmt.Errorf("kernel %s: %w", k.Name, err)
		}
	}
	if problem := k.elementwiseProblem(); problem != "" {
		return invalid("kernel %s is elementwise, so it must %s", k.Name, problem)
	}
	if total := k.ParamBytes(); total > MaxParamBytes {
		return invalid("kernel %s has %d bytes of parameters; the limit is %d", k.Name, total, MaxParamBytes)
	}
	return nil
}

func (k *Kernel) elementwiseProblem() string {
	e := k.Elementwise
	if e == nil {
		return ""
	}
	if !k.IsFlat() {
		return "take only plain tensors and scalars"
	}
	writes := func(p Param) bool { return p.Access.Writes() }
	if len(k.Params) == 0 || k.Params[0].Access != Write || slices.ContainsFunc(k.Params[1:], writes) {
		return "write its first parameter and no other"
	}
	lacksExpr := e.Expr == "" && len(k.Code) > 0
	lacksFunc := e.Func == nil && k.Body != nil
	if lacksExpr || lacksFunc {
		return "have an Expr if it has Code, and a Func if it has a Body"
	}
	for i, p := range k.Params {
		sameName := func(earlier Param) bool { return earlier.Name == p.Name }
		if p.Name == "" || slices.ContainsFunc(k.Params[:i], sameName) {
			return "give each parameter a name of its own"
		}
	}
	return ""
}

// codeParams returns the parameters that a valid kernel's code has.
func (k *Kernel) codeParams() []Param {
	declared := k.Params
	if k.packing != nil {
		declared = k.packing.declared
	}
	params := slices.DeleteFunc(slices.Clone(declared), func(p Param) bool { return !p.isPassed() })
	if k.Asserts {
		params = append(params, Scalar("asserts", Uint64))
	}
	return params
}

// Signature returns the size of each parameter that a valid kernel's code has.
func (k *Kernel) Signature() []int {
	params := k.codeParams()
	sizes := make([]int, len(params))
	for i, p := range params {
		sizes[i] = p.Size()
	}
	return sizes
}

// SignatureOffsets returns where each parameter of [Kernel.Signature] begins, laid out as a C struct.
func (k *Kernel) SignatureOffsets() []int {
	offsets, _ := layOut(k.codeParams())
	return offsets
}

// ParamBytes returns the size of a valid kernel's parameters, laid out as a C struct.
func (k *Kernel) ParamBytes() int {
	if k.packing != nil {
		return k.packing.bytes
	}
	total := 0
	for i := range k.Params {
		p := &k.Params[i]
		total = alignUp(total, p.alignment()) + p.Size()
	}
	if k.Asserts {
		total = alignUp(total, 8) + assertsBytes
	}
	return total
}

// alignUp rounds n up to a multiple of alignment, which is a power of two.
func alignUp(n, alignment int) int { return (n + alignment - 1) & -alignment }
