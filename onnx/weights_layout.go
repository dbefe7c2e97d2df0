package onnx

import (
	"context"
	"errors"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A product is fastest when the terms of each sum are adjacent in memory, so Open lays its weights out that way. They
// keep the model's shape, as views.

type weightKind uint8

const (
	matrixWeights weightKind = iota + 1
	windowWeights
)

// A weightRole says that a value is the weights of a product or a convolution, and which dimension is summed over.
type weightRole struct {
	kind   weightKind
	summed int
}

func (n *node) roleOf(input int) weightRole {
	if input != 1 {
		return weightRole{}
	}
	return weightRole{n.spec.weights, n.summed}
}

// needsMoving reports whether the summed dimension of weights of that shape and type is to be moved to the end.
func (role weightRole) needsMoving(shape []int, dtype platform.DType) bool {
	suits := role.kind == matrixWeights && len(shape) == 2 ||
		role.kind == windowWeights && len(shape) > 2 && is16Bit(dtype)
	return suits && shape[role.summed] > 1 && product(shape[role.summed+1:]) > 1
}

// upload puts a constant on the device, in that type. One prebuilt kernel there both casts it and lays it out.
func (f *folding) upload(ctx context.Context, a Array, dtype platform.DType, role weightRole) (*tensor, error) {
	t, err := f.stream.Empty(ctx, a.layout.DType(), a.layout.Shape()...)
	if err != nil {
		return nil, err
	}
	if err := f.send(ctx, t, a); err != nil {
		return nil, errors.Join(err, platform.Free(t))
	}
	moves := role.needsMoving(t.Shape(), dtype)
	if !moves && dtype == t.DType() {
		return t, nil
	}
	convert := func(s *scope, in []*tensor) ([]*tensor, error) {
		if !moves {
			return []*tensor{ops.Cast(s, in[0], dtype)}, nil
		}
		moved := ops.Cast(s, moveDim(s, in[0], role.summed, -1), dtype)
		return []*tensor{moveDim(s, moved, -1, role.summed)}, nil
	}
	out, err := f.stream.Run(ctx, convert, t)
	return lo.FirstOrEmpty(out), errors.Join(err, platform.Free(t))
}

// send copies an array to a tensor. A weight within a model's file is most often misaligned, and cannot be sent as it
// is. So it goes a piece at a time through one small buffer, which is much quicker than a new copy of it all.
func (f *folding) send(ctx context.Context, t *tensor, a Array) error {
	const pieceBytes = 4 << 20
	dtype := a.layout.DType()
	start := 0
	for data := range slices.Chunk(a.data, pieceBytes) {
		if len(f.aligned)*8 < len(data) {
			f.aligned = make([]uint64, len(data)/8+1)
		}
		piece := kernel.Bytes(f.aligned)[:len(data)]
		copy(piece, data)
		length := len(data) / dtype.Size()
		target, err := t.View(platform.Reshape(-1), platform.Slice(0, start, start+length))
		if err != nil {
			return err
		}
		err = transfersOf(dtype).upload(ctx, f.stream, target, newArray(dtype, []int{length}, piece))
		if err := errors.Join(err, platform.Free(target)); err != nil {
			return err
		}
		start += length
	}
	return nil
}
