package conformance

import (
	_ "embed"
	"errors"
	"slices"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

//go:embed launches.cu
var launchesSource []byte

var (
	occupancy   = requirement{"occupancy", func(t *caseEnv) bool { return t.caps.Occupancy != nil }}
	cooperative = requirement{"cooperative launches", func(t *caseEnv) bool {
		return t.caps.GoBodies || t.caps.Cooperative
	}}
	clusters = requirement{"thread block clusters", func(t *caseEnv) bool { return t.caps.Clusters }}
)

// These cases launch blocks that work together.
func launchCases() []testCase {
	return []testCase{
		define("device/occupancy", occupancyFalls, opsKernels, compilerOrBodies, occupancy),
		define("device/cooperative-launch", cooperativeLaunch, opsKernels, compilerOrBodies, occupancy, cooperative),
		define("device/clusters", clusterLaunch, opsKernels, compilerOrBodies, clusters),
		define("device/launches-as-declared", launchesAsDeclared, opsKernels, compilerOrBodies),
	}
}

func launchesKernel(name string, params ...kernel.Param) *kernel.Kernel {
	code := kernel.Code{Format: kernel.Source, Data: launchesSource, File: "conformance/launches.cu"}
	params = append([]kernel.Param{kernel.Out("out", kernel.Float32), kernel.In("x", kernel.Float32)}, params...)
	return &kernel.Kernel{Name: name, Params: params, Code: []kernel.Code{code}}
}

func passAlongKernel() *kernel.Kernel {
	k := launchesKernel("pass_along", kernel.InOut("left", kernel.Float32), kernel.InOut("arrived", kernel.Int32))
	k.Cooperative = true
	k.Body = func(c *kernel.Call) {
		out := floatsOf(c.Args[0])
		for i := range out {
			out[i] = c.Args[1].Load(0) + float32((i+1)%len(out))
		}
	}
	return k
}

func occupancyFalls(t *caseEnv) {
	k := passAlongKernel()
	k.Cooperative = false
	blocksOf := func(threads, sharedBytes int) int {
		blocks, err := t.device.Occupancy(t.ctx, k, threads, sharedBytes)
		t.noError(err)
		return blocks
	}
	small, wide, hungry := blocksOf(64, 0), blocksOf(1024, 0), blocksOf(64, kernel.PortableSharedBytes)
	t.expect(small > wide && small > hungry && min(wide, hungry) >= 1,
		"%d small blocks fit, %d with many threads, and %d with much shared memory", small, wide, hungry)
	t.expect(t.device.Info().Multiprocessors > 0, "the device does not count its multiprocessors")
	_, err := t.device.Occupancy(t.ctx, k, 0, 0)
	t.errorIs(err, platform.ErrInvalid)
}

func cooperativeLaunch(t *caseEnv) {
	const threads = 512
	k := passAlongKernel()
	each, err := t.device.Occupancy(t.ctx, k, threads, 0)
	t.noError(err)
	most := each * t.device.Info().Multiprocessors
	passAlong := func(blocks int) platform.Step {
		return single(func(s *scope, x *tensor) *tensor {
			out, left := s.Empty(platform.Float32, blocks), s.Empty(platform.Float32, blocks)
			grid := kernel.Grid{Blocks: kernel.Dim3{X: blocks}, Threads: kernel.Dim3{X: threads}}
			s.Launch(k, grid, out, x, left, s.Zeros(platform.Int32, 1))
			return out
		})
	}
	want := func(v float32) []float32 { return append(ramp(v+1, most-1), v) }

	x := t.vector(5)
	_, err = t.stream.Run(t.ctx, passAlong(most+1), x)
	t.errorIs(err, platform.ErrInvalid, "cooperative")
	t.expectValues(t.own(t.stream.Run(t.ctx, passAlong(most), x))[0], want(5)...)
	if !graphs.met(t) {
		return
	}
	g, err := t.tryCapture(without(), passAlong(most), x)
	if errors.Is(err, platform.ErrUnsupported) {
		t.setNote("only eagerly: " + err.Error())
		return
	}
	t.noError(err)
	for _, v := range callValues {
		t.expectValues(t.replay(g, t.vector(v)), want(v)...)
	}
}

func clusterLaunch(t *caseEnv) {
	k := launchesKernel("add_cluster_rank")
	k.Cluster = kernel.Dim3{X: 2, Y: 2}
	over := func(blocks kernel.Dim3) platform.Step {
		return single(func(s *scope, x *tensor) *tensor {
			out := s.Empty(platform.Float32, blocks.Count())
			s.Launch(k, kernel.Grid{Blocks: blocks, Threads: kernel.Dim3{X: 1}}, out, x)
			return out
		})
	}
	f := t.newStep(over(kernel.Dim3{X: 4, Y: 2}))
	for _, v := range callValues {
		t.expectValues(f.call(t.vector(v)), slices.Concat(ramp(v, 2), ramp(v, 2), ramp(v+2, 2), ramp(v+2, 2))...)
	}
	_, err := t.stream.Run(t.ctx, over(kernel.Dim3{X: 3, Y: 2}), t.vector(0))
	t.errorIs(err, platform.ErrInvalid, "clusters")
}

// A launch that went ahead without what it asks for could hang the device, or lose it.
func launchesAsDeclared(t *caseEnv) {
	check := func(declared bool, ask func(*kernel.Kernel)) {
		k := passAlongKernel()
		k.Cooperative = false
		ask(k)
		err := t.device.Load(k)
		if declared || t.caps.GoBodies {
			t.noError(err)
		} else {
			t.errorIs(err, platform.ErrUnsupported)
		}
	}
	check(t.caps.Cooperative, func(k *kernel.Kernel) { k.Cooperative = true })
	check(t.caps.Clusters, func(k *kernel.Kernel) { k.Cluster.X = 2 })
	check(t.caps.FlattenedKernels, func(k *kernel.Kernel) { k.Params[1].Optional = true })
}
