package onnx

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// smallArray is the most elements that are worth computing on the host when nothing needs them there.
const smallArray = 1024

// A value is known on the host, or is a tensor on the device, or both. The zero value is absent.
type value struct {
	array  *Array
	tensor *tensor
	// dtype is the model's type for it. The tensor may be narrower.
	dtype platform.DType
	// dims is the shape of a constant whose elements nothing reads, which has neither an array nor a tensor.
	dims []int
	// repeats is set for a tensor that is a broadcast of this small array.
	repeats *Array
	// mild is the answer of isMild for a weight, whose array may be gone, and for what is picked out of one.
	mild bool
	// err is set for a constant that could not be computed. That matters only if a call comes to need it.
	err error
}

func hostValue(a Array) value { return value{array: &a, dtype: a.layout.DType()} }

func deviceValue(t *tensor) value { return value{tensor: t, dtype: t.DType()} }

func (v value) shape() []int {
	if v.array != nil {
		return v.array.layout.Shape()
	}
	if v.tensor != nil {
		return v.tensor.Shape()
	}
	return v.dims
}

func (v value) isSmall() bool { return v.array != nil && v.array.layout.Len() <= smallArray }

// mayBeIndices reports whether the host should keep a constant, since regular indices need no gather or scatter.
func (v value) mayBeIndices() bool {
	const most = 1 << 16
	return v.dtype == platform.Int64 && v.array.layout.Len() <= most
}

func (v value) isMild() bool { return v.mild || v.isSmall() && isMild(*v.array) }

func (v value) String() string {
	if v.dtype == 0 {
		return "none"
	}
	return fmt.Sprintf("%v%v", v.dtype, v.shape())
}

// in returns the value as a tensor of a step.
func (v value) in(s *scope) *tensor {
	if v.tensor != nil || v.array == nil {
		return v.tensor
	}
	if platform.Recording(s.Context()) {
		if t := generated(s, *v.array); t != nil {
			return t
		}
	}
	return transfersOf(v.dtype).constant(s, *v.array)
}

// A walk takes one step through a model's nodes.
type walk struct {
	*Session
	s      *scope
	values []value
	// hostBytes counts what has been computed on the host.
	hostBytes int
}

// step runs the model on a value for each input. Its outputs share memory with nothing else.
func (session *Session) step(s *scope, inputs []value) ([]*tensor, error) {
	m := session.model
	w := &walk{Session: session, s: s, values: slices.Clone(session.constants)}
	for i, id := range m.inputs {
		w.values[id] = inputs[i]
	}
	if err := w.run(m.graph); err != nil {
		return nil, err
	}
	outputs := make([]*tensor, len(m.graph.outputs))
	for i, id := range m.graph.outputs {
		v := w.values[id]
		if v.err != nil {
			return nil, v.err
		}
		outputs[i] = ops.Cast(s, v.in(s), v.dtype)
	}
	return outputs, s.Err()
}

func (w *walk) run(g *graph) error {
	for _, n := range g.nodes {
		if n.constant {
			continue
		}
		inputs := make([]value, len(n.inputs))
		for i, id := range n.inputs {
			if id != absent {
				inputs[i] = w.values[id]
			}
			if inputs[i].err != nil {
				return inputs[i].err
			}
		}
		outputs, err := w.runNode(n, inputs)
		if err != nil {
			return err
		}
		for i, id := range n.outputs {
			if id != absent {
				w.values[id] = outputs[i]
			} else if i < len(outputs) {
				w.free(outputs[i])
			}
		}
		for _, id := range n.lastUses {
			w.release(id)
		}
	}
	return nil
}

// release frees a value that a node has made, unless that was at Open.
func (w *walk) release(id valueID) {
	if !w.model.values[id].constant {
		w.free(w.values[id])
		w.values[id] = value{}
	}
}

func (w *walk) free(v value) {
	if v.tensor != nil {
		w.s.Fail(platform.Free(v.tensor))
	}
}

func (w *walk) runNode(n *node, inputs []value) (outputs []value, err error) {
	switch {
	case n.branches != nil:
		return w.runIf(n, inputs[0])
	case n.onHost:
		outputs, err = w.runOnHost(n, inputs)
	case suitsHost(n, inputs):
		outputs, err = w.runOnHost(n, inputs)
		// Every replay would have to copy a large result to the device.
		if err == nil && !lo.EveryBy(outputs, value.isSmall) {
			outputs, err = w.runOnDevice(n, inputs)
		}
	default:
		outputs, err = w.runOnDevice(n, inputs)
	}
	if err != nil {
		return nil, nodeError(n, inputs, err)
	}
	return outputs, nil
}

func (w *walk) runOnHost(n *node, inputs []value) ([]value, error) {
	outputs, err := w.host.run(n, inputs)
	w.hostBytes += bytesOf(outputs)
	if err == nil && w.hostBytes > maxHostBytes {
		err = invalid("the model computes over %d bytes on the host in one call, which is the limit", maxHostBytes)
	}
	return outputs, err
}

func (w *walk) runOnDevice(n *node, inputs []value) ([]value, error) {
	ctx := w.s.Context()
	if platform.Recording(ctx) {
		ctx = platform.WithOrigin(ctx, n.String())
	}
	outputs, err := evaluate(ctx, w.s.Stream(), n, inputs, w.precision)
	if err != nil {
		return nil, err
	}
	if n.operator == "Gather" {
		outputs[0].mild = inputs[0].mild
	}
	if n.operator == "Expand" {
		err = w.noteExpanded(n, inputs, &outputs[0])
	}
	return outputs, err
}

func bytesOf(values []value) int {
	return lo.SumBy(values, func(v value) int { return len(lo.FromPtr(v.array).data) })
}

// suitsHost reports whether a node has only small values that the host knows, and so need leave no kernel.
func suitsHost(n *node, inputs []value) bool {
	for i, v := range inputs {
		if n.inputs[i] != absent && !v.isSmall() && !slices.Contains(n.spec.layoutOnly, i) {
			return false
		}
	}
	return !n.spec.grows
}

func nodeError(n *node, inputs []value, err error) error {
	const shown = 8
	inputs = inputs[:len(inputs)-n.hiddenInputs]
	described := lo.Map(inputs[:min(len(inputs), shown)], func(v value, _ int) string { return v.String() })
	return fmt.Errorf("%v, with the inputs %s: %w", n, strings.Join(described, ", "), err)
}

func (w *walk) runIf(n *node, condition value) ([]value, error) {
	if condition.array == nil || condition.array.layout.Len() != 1 {
		return nil, nodeError(n, []value{condition}, invalid("the condition must have one element"))
	}
	branch := n.branches[lo.Ternary(condition.array.ints()[0] != 0, 0, 1)]
	if err := w.run(branch); err != nil {
		return nil, err
	}
	// Each output gets a handle of its own, since the branch may give one value twice, or one from outside.
	outputs := make([]value, len(branch.outputs))
	for i, id := range branch.outputs {
		outputs[i] = w.values[id]
		if outputs[i].tensor != nil {
			outputs[i].tensor = w.s.View(outputs[i].tensor)
		}
	}
	for _, inner := range branch.nodes {
		for _, id := range lo.Without(inner.outputs, absent) {
			w.release(id)
		}
	}
	return outputs, nil
}

// evaluate runs a node in a step of its own, which frees all that it makes but its outputs. If narrow is set, it is the
// type that stands in for float32.
func evaluate(
	ctx context.Context, stream *platform.Stream, n *node, inputs []value, narrow platform.DType,
) ([]value, error) {
	c := &call{values: inputs, in: make([]*tensor, len(inputs)), outputs: len(n.outputs)}
	tensors, err := stream.Run(ctx, func(s *scope, _ []*tensor) ([]*tensor, error) {
		c.s = s
		return c.run(n, narrow)
	})
	if err != nil {
		return nil, err
	}
	if c.array != nil {
		return []value{hostValue(*c.array)}, nil
	}
	standsIn := slices.ContainsFunc(inputs, func(v value) bool { return v.dtype == platform.Float32 })
	return lo.Map(tensors, func(t *tensor, _ int) value {
		v := deviceValue(t)
		if c.dtype != 0 {
			v.dtype = c.dtype
		} else if standsIn && v.dtype == narrow {
			v.dtype = platform.Float32
		}
		return v
	}), nil
}

func (c *call) run(n *node, narrow platform.DType) (outputs []*tensor, err error) {
	// The checks of an operator cover what a sound model can get wrong. A hostile one must not end the process.
	defer func() {
		if cause := recover(); cause != nil {
			outputs = nil
			unsuited := invalid("they do not suit the operator or its attributes (%v)", cause)
			err = lo.CoalesceOrEmpty(c.s.Err(), unsuited)
		}
	}()
	for i, v := range c.values {
		if !slices.Contains(n.spec.onHost, i) && !slices.Contains(n.spec.layoutOnly, i) {
			c.in[i] = v.in(c.s)
		}
	}
	first := c.inMemoryOrder(n.spec.ordering, narrow, func() *tensor { return c.inPrecision(n, narrow) })
	if c.failed() || c.array != nil {
		return nil, c.s.Err()
	}
	if first.Len() > maxElements {
		return nil, invalid("its output %v has over %d elements, which is the limit", first.Shape(), maxElements)
	}
	outputs = append([]*tensor{first}, c.more...)
	isWanted := func(id valueID) bool { return id != absent }
	if len(outputs) < c.outputs && slices.ContainsFunc(n.outputs[len(outputs):], isWanted) {
		return nil, invalid("it gives only %d outputs", len(outputs))
	}
	return outputs[:min(len(outputs), c.outputs)], c.s.Err()
}
