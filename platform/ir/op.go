package ir

import (
	"fmt"
	"slices"
)

// An Op is the kind of a node. More may be added. Every kind declares the tensors that it touches, so a pass that
// does not know a kind can keep such a node, or move it as far as [Graph.Dependencies] allows.
type Op uint8

// The kinds of node, and the arguments that each takes.
const (
	// Launch runs a kernel. It has one argument for each of the kernel's parameters.
	Launch Op = iota
	// Copy has the destination and the source, both contiguous.
	Copy
	// Fill has the destination, which is contiguous, and a byte.
	Fill
	// Foreign is another library's work, which may have effects that it does not declare. It has the tensors that
	// it reads, and then those that it writes.
	Foreign
	// Library is another library's work, which has only the effects that it declares. Its arguments are as for Foreign.
	// Its Name must distinguish it from all other work on the same tensors, since functions cannot be compared.
	Library
)

// opInfo is all that the package knows about one kind of node.
type opInfo struct {
	name string
	// arity is the number of arguments, or variadic.
	arity int
	// named says that the node's Name or its kernel's labels it, instead of the name above.
	named bool
	// hasKernel says that the node has a Kernel and a Grid.
	hasKernel bool
	// external says that the node's Func enqueues its work; see [Node.External].
	external bool
	// hiddenEffects says that the node may do more than its arguments declare.
	hiddenEffects bool
	// verify makes the checks that are particular to the kind. The arity and each tensor have been checked.
	verify func(*Node) error
}

const variadic = -1

// opTable has a row for each kind of node.
var opTable = [...]opInfo{
	Launch: {name: "launch", arity: variadic, named: true, hasKernel: true, verify: verifyLaunch},
	Copy:   {name: "copy", arity: 2, verify: verifyCopy},
	Fill:   {name: "fill", arity: 2, verify: verifyFill},
	Foreign: {
		name: "foreign", arity: variadic, named: true, external: true, hiddenEffects: true, verify: verifyExternal,
	},
	Library: {name: "library", arity: variadic, named: true, external: true, verify: verifyExternal},
}

// unknownOp stands in for a kind that has no row. Nothing can be assumed about its effects.
var unknownOp = opInfo{hiddenEffects: true}

func (op Op) known() bool { return int(op) < len(opTable) }

func (op Op) info() *opInfo {
	if !op.known() {
		return &unknownOp
	}
	return &opTable[op]
}

func (op Op) String() string {
	if !op.known() {
		return fmt.Sprintf("op(%d)", uint8(op))
	}
	return op.info().name
}

// Label returns the name of the node's kernel, foreign function or operation.
func (n *Node) Label() string {
	switch {
	case !n.Op.info().named:
		return n.Op.String()
	case n.Name == "" && n.Kernel != nil:
		return n.Kernel.Name
	default:
		return n.Name
	}
}

// Anchored reports whether the node may have effects beyond what it declares: it is foreign,
// or it writes nothing. Such a node keeps its place in the order, and is never removed.
func (n *Node) Anchored() bool {
	writes := func(arg Arg) bool { return arg.Access.Writes() }
	return n.Op.info().hiddenEffects || !slices.ContainsFunc(n.Args, writes)
}

// External reports whether another library enqueues the node's work, when its Func is called. That work is captured
// from a stream, so its addresses cannot be patched. The function was prepared for the layouts and the alignment that
// its tensors were recorded with, so a pass must keep those.
func (n *Node) External() bool { return n.Op.info().external }
