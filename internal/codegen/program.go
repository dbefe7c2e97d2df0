// Package codegen is the compiler behind package ops and the fusion pass.
//
// A [Program] is a nest of loops, and a typed expression that says what happens at each point of them. It is built
// once, and two back ends read it: cpp*.go print it as C++ for NVRTC and hipRTC, and eval*.go run it in Go, a block of
// elements at a time. join.go and inline.go make one program of two. docs/compiler.md has the whole picture.
package codegen

import (
	"slices"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A Program is what one kernel does. Its loads see memory as it was before the kernel, and its loops may run in any
// order unless a store accumulates.
type Program struct {
	// names lists the operations that it was made from.
	names  []string
	family family
	loops  []loop
	// tensors holds the operands. In a program that has not been lifted from a graph, a buffer's number is whatever
	// lets its builder find the tensor again.
	tensors []ir.Ref
	// nodes is the expression. A node's arguments come before it.
	nodes []node

	// split says how threads share the row of a reduction.
	split rowSplit
	// tiling says how blocks and warps share a product.
	tiling tiling
	// readsEarly says that a product may load its right operand before the kernel ahead of it has finished.
	readsEarly bool
	// multiply is how Go multiplies the matrices of a product or of attention.
	multiply Multiply
	// causal lets a query of attention see only the keys up to its own index plus causalOffset.
	causal       bool
	causalOffset int
	zeroRows     zeroRows
}

// zeroRows says which queries of attention give zeros where a softmax would give NaN.
type zeroRows uint8

const (
	hiddenRows    zeroRows = iota // those whose scores are all −∞
	noRows                        // none
	undefinedRows                 // all of them
)

// String returns the name in C++.
func (z zeroRows) String() string { return [...]string{"Hidden", "None", "Undefined"}[z] }

// A family is a kind of kernel.
type family uint8

const (
	mapFamily family = iota
	reduceFamily
	productFamily
	attentionFamily
)

func (f family) String() string { return [...]string{"map", "reduce", "product", "attention"}[f] }

// A Role says what a loop is for. The loops of one role count together, in row-major order, like one long loop.
type Role uint8

// The roles.
const (
	// Outer loops are independent: the elements of a map, the rows of a reduction, or the batches of a product.
	Outer Role = iota
	// Inner loops are those that a reduction or a dot product combines.
	Inner
	// Row and Column loops are those of a product's result. In attention they are the queries, and the elements of a
	// value.
	Row
	Column
	// Key loops are the keys of attention.
	Key
)

var allRoles = []Role{Outer, Row, Column, Key, Inner}

// String returns the name of the role's counter in C++.
func (r Role) String() string { return [...]string{"outer", "inner", "row", "column", "key"}[r] }

type loop struct {
	length int
	role   Role
}

// A nodeID is an index into [Program.nodes].
type nodeID int

const none nodeID = -1

type nodeKind uint8

const (
	constantNode nodeKind = iota // bits, written into the code
	scalarNode                   // bits, passed as an argument
	positionNode                 // the value of at
	loadNode                     // a tensor's element; zero where the guard is false
	castNode                     // its argument, converted
	callNode                     // function of its arguments
	reduceNode                   // its argument, combined by function over the Inner loops
	dotNode                      // the float32 sum of its two arguments' product over the Inner loops
	attendNode                   // the sum over the Key loops of softmax(first argument) × second argument
	storeNode                    // sets a tensor's element, or combines it by function if there is one
	checkNode                    // asserts its argument
)

// The arguments of a load or a store. The first two may be none.
const (
	offsetArg = iota // elements to add to the node's index
	guardArg         // whether to touch memory at all
	storedArg
)

// A node is one step of the expression. What it points to never changes, so copies of a program can share that.
type node struct {
	kind     nodeKind
	dtype    kernel.DType
	args     []nodeID
	function *Function
	bits     uint64
	// at is a position's value, or the element of the tensor that is loaded or stored.
	at     *Index
	tensor int
	// granule divides every value of the offset argument. It is 0 if there is none.
	granule   int
	assertion *kernel.Failure
}

func (n *node) accessesMemory() bool { return n.kind == loadNode || n.kind == storeNode }

// plain reports whether a load or a store is of exactly the elements that its index says.
func (n *node) plain() bool {
	return n.args[offsetArg] == none && n.args[guardArg] == none && n.function == nil
}

func (n *node) hasEffect() bool { return n.kind == storeNode || n.kind == checkNode }

func (n *node) equal(m *node) bool {
	if n.kind != m.kind || n.function != m.function || n.dtype != m.dtype || !slices.Equal(n.args, m.args) {
		return false
	}
	return n.bits == m.bits && n.tensor == m.tensor && (n.at == nil || *n.at == *m.at)
}

// add appends a node, unless an equal one is there to share.
func (p *Program) add(n node) nodeID {
	for id := len(p.nodes) - 1; id >= 0 && !n.hasEffect(); id-- {
		if p.nodes[id].equal(&n) {
			return nodeID(id)
		}
	}
	p.nodes = append(p.nodes, n)
	return nodeID(len(p.nodes) - 1)
}

// addTensor returns the number of an operand, which it adds if it is new.
func (p *Program) addTensor(ref ir.Ref) int {
	known := slices.IndexFunc(p.tensors, ref.Equal)
	if known >= 0 {
		return known
	}
	p.tensors = append(p.tensors, ref)
	return len(p.tensors) - 1
}

func (p *Program) clone() *Program {
	q := *p
	q.names = slices.Clone(p.names)
	q.loops = slices.Clone(p.loops)
	q.tensors = slices.Clone(p.tensors)
	q.nodes = slices.Clone(p.nodes)
	return &q
}

// find lists the nodes of the given kinds, in order.
func (p *Program) find(kinds ...nodeKind) (found []nodeID) {
	for id := range p.nodes {
		if slices.Contains(kinds, p.nodes[id].kind) {
			found = append(found, nodeID(id))
		}
	}
	return found
}

// needs lists, in order, the roots and all that they are computed from. It leaves out the nodes that known reports,
// and does not look behind them.
func (p *Program) needs(roots []nodeID, known func(nodeID) bool) []nodeID {
	needed := make([]bool, len(p.nodes))
	for _, id := range roots {
		needed[id] = true
	}
	var list []nodeID
	for id := nodeID(len(p.nodes) - 1); id >= 0; id-- {
		if !needed[id] || known(id) {
			continue
		}
		list = append(list, id)
		for _, arg := range p.nodes[id].args {
			if arg != none {
				needed[arg] = true
			}
		}
	}
	slices.Reverse(list)
	return list
}

func nothingKnown(nodeID) bool { return false }

// Accesses returns each of the program's tensors, with what it does to that tensor.
func (p *Program) Accesses() []ir.Arg {
	args := make([]ir.Arg, len(p.tensors))
	for i, ref := range p.tensors {
		args[i].Ref = ref
	}
	for i := range p.nodes {
		n := &p.nodes[i]
		if n.kind == loadNode || n.kind == storeNode && n.function != nil {
			args[n.tensor].Access |= kernel.Read
		}
		if n.kind == storeNode {
			args[n.tensor].Access |= kernel.Write
		}
	}
	return args
}
