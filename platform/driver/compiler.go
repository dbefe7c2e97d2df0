package driver

import "github.com/reprise/reprise/platform/kernel"

// A Compiler turns [kernel.Source] into code that the device loads. It offers
// [kernel.Header] to the source.
type Compiler interface {
	// Fingerprint changes whenever the result for one source might: it covers
	// the compiler's version, its options and the architecture.
	Fingerprint() (string, error)
	Compile(source []byte) (kernel.Code, error)
}

// A ProgramCompiler compiles source that has options, headers or templates. A driver that has one has a [Compiler] too.
// If one value is both, it is given all source as programs. Its methods may be called concurrently, and keep nothing.
type ProgramCompiler interface {
	// ProgramFingerprint changes whenever the result for the program might, although the program has not. It covers
	// what [Compiler.Fingerprint] does, and the vendor's headers if the program may include them.
	ProgramFingerprint(Program) (string, error)
	// CompileProgram returns code that the device loads, and the entry point in it for each of the program's Names.
	CompileProgram(Program) (code kernel.Code, entries []string, err error)
}

// A Program is source, with all that its compilation needs. It may include [kernel.Header].
type Program struct {
	// Source begins with the code's defines and its prelude.
	Source []byte
	// Options are those of [kernel.Code].
	Options []string
	// Headers holds each header's text, under the exact name by which it is included. It is nil if the code has none.
	Headers map[string]string
	// Names are C++ expressions that each name a kernel, such as "reduce<float, 256>". Templates are instantiated.
	Names []string
	// LineInfo asks for code from which a debugging tool can tell the file and line.
	LineInfo bool
}
