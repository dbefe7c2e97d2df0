package runner_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

// drifter is a step, and all that it closes over.
type drifter struct {
	scale      float32
	bias       []float32
	weight     *platform.Tensor
	row, tanhs int
	activation func(*platform.Scope, *platform.Tensor) *platform.Tensor
	returnsX   bool
}

func (d *drifter) step(s *platform.Scope, in tensors) (tensors, error) {
	y := ops.ScaleAdd(s, d.scale, in[0], s.View(d.weight, platform.Index(0, d.row)))
	y = d.activation(s, ops.Add(s, y, platform.Const(s, d.bias)))
	last := y
	for range d.tanhs {
		last = ops.Tanh(s, last)
	}
	return tensors{lo.Ternary(d.returnsX, in[0], y)}, nil
}

func TestRecheckNamesWhatDrifted(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	for want, drift := range map[string]func(*drifter){
		"argument a of ops_scale_add is 3, and was 2":       func(d *drifter) { d.scale = 3 },
		"argument y of ops_scale_add is another closed":     func(d *drifter) { d.weight = r.Vector(1, 2) },
		"at byte 4, and was":                                func(d *drifter) { d.row = 1 },
		"is a Const with other values":                      func(d *drifter) { d.bias[1] = 9 },
		"it runs ops_sigmoid_dense, and ran ops_relu_dense": func(d *drifter) { d.activation = ops.Sigmoid },
		"it runs ops_tanh_dense, which it did not":          func(d *drifter) { d.tanhs = 2 },
		"it no longer runs ops_tanh_dense":                  func(d *drifter) { d.tanhs = 0 },
		"output 0 is another tensor":                        func(d *drifter) { d.returnsX = true },
	} {
		d := &drifter{scale: 2, bias: []float32{10, 20}, weight: r.Vector(1, 2), tanhs: 1, activation: ops.ReLU}
		run := lo.Must(runner.New(r, runner.Config{Capture: platform.On, RecheckEvery: 2, Logger: r.Log.Logger()}))
		call := func() (tensors, error) {
			inputs := tensors{r.Vector(1, 2)}
			return run.Run(t.Context(), r.Stream, runner.Call{Op: "step", Inputs: inputs, Func: d.step})
		}
		pinned := r.Memory().PinnedInUse
		for range 5 {
			assert.Equal(t, []float32{13, 25}, r.Read(lo.Must(call())[0]))
		}

		drift(d)
		lo.Must(call()) // the fifth hit is not rechecked
		_, err := call()
		var drifted *platform.DriftError
		require.ErrorAs(t, err, &drifted, want)
		assert.ErrorContains(t, err, want)
		assert.Contains(t, drifted.Site.String(), "recheck_test.go")
		require.NoError(t, run.Close(t.Context()))
		assert.Equal(t, pinned, r.Memory().PinnedInUse)
	}
}
