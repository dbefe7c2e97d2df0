package conformance

import (
	_ "embed"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

//go:embed limits.cu
var limitsSource []byte

var checksCode = requirement{
	"checks of compiled code",
	func(t *caseEnv) bool { return t.caps.ChecksCode && t.compiles() },
}

// These cases hold a kernel's declaration and its launches to what its code and the device allow.
func codeCases() []testCase {
	return []testCase{
		define("failure/wrong-parameters-are-refused", wrongParametersAreRefused, opsKernels, checksCode),
		define("failure/launch-bounds-are-kept", launchBoundsAreKept, opsKernels, checksCode),
		define("device/shared-memory-is-bounded", sharedMemoryIsBounded, opsKernels, checksCode),
	}
}

func limitsKernel(name string, params ...kernel.Param) *kernel.Kernel {
	code := kernel.Code{Format: kernel.Source, Data: limitsSource, File: "conformance/limits.cu"}
	return &kernel.Kernel{Name: name, Params: params, Code: []kernel.Code{code}}
}

func block(threads, sharedBytes int) kernel.Grid {
	return kernel.Grid{Blocks: kernel.Dim3{X: 1}, Threads: kernel.Dim3{X: threads}, SharedBytes: sharedBytes}
}

func wrongParametersAreRefused(t *caseEnv) {
	out := kernel.Out("out", kernel.Float32)
	x := kernel.In("x", kernel.Float32)
	t.noError(t.device.Load(limitsKernel("copy_64", out, x)))
	t.errorIs(t.device.Load(limitsKernel("copy_64", out)), platform.ErrInvalid)
	t.errorIs(t.device.Load(limitsKernel("copy_64", out, x, x)), platform.ErrInvalid)
}

func launchBoundsAreKept(t *caseEnv) {
	k := limitsKernel("copy_64", kernel.Out("out", kernel.Float32), kernel.In("x", kernel.Float32))
	copyWith := func(threads int) platform.Step {
		return single(func(s *scope, x *tensor) *tensor {
			out := s.Empty(platform.Float32, 1)
			s.Launch(k, block(threads, 0), out, x)
			return out
		})
	}
	x := t.vector(7)
	_, err := t.stream.Run(t.ctx, copyWith(128), x)
	t.errorIs(err, platform.ErrInvalid)
	if graphs.met(t) {
		_, err = t.tryCapture(without(), copyWith(128), x)
		t.errorIs(err, platform.ErrInvalid)
	}
	t.expectValues(t.own(t.stream.Run(t.ctx, copyWith(64), x))[0], 7)
}

func sharedMemoryIsBounded(t *caseEnv) {
	const static, dynamic = 16 << 10, 40 << 10 // together they are over the portable limit
	k := limitsKernel("sum_through_shared", kernel.Out("out", kernel.Float32), kernel.Scalar("words", kernel.Int32))
	sum := t.resultOf(func(s *scope) *tensor {
		out := s.Empty(platform.Float32, 1)
		s.Launch(k, block(64, dynamic), out, dynamic/4)
		return out
	})
	t.expectValues(sum, static/4+2*dynamic/4)

	greedy := *k
	greedy.MaxSharedBytes = 1 << 30
	t.errorIs(t.device.Load(&greedy), platform.ErrUnsupported)
}
