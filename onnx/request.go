package onnx

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

// A request is one call's inputs, in the runner's terms.
type request struct {
	call runner.Call
	// uploaded has the tensors that were made from arrays.
	uploaded []*tensor
}

func (r *request) free() { _ = platform.Free(r.uploaded...) } // nothing else has them

func (session *Session) newRequest(ctx context.Context, stream *platform.Stream, inputs Inputs) (*request, error) {
	values, err := session.check(stream, inputs)
	if err != nil {
		return nil, fmt.Errorf("onnx: %w", err)
	}
	ports := session.model.info.Inputs
	r := &request{call: runner.Call{Op: "model", Buckets: session.buckets}}
	if err := r.upload(ctx, stream, ports, values); err != nil {
		r.free()
		return nil, err
	}
	var key []byte
	for i, v := range values {
		if ports[i].OnHost {
			key = fmt.Appendf(key, "%v %x;", v.shape(), v.array.data)
		} else {
			r.call.Inputs = append(r.call.Inputs, v.tensor)
		}
	}
	if key != nil {
		r.call.Constants = string(key)
	}
	r.call.Func = func(s *scope, in []*tensor) ([]*tensor, error) {
		given := slices.Clone(values)
		for i := range given {
			if !ports[i].OnHost {
				given[i], in = deviceValue(in[0]), in[1:]
			}
		}
		return session.step(s, given)
	}
	return r, nil
}

// check returns the value of each of the model's inputs, in order.
func (session *Session) check(stream *platform.Stream, inputs Inputs) ([]value, error) {
	if stream.Device() != session.device {
		return nil, invalid("the model is open on %v, and the stream is %v", session.device, stream)
	}
	ports := session.model.info.Inputs
	missing := func(p Port) bool { return !lo.HasKey(inputs, p.Name) }
	if len(inputs) > len(ports) || slices.ContainsFunc(ports, missing) {
		return nil, invalid("the model takes the inputs %v, and was given %q", ports, slices.Sorted(maps.Keys(inputs)))
	}
	values := make([]value, len(ports))
	for i, port := range ports {
		var err error
		values[i], err = port.admit(inputs[port.Name])
		if err != nil {
			return nil, fmt.Errorf("input %v: %w", port, err)
		}
	}
	return values, nil
}

// admit leaves named dimensions unchecked. Exporters give one name to dimensions that need not agree.
func (p Port) admit(given Value) (v value, err error) {
	switch given := given.(type) {
	case nil:
		err = invalid("it was given nothing")
	case *platform.Tensor:
		v = deviceValue(given)
	case Array:
		v, err = hostValue(given), given.err
	default:
		err = invalid("it must be a *platform.Tensor or an onnx.Array, not %T", given)
	}
	if err != nil {
		return v, err
	}
	fits := func(dim Dim, length int) bool { return dim.Length == Dynamic || dim.Length == length }
	switch layout := given.Layout(); {
	case layout.DType() == 0:
		return v, invalid("it was given nothing")
	case layout.DType() != p.DType || !p.AnyShape && !slices.EqualFunc(p.Shape, layout.Shape(), fits):
		return v, invalid("it was given %v", v)
	case p.OnHost && v.array == nil:
		return v, invalid("its value decides a shape or a branch, so it must be an onnx.Array, not a tensor")
	case p.OnHost && layout.Len() > maxHostInput:
		return v, invalid("its value decides a shape or a branch, so it can have at most %d elements", maxHostInput)
	}
	return v, nil
}

// Buckets are the lengths that one of the model's named dimensions is padded to. A longer call runs eagerly.
//
// Every input that has the dimension is padded, and every output that has it is cut back. An output whose dimension the
// model calls something else comes back padded, unless Outputs names it.
type Buckets struct {
	// Sizes rise.
	Sizes []int
	// Fill has the value of the padding, by the input's name. It defaults to 0, which suits an attention mask.
	Fill map[string]float64
	// Outputs has the dimension to cut back of further outputs, by their names.
	Outputs map[string]int
}

func (m *Model) runnerBuckets(byName map[string]Buckets) (*runner.Buckets, error) {
	var axes []runner.Buckets
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		axis, err := m.bucketAxis(name, byName[name])
		if err != nil {
			return nil, fmt.Errorf("the buckets for %q: %w", name, err)
		}
		axes = append(axes, axis)
	}
	if len(axes) == 0 {
		return nil, nil
	}
	first := axes[0]
	first.Others = axes[1:]
	return &first, nil
}

func (m *Model) bucketAxis(name string, b Buckets) (runner.Buckets, error) {
	axis := runner.Buckets{Sizes: slices.Clone(b.Sizes)}
	if len(b.Sizes) == 0 || b.Sizes[0] < 1 || !slices.IsSorted(b.Sizes) || len(lo.Uniq(b.Sizes)) < len(b.Sizes) {
		return axis, invalid("the sizes %v must be positive, and rise", b.Sizes)
	}
	var padded []string
	for i, port := range lo.Reject(m.info.Inputs, func(p Port, _ int) bool { return p.OnHost }) {
		for _, d := range port.dimsNamed(name) {
			padding := runner.Padding{Axis: runner.Axis{Index: i, Dim: d}, Fill: b.Fill[port.Name]}
			axis.Inputs = append(axis.Inputs, padding)
			padded = append(padded, port.Name)
		}
	}
	if len(padded) == 0 {
		return axis, invalid("no input has a dimension of that name; the model takes %v", m.info.Inputs)
	}
	if unknown := lo.Without(lo.Keys(b.Fill), padded...); len(unknown) > 0 {
		return axis, invalid("there is a fill for %q, and the inputs with that dimension are %q", unknown, padded)
	}
	for i, port := range m.info.Outputs {
		dims := port.dimsNamed(name)
		if d, ok := b.Outputs[port.Name]; ok {
			dims = lo.Union(dims, []int{d})
		}
		for _, d := range dims {
			axis.Outputs = append(axis.Outputs, runner.Axis{Index: i, Dim: d})
		}
	}
	names := lo.Map(m.info.Outputs, func(p Port, _ int) string { return p.Name })
	if unknown := lo.Without(lo.Keys(b.Outputs), names...); len(unknown) > 0 {
		return axis, invalid("the model has no output %q; it gives %v", unknown, m.info.Outputs)
	}
	return axis, nil
}

func (p Port) dimsNamed(name string) (dims []int) {
	for d, dim := range p.Shape {
		if dim.Length == Dynamic && dim.Name == name && name != "" {
			dims = append(dims, d)
		}
	}
	return dims
}
