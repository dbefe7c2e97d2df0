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

// A ProgramCompiler is a [Compiler] for source that has options, headers or templates.
type ProgramCompiler interface{}
