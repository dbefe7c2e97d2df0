package onnx_test

import (
	"fmt"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/onnx/internal/build"
	"github.com/reprise/reprise/platform/driver"
)

// wideGraph has nodes that each have a weight, and depend on no other. One more joins them all.
func wideGraph(nodes int) []byte {
	parts := times(nodes, func(i int) build.Fields {
		weight := numbered("w", i)
		return slices.Concat(build.Floats(weight, []float32{1}), build.Node("Add", "x "+weight, numbered("v", i)))
	})
	return build.Model(inputX, outputY, parts, build.Node("Concat", nameList("v", nodes), "y", build.Int("axis", 0)))
}

// chainOfIfs has two nodes for each If.
func chainOfIfs(nodes int) []byte {
	ifs := times(nodes/2, func(i int) build.Fields {
		negate := build.Then(build.Node("Neg", numbered("v", i), "t"), build.Outputs("t"))
		return build.Node("If", "c", numbered("v", i+1), negate, build.Else(build.Outputs(numbered("v", i))))
	})
	return build.Model(inputX, inputC, build.Node("Neg", "x", "v0"), ifs, build.Outputs(numbered("v", nodes/2)))
}

// BenchmarkNodes shows how the cost grows with the graph. The null GPU records and captures, but runs no kernel.
func BenchmarkNodes(b *testing.B) {
	for _, shape := range []struct {
		name   string
		file   func(nodes int) []byte
		inputs onnx.Inputs
	}{
		{"chain", chainOf, withX(1, 2)},
		{"ifs", chainOfIfs, onnx.Inputs{"x": vectorOf(1, 2), "c": boolScalar(true)}},
		{"wide", wideGraph, withX(1, 2)},
	} {
		for _, nodes := range []int{5_000, 50_000} {
			name := fmt.Sprint(shape.name, "/", nodes)
			b.Run("cpu/"+name, func(b *testing.B) { measureStages(b, cpu.New(), shape.file(nodes), shape.inputs) })
			b.Run("null/"+name, func(b *testing.B) { measureStages(b, rig.Null(), shape.file(nodes), shape.inputs) })
		}
	}
}

func measureStages(b *testing.B, d driver.Driver, file []byte, inputs onnx.Inputs) {
	path := writeFile(b, b.TempDir(), "model.onnx", file)
	r := rig.New(b, d)
	peak := watchHeap()
	var loading, opening, calling time.Duration
	for b.Loop() {
		start := time.Now()
		model, err := onnx.Load(path)
		require.NoError(b, err)
		loading += time.Since(start)

		start = time.Now()
		f := openModel(b, r, model, onnx.Config{})
		opening += time.Since(start)

		start = time.Now()
		outputs, err := f.Run(b.Context(), r.Stream, inputs)
		require.NoError(b, err)
		calling += time.Since(start)
		require.NoError(b, outputs.Free())
		require.NoError(b, f.Close(b.Context()))
	}
	b.ReportMetric(loading.Seconds()*1000/float64(b.N), "load-ms")
	b.ReportMetric(opening.Seconds()*1000/float64(b.N), "open-ms")
	b.ReportMetric(calling.Seconds()*1000/float64(b.N), "first-call-ms")
	b.ReportMetric(peak(), "peak-MiB")
}

// BenchmarkLargeModel opens 2.25 GiB of weights, of 64 MiB each, on a GPU that keeps nothing.
func BenchmarkLargeModel(b *testing.B) {
	const weights, elements = 36, 16 << 20
	defer debug.SetGCPercent(debug.SetGCPercent(10)) // so that the peak has little garbage in it
	dir := b.TempDir()
	stored := times(weights, func(i int) build.Fields {
		sparseFile(b, dir, numbered("data", i), 4*elements)
		return build.External(numbered("w", i), numbered("data", i), 0, elements)
	})
	folds := times(weights, func(i int) build.Fields {
		return build.Node("Identity", numbered("w", i), numbered("v", i))
	})
	for name, file := range map[string][]byte{
		"stored": build.Model(stored, build.Outputs(nameList("w", weights))),
		"folded": build.Model(stored, folds, build.Outputs(nameList("v", weights))),
	} {
		b.Run(name, func(b *testing.B) {
			path := writeFile(b, dir, "model.onnx", file)
			r := rig.New(b, rig.Null())
			peak := watchHeap()
			for b.Loop() {
				model, err := onnx.Load(path)
				require.NoError(b, err)
				require.NoError(b, openModel(b, r, model, onnx.Config{}).Close(b.Context()))
			}
			b.ReportMetric(peak(), "peak-MiB")
		})
	}
}

// watchHeap samples the heap until its result is called, which returns the most that it grew by, in MiB.
func watchHeap() func() float64 {
	before := liveHeap()
	result := make(chan float64)
	go func() {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		peak := before
		for {
			metrics.Read(sample)
			peak = max(peak, int(sample[0].Value.Uint64()))
			select {
			case result <- float64(peak-before) / (1 << 20):
				return
			case <-time.After(time.Millisecond):
			}
		}
	}()
	return func() float64 { return <-result }
}
