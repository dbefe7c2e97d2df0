package conformance

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"

	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

//go:embed empty.cu
var emptyKernel []byte

// libraryChecks holds the case for each word of [Config.Require].
var libraryChecks = map[string]func(*caseEnv){
	"blas":        requireBLAS,
	"collectives": requireCollectives,
	"compiler":    requireCompiler,
}

// requiredCases returns a case for each library that is required.
func (cfg Config) requiredCases() ([]testCase, error) {
	known := slices.Sorted(maps.Keys(libraryChecks))
	words, err := settings.Keywords("a required library", cfg.Require, known...)
	if err != nil {
		return nil, err
	}
	var cases []testCase
	for _, word := range known {
		if slices.Contains(words, word) {
			cases = append(cases, define("require/"+word, libraryChecks[word]))
		}
	}
	return cases, nil
}

// expectUsable fails the case unless call succeeds. A driver's error for a missing library says where it looked.
func (t *caseEnv) expectUsable(what string, offered bool, call func() error) {
	if !offered {
		t.setResult(Fail, what+" is required, and this backend has none")
		return
	}
	if err := t.device.Do(call); err != nil {
		t.setResult(Fail, fmt.Sprintf("%s is required, and cannot be used: %v", what, err))
	}
}

func requireBLAS(t *caseEnv) {
	t.expectUsable("a BLAS library", t.caps.BLAS != nil, func() error {
		m := driver.Matrix{Stride: 64, Alignment: kernel.MaxAlign}
		_, err := t.caps.BLAS.Plan(driver.Product{DType: platform.Float32, M: 64, N: 64, K: 64, A: m, B: m})
		return err
	})
}

func requireCollectives(t *caseEnv) {
	t.expectUsable("a library of collectives", t.caps.Collectives != nil, func() error {
		_, err := t.caps.Collectives.NewID()
		return err
	})
}

// requireCompiler compiles something, since a compiler can load and yet lack its own dependencies.
func requireCompiler(t *caseEnv) {
	t.expectUsable("a run-time compiler", t.caps.Compiler != nil, func() error {
		_, err := t.caps.Compiler.Compile(emptyKernel)
		return err
	})
}
