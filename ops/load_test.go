package ops_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

func everyPrebuiltOperation(s *scope) {
	for _, dtype := range []platform.DType{platform.Float32, platform.Float16} {
		x := s.Empty(dtype, 2, 2)
		for _, op := range []func(*scope, *tensor) *tensor{ops.ReLU, ops.Tanh, ops.Sigmoid, ops.SiLU, ops.GELU} {
			op(s, x)
		}
		for _, op := range []func(*scope, *tensor, *tensor) *tensor{ops.Add, ops.Sub, ops.Mul, ops.Div} {
			op(s, x, x)
		}
		ops.Fill(s, x, 1)
		ops.Copy(s, x, ops.ScaleAdd(s, 2, x, x))
		ops.Gather(s, x, ops.Cast(s, x, platform.Int32))
		ops.Uniform(s, ops.Seed(s, 1), dtype, 2)
		ops.Normal(s, ops.Seed(s, 1), dtype, 2)
	}
}

func TestNoPrebuiltOperationLoadsCodeAfterLoad(t *testing.T) {
	var loads atomic.Int64
	r := rig.New(t, intercept.Wrap(rig.Null(), func(c *intercept.Call, do func() error) error {
		if c.Method == intercept.Load || c.Method == intercept.Function {
			loads.Add(1)
		}
		return do()
	}))
	require.NoError(t, ops.Load(t.Context(), r.Stream.Device()))
	assert.Positive(t, loads.Swap(0))

	require.NoError(t, r.Do(everyPrebuiltOperation))
	require.NoError(t, ops.Load(t.Context(), r.Stream.Device()))
	assert.Zero(t, loads.Load())
}

func TestLoadStartsBLAS(t *testing.T) {
	load := func(failure error) error {
		r := rig.New(t, sim.New(sim.Config{Inject: func(call string) error {
			if call == "BLAS.Plan" {
				return failure
			}
			return nil
		}}))
		return ops.Load(t.Context(), r.Stream.Device())
	}
	broken := errors.New("the library is broken")
	assert.NoError(t, load(nil))
	assert.NoError(t, load(platform.ErrUnsupported))
	assert.ErrorIs(t, load(broken), broken)
}

func TestLoadNeedsADeviceButNoGPU(t *testing.T) {
	assert.ErrorIs(t, ops.Load(t.Context(), nil), platform.ErrInvalid)
	assert.NoError(t, ops.Load(t.Context(), rig.New(t, cpu.New()).Stream.Device()))
}
