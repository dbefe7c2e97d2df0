package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

// A workload applies an operation depth times to each of its inputs. The peers in
// bench/ use the same data and the same checksum.
type workload struct {
	name                   string
	lanes, depth, elements int
	// increment makes the operation x + 1. Otherwise it is 0.5·x + w.
	increment bool
}

func workloads() []workload {
	return []workload{
		{name: "single", lanes: 1, depth: 1, elements: 1024},
		{name: "chain", lanes: 1, depth: 32, elements: 1024},
		{name: "wide", lanes: 8, depth: 4, elements: 1024},
		{name: "large", lanes: 1, depth: 1, elements: 16 << 20, increment: true},
	}
}

// inputSets is how many sets of inputs take turns, so that no call has the buffers
// of the one before.
const inputSets = 3

func inputValue(set, lane, i int) float32 { return float32((7*i+13*lane+5*set)%64) / 64 }

func weightValue(i int) float32 { return float32(i%32) / 32 }

// A job is a workload on a device.
type job struct {
	workload
	weight *platform.Tensor
	inputs [inputSets][]*platform.Tensor
	step   platform.Step
}

func (w workload) prepare(ctx context.Context, s *platform.Stream) (j *job, err error) {
	j = &job{workload: w}
	j.step = j.run
	upload := func(n int, value func(int) float32) (t *platform.Tensor) {
		if err == nil {
			t, err = platform.FromSlice(ctx, s, lo.Times(n, value))
		}
		return t
	}
	if w.increment {
		j.weight = upload(1, func(int) float32 { return 1 })
	} else {
		j.weight = upload(w.elements, weightValue)
	}
	for set := range j.inputs {
		for lane := range w.lanes {
			value := func(i int) float32 { return inputValue(set, lane, i) }
			j.inputs[set] = append(j.inputs[set], upload(w.elements, value))
		}
	}
	if err != nil {
		return nil, errors.Join(err, j.free())
	}
	return j, nil
}

func (j *job) free() error { return platform.Free(append(slices.Concat(j.inputs[:]...), j.weight)...) }

func (j *job) call(callIndex int) runner.Call {
	return runner.Call{Op: j.name, Inputs: j.inputs[callIndex%inputSets], Func: j.step}
}

func (j *job) run(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
	return lo.Map(in, func(x *platform.Tensor, _ int) *platform.Tensor {
		for range j.depth {
			if j.increment {
				x = ops.Add(s, x, j.weight)
			} else {
				x = ops.ScaleAdd(s, 0.5, x, j.weight)
			}
		}
		return x
	}), nil
}

// verify compares the outputs for the first set of inputs with the host's, bit for
// bit, and returns their checksum.
func (j *job) verify(ctx context.Context, s *platform.Stream, out []*platform.Tensor) (checksum float64, _ error) {
	got := make([]float32, j.elements)
	for lane, t := range out {
		if err := platform.Download(ctx, s, t, got); err != nil {
			return 0, err
		}
		for i, v := range got {
			want := inputValue(0, lane, i)
			for range j.depth {
				want = lo.Ternary(j.increment, want+1, want/2+weightValue(i))
			}
			if v != want {
				return 0, fmt.Errorf("element %d of output %d is %v, not %v", i, lane, v, want)
			}
			checksum += float64(v) * float64(1+(i+lane)%7)
		}
	}
	return checksum, nil
}
