package onnxfx_test

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/goleak"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/metrics"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/onnx/onnxfx"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/reprisefx"
)

const linear = "../testdata/linear.onnx"

func newApp(gpu *sim.Driver, options ...fx.Option) *fx.App {
	return fx.New(fx.NopLogger, reprisefx.Module(), reprisefx.Driver(gpu), fx.Options(options...))
}

func TestSeveralModels(t *testing.T) {
	gpu := sim.New(sim.Config{})
	registry := prometheus.NewRegistry()
	example := onnx.Inputs{"x": onnx.NewArray([]float32{1, 1}, 1, 2)}
	var s service
	app := newApp(gpu,
		metrics.Module(),
		fx.Provide(func() prometheus.Registerer { return registry }),
		onnxfx.Module("linear", linear, onnxfx.Config{Prepare: []onnx.Inputs{example}}),
		onnxfx.Module("other", linear, onnxfx.Config{Device: 1}),
		fx.Populate(&s),
	)
	require.NoError(t, app.Err())
	assert.Zero(t, gpu.Live(), "nothing is acquired before the start")

	require.NoError(t, app.Start(t.Context()))
	assert.NoError(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP reprise_graphs Graphs held.
# TYPE reprise_graphs gauge
reprise_graphs{runner="linear"} 1
reprise_graphs{runner="other"} 0
`), "reprise_graphs"))

	require.NoError(t, app.Stop(t.Context()))
	assert.ErrorIs(t, s.Linear.Runner().Err(), platform.ErrClosed)
	assert.Zero(t, gpu.Live())
}

func TestMissingFile(t *testing.T) {
	err := newApp(sim.New(sim.Config{}), onnxfx.Module("lost", "missing.onnx", onnxfx.Config{})).Err()
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, err, `model "lost"`)
}

func TestFailedStartLeavesNothing(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	gpu := sim.New(sim.Config{})
	app := newApp(gpu,
		onnxfx.Module("good", linear, onnxfx.Config{}),
		onnxfx.Module("bad", linear, onnxfx.Config{Prepare: []onnx.Inputs{{}}}),
	)
	err := app.Start(t.Context())
	require.ErrorIs(t, err, platform.ErrInvalid)
	assert.ErrorContains(t, err, "warming up bad")
	assert.Zero(t, gpu.Live())
}
