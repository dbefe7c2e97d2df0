package onnx

import (
	"context"
	"errors"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
)

// A folding computes a model's constants, and puts those that kernels read on the device.
type folding struct {
	*Session
	stream *platform.Stream
	host   *host
	// room is how many more bytes may be computed.
	room int
	// readers counts, for each value, the constant nodes that have yet to read it.
	readers []int
	// Fresh memory costs more than copying into it, so [folding.place] reuses external, and [folding.send] aligned.
	external []byte
	aligned  []uint64
}

func (session *Session) loadConstants(ctx context.Context) (err error) {
	m := session.model
	f := &folding{Session: session, room: m.constantBytesLimit(), readers: m.countConstantReaders()}
	f.host, err = newHost(f.room)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.host.close()) }()
	f.stream, err = session.device.NewStream()
	if err != nil {
		return err
	}
	defer f.stream.Close()

	if err := f.fold(ctx, m.graph, true); err != nil {
		return err
	}
	for id, info := range m.values {
		if info.stored == nil {
			continue
		}
		if err := f.place(ctx, valueID(id)); err != nil {
			return err
		}
	}
	return nil
}

func (m *Model) countConstantReaders() []int {
	readers := make([]int, len(m.values))
	m.graph.walk(func(n *node) {
		for _, id := range n.inputs {
			if n.constant && id != absent {
				readers[id]++
			}
		}
	})
	return readers
}

// layoutOf returns a constant without its elements, which it does not read.
func (f *folding) layoutOf(id valueID) value {
	if stored := f.model.values[id].stored; stored != nil {
		return value{dtype: stored.layout.DType(), dims: stored.layout.Shape()}
	}
	v := f.constants[id]
	return value{dtype: v.dtype, dims: v.shape(), err: v.err}
}

// constant returns a weight, or a value that has been computed from weights. It may use the buffer.
func (f *folding) constant(id valueID, buffer []byte) (value, error) {
	if id == absent {
		return value{}, nil
	}
	stored := f.model.values[id].stored
	if stored == nil {
		return f.constants[id], nil
	}
	a, err := stored.array(buffer)
	return hostValue(a), err
}

// fold computes a graph's constant nodes. A branch may never be taken, so one that fails there fails only a call.
func (f *folding) fold(ctx context.Context, g *graph, alwaysRuns bool) error {
	for _, n := range g.nodes {
		for _, branch := range n.branches {
			if err := f.fold(ctx, branch, false); err != nil {
				return err
			}
		}
		if !n.constant {
			continue
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		outputs, err := f.compute(n)
		if err != nil && (alwaysRuns || f.room < 0) {
			return err
		}
		for i, id := range n.outputs {
			if id != absent {
				f.constants[id] = lo.NthOrEmpty(outputs, i)
				f.constants[id].err = err
			}
		}
		if err := f.placeFinished(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

// placeFinished places the computed values that no constant node after n reads, so that few are on the host at once.
func (f *folding) placeFinished(ctx context.Context, n *node) error {
	for _, id := range n.inputs {
		if id != absent {
			f.readers[id]--
		}
	}
	for _, id := range lo.Union(n.inputs, n.outputs) {
		if id == absent || f.readers[id] > 0 || f.model.values[id].stored != nil {
			continue
		}
		if err := f.place(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

func (f *folding) compute(n *node) ([]value, error) {
	inputs := make([]value, len(n.inputs))
	for i, id := range n.inputs {
		var err error
		if id != absent && slices.Contains(n.spec.layoutOnly, i) {
			inputs[i] = f.layoutOf(id)
		} else {
			inputs[i], err = f.constant(id, nil)
		}
		if err := errors.Join(err, inputs[i].err); err != nil {
			return nil, err
		}
	}
	var err error
	var outputs []value
	if n.operator == "Identity" { // exporters write one for each weight that is equal to an earlier one
		outputs = []value{hostValue(*inputs[0].array)}
	} else {
		outputs, err = f.host.run(n, inputs)
	}
	if err != nil {
		return nil, nodeError(n, inputs, err)
	}
	f.room -= bytesOf(outputs)
	if f.room < 0 {
		return nil, nodeError(n, inputs, f.host.tooLarge())
	}
	return outputs, nil
}

// place leaves a constant where calls need it: on the device, on the host, or nowhere.
func (f *folding) place(ctx context.Context, id valueID) error {
	info := f.model.values[id]
	if f.constants[id].err != nil {
		return nil
	}
	if !info.onDevice && info.decides == nil {
		f.constants[id] = f.layoutOf(id)
		return nil
	}
	v, err := f.constant(id, f.external)
	if err != nil {
		return err
	}
	if info.stored != nil && info.stored.external != nil {
		f.external = v.array.data
	}
	if info.onDevice {
		v.mild = f.precision != 0 && v.dtype == platform.Float32 && isMild(*v.array)
		dtype := lo.Ternary(v.mild && worthNarrowing(info, *v.array), f.precision, v.dtype)
		v.tensor, err = f.upload(ctx, *v.array, dtype, info.role)
		if v.tensor != nil {
			f.weights = append(f.weights, v.tensor)
		}
	}
	if v.isSmall() || v.mayBeIndices() || info.decides != nil {
		v.array.data = append([]byte{}, v.array.data...) // so that the session does not keep the whole file
	} else {
		v.array = nil
	}
	f.constants[id] = v
	return err
}

// worthNarrowing picks the operands of products, and large tables. The rest cost little, and keep their bits.
func worthNarrowing(info valueInfo, a Array) bool {
	const large = 1 << 16
	isOuterOperand := a.layout.Rank() > 1 && a.layout.Len() == max(a.layout.Dim(-1), a.layout.Dim(-2))
	return info.multiplied && !isOuterOperand || a.layout.Len() >= large
}
