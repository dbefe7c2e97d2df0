package onnx

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
)

// attributes is what an operator reads at Load. An attribute that it does not read makes the node unsupported, so that
// none is ever ignored by mistake.
type attributes struct {
	node   *node
	opset  int
	unread map[string]boundAttribute
	// err says that the node is malformed.
	err error
}

func (a *attributes) fail(format string, args ...any) {
	if a.err == nil {
		a.err = fmt.Errorf(format, args...)
	}
}

// refuse names something about a sound node that is not supported.
func (a *attributes) refuse(format string, args ...any) {
	a.node.unsupported = append(a.node.unsupported, fmt.Sprintf(format, args...))
}

func (a *attributes) has(name string) bool { return lo.HasKey(a.unread, name) }

func (a *attributes) require(name string) {
	if !a.has(name) {
		a.fail("it lacks the attribute %s", name)
	}
}

// ignore accepts attributes that make no difference.
func (a *attributes) ignore(names ...string) {
	for _, name := range names {
		delete(a.unread, name)
	}
}

// take returns an attribute, whose attributeProto is nil if the node has none of that name.
func (a *attributes) take(name string, kind attributeKind) boundAttribute {
	found, ok := a.unread[name]
	delete(a.unread, name)
	if ok && found.kind != kind {
		a.fail("the attribute %s is of the wrong type", name)
		return boundAttribute{}
	}
	return found
}

// A lone value that is zero may be left out of the file, which is why the next three take the first or none.

func (a *attributes) int(name string, otherwise int) int {
	if found := a.take(name, intKind); found.attributeProto != nil {
		return lo.FirstOrEmpty(found.ints)
	}
	return otherwise
}

func (a *attributes) float(name string, otherwise float64) float64 {
	if found := a.take(name, floatKind); found.attributeProto != nil {
		return lo.FirstOrEmpty(found.floats)
	}
	return otherwise
}

func (a *attributes) text(name, otherwise string) string {
	if found := a.take(name, textKind); found.attributeProto != nil {
		return lo.FirstOrEmpty(found.texts)
	}
	return otherwise
}

func (a *attributes) flag(name string, otherwise bool) bool {
	return a.int(name, lo.Ternary(otherwise, 1, 0)) != 0
}

func (a *attributes) list(name string, kind attributeKind) *attributeProto {
	if found := a.take(name, kind); found.attributeProto != nil {
		return found.attributeProto
	}
	return &attributeProto{}
}

// ints returns a list that must not be changed, as do floats and texts.
func (a *attributes) ints(name string) []int { return a.list(name, intsKind).ints }

func (a *attributes) floats(name string) []float64 { return a.list(name, floatsKind).floats }

func (a *attributes) texts(name string) []string { return a.list(name, textsKind).texts }

// tensor returns nil if there is none.
func (a *attributes) tensor(name string) *tensorProto {
	had := a.has(name)
	t := a.list(name, tensorKind).tensor
	if had && t == nil {
		a.fail("the attribute %s has no tensor", name)
	}
	return t
}

// choice returns what the text of an attribute stands for.
func choice[T any](a *attributes, name, otherwise string, meanings map[string]T) T {
	text := a.text(name, otherwise)
	meaning, known := meanings[text]
	if !known {
		a.refuse("%s=%s", name, quoted(text))
	}
	return meaning
}

func (a *attributes) hasInput(i int) bool { return lo.NthOr(a.node.inputs, i, absent) != absent }

func (a *attributes) hasOutput(i int) bool { return lo.NthOr(a.node.outputs, i, absent) != absent }

// intsFrom reads a list that was an attribute, and became an input at some opset.
func (a *attributes) intsFrom(name string, input, since int) func(*call) []int {
	if a.opset >= since {
		return func(c *call) []int { return c.ints(input) }
	}
	ints := a.ints(name)
	return func(*call) []int { return ints }
}

// finish checks the node against its operator, once that has read its attributes.
func (a *attributes) finish() error {
	n, spec := a.node, a.node.spec
	for _, name := range slices.Sorted(maps.Keys(a.unread)) {
		a.refuse("the attribute %s", quoted(name))
	}
	if a.opset < oldestOpset && spec.changedAtOldest {
		a.refuse("opset %d; the oldest that is known is %d", a.opset, oldestOpset)
	}
	if len(n.unsupported) > 0 {
		return nil // it may be sound by rules that are not known here
	}
	required := spec.inputs
	if spec.optional == variadic {
		required = max(required, len(n.inputs))
	}
	switch {
	case len(n.inputs) < required || slices.Contains(n.inputs[:required], absent):
		a.fail("it lacks one of its first %d inputs", required)
	case len(n.inputs) > required+max(spec.optional, 0):
		a.fail("it has %d inputs, and can have %d", len(n.inputs), required+spec.optional)
	case len(n.outputs) == 0 || spec.moreOutputs != variadic && len(n.outputs) > 1+spec.moreOutputs:
		a.fail("it cannot have %d outputs", len(n.outputs))
	}
	return a.err
}
