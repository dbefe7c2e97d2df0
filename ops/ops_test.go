package ops_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

type (
	scope  = platform.Scope
	tensor = platform.Tensor
)

func TestNilOperandIsNamed(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	x := r.Vector(1)
	for _, c := range []struct {
		op, operand string
		step        func(s *scope, none *tensor)
	}{
		{"Add", "x", func(s *scope, none *tensor) { ops.Add(s, none, x) }},
		{"ScaleAdd", "y", func(s *scope, none *tensor) { ops.ScaleAdd(s, 2, x, none) }},
		{"Tanh", "x", func(s *scope, none *tensor) { ops.Tanh(s, none) }},
		{"Sum", "x", func(s *scope, none *tensor) { ops.Sum(s, none, 0) }},
		{"ArgMax", "x", func(s *scope, none *tensor) { ops.ArgMax(s, none, 0) }},
		{"Softmax", "x", func(s *scope, none *tensor) { ops.Softmax(s, none, 0) }},
		{"MatMul", "a", func(s *scope, none *tensor) { ops.MatMul(s, none, x) }},
		{"MatMulTF32", "b", func(s *scope, none *tensor) { ops.MatMulTF32(s, x, none) }},
		{"Fill", "dst", func(s *scope, none *tensor) { ops.Fill(s, none, 1) }},
		{"Copy", "dst", func(s *scope, none *tensor) { ops.Copy(s, none, x) }},
		{"Copy", "src", func(s *scope, none *tensor) { ops.Copy(s, x, none) }},
		{"Cast", "x", func(s *scope, none *tensor) { ops.Cast(s, none, platform.Int32) }},
		{"Gather", "table", func(s *scope, none *tensor) { ops.Gather(s, none, x) }},
		{"Gather", "indices", func(s *scope, none *tensor) { ops.Gather(s, x, none) }},
		{"Normal", "state", func(s *scope, none *tensor) { ops.Normal(s, none, platform.Float32, 1) }},
	} {
		for _, none := range []*tensor{nil, new(tensor)} {
			err := r.Do(func(s *scope) { c.step(s, none) })
			require.ErrorIs(t, err, platform.ErrInvalid)
			assert.Regexp(t, `^ops\.`+c.op+` at \S+/ops_test.go:\d+: .*: `+c.operand+` is nil$`, err.Error())
		}
	}
}
