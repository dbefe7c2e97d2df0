package conformance

import (
	"embed"
	"io/fs"
	"testing/fstest"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

//go:embed compile
var compileFiles embed.FS

var compilesPrograms = requirement{
	"a compiler that takes options, headers and templates",
	func(t *caseEnv) bool { return t.caps.ProgramCompiler != nil && t.compiles() },
}

// These cases hold a driver's compiler to what an ordinary file of kernels needs.
func compileCases() []testCase {
	withoutPrograms := func(caps *driver.Capabilities) { caps.ProgramCompiler = nil }
	hasCompiler := requirement{"a compiler", (*caseEnv).compiles}
	program := func(name string, run func(*caseEnv)) testCase { return define(name, run, opsKernels, compilesPrograms) }
	return []testCase{
		program("device/compiles-with-options-and-defines", compilesWithOptionsAndDefines),
		program("device/compiles-with-headers", compilesWithHeaders),
		program("device/compiles-again-for-other-headers", compilesAgainForOtherHeaders),
		program("device/compiles-standard-headers", compilesStandardHeaders),
		program("device/finds-kernels-by-cpp-name", findsKernelsByCppName),
		program("failure/missing-header-is-explained", missingHeaderIsExplained),
		define("failure/plain-compiler-refuses-settings", plainCompilerRefusesSettings, opsKernels, hasCompiler).
			hiding(withoutPrograms),
	}
}

// sourceFile returns one of the files in compile/kernels.
func (t *caseEnv) sourceFile(name string) kernel.Code {
	file := "compile/kernels/" + name
	data, err := fs.ReadFile(compileFiles, file)
	t.noError(err)
	return kernel.Code{Format: kernel.Source, Data: data, File: file}
}

// unaryKernel describes a kernel that reads one float and writes another.
func unaryKernel(name string, code kernel.Code) *kernel.Kernel {
	params := []kernel.Param{kernel.Out("out", kernel.Float32), kernel.In("x", kernel.Float32)}
	return &kernel.Kernel{Name: name, Params: params, Code: []kernel.Code{code}}
}

// expectUnary runs such a kernel eagerly, and then in a graph if there are graphs.
func (t *caseEnv) expectUnary(k *kernel.Kernel, x, want float32) {
	step := t.newStep(single(func(s *scope, x *tensor) *tensor {
		out := s.Empty(platform.Float32, 1)
		s.Launch(k, block(1, 0), out, x)
		return out
	}))
	for range 2 {
		t.expectValues(step.call(t.vector(x)), want)
	}
}

func compilesWithOptionsAndDefines(t *caseEnv) {
	code := t.sourceFile("settings.cu")
	code.Defines = map[string]string{"SCALE(x)": "(2 * (x))", "OFFSET": "1"}
	t.expectUnary(unaryKernel("settings", code), 3, 7)
	t.expectUnary(unaryKernel("standard", code), 0, 2017)

	code.Defines = map[string]string{"SCALE(x)": "(3 * (x))", "OFFSET": "1"}
	t.expectUnary(unaryKernel("settings", code), 3, 10)

	code.Defines = map[string]string{"SCALE(x)": "(3 * (x))"}
	code.Options = []string{"-DOFFSET=2", "-std=c++20"}
	t.expectUnary(unaryKernel("settings", code), 3, 11)
	t.expectUnary(unaryKernel("standard", code), 0, 2020)

	code.Options = []string{"-DOFFSET=2", "--no-such-option"}
	t.errorContains(t.device.Load(unaryKernel("settings", code)), "no-such-option")
}

func compilesWithHeaders(t *caseEnv) {
	code := t.sourceFile("headers.cu")
	code.Headers = compileFiles
	code.Options = []string{"-Icompile/include"}
	t.expectUnary(unaryKernel("headers", code), 3, 109.5)
}

func compilesAgainForOtherHeaders(t *caseEnv) {
	code := t.sourceFile("settings.cu")
	code.Data = append([]byte("#include HEADER\n"), code.Data...)
	code.Defines = map[string]string{"HEADER": `"config/values.h"`, "SCALE(x)": "(x)"}
	for text, want := range map[string]float32{"#define OFFSET 1": 4, "#define OFFSET 2": 5} {
		code.Headers = fstest.MapFS{"config/values.h": {Data: []byte(text)}}
		t.expectUnary(unaryKernel("settings", code), 3, want)
	}
}

func compilesStandardHeaders(t *caseEnv) {
	t.expectUnary(unaryKernel("ordinary", t.sourceFile("ordinary.cu")), 9, 5)
	t.expectUnary(unaryKernel("unasked", t.sourceFile("unasked.cu")), 258, 2)
	t.expectUnary(unaryKernel("own", t.sourceFile("own.cu")), 2.5, 1002)
}

func findsKernelsByCppName(t *caseEnv) {
	code := t.sourceFile("names.cu")
	t.expectUnary(unaryKernel("twice", code), 3, 6)
	t.expectUnary(unaryKernel("outer::inner::twice", code), 3, -6)
	t.expectUnary(unaryKernel("outer::scale<float, 4>", code), 1.5, 6)

	whole, negated := unaryKernel("outer::scale<int, 4>", code), unaryKernel("outer::scale<float,-1>", code)
	t.noError(t.device.Load(whole, negated))
	t.expectUnary(whole, 1.5, 4)
	t.expectUnary(negated, 1.5, -1.5)

	t.errorContains(t.device.Load(unaryKernel("thrice", code)), "thrice")
	t.errorContains(t.device.Load(unaryKernel("outer::scale<Unknown, 4>", code)), "Unknown")
	if t.caps.ChecksCode {
		for _, name := range []string{"twice", "outer::scale<float, 4>"} {
			short := unaryKernel(name, code)
			short.Params = short.Params[:1]
			t.errorIs(t.device.Load(short), platform.ErrInvalid)
		}
	}
}

func missingHeaderIsExplained(t *caseEnv) {
	code := t.sourceFile("headers.cu")
	t.errorContains(t.device.Load(unaryKernel("headers", code)), "local.cuh was looked for in", "is not set")

	code.Headers = compileFiles
	code.Options = []string{"-Ielsewhere"}
	t.errorContains(t.device.Load(unaryKernel("headers", code)), "shapes/square.cuh was looked for in", "elsewhere")
}

func plainCompilerRefusesSettings(t *caseEnv) {
	code := kernel.Code{Format: kernel.Source, Data: limitsSource}
	t.expectUnary(unaryKernel("copy_64", code), 3, 3)
	t.errorIs(t.device.Load(unaryKernel("copy<64>", code)), platform.ErrUnsupported, "templates")

	code.Defines = map[string]string{"UNUSED": "1"}
	t.errorIs(t.device.Load(unaryKernel("copy_64", code)), platform.ErrUnsupported, "Defines")
}
