package onnx

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

const operationsIntroduction = `
## Operations

Each row has the first sentence of the function's documentation, which ` + "`go doc ./ops NAME`" + ` prints in full.
[Operations](ops.md) has the rules that they share, what they need on a GPU, and their limits.

The types are those that the function accepts for its data, found by calling it with [each type](types.md). **Floats**
are f32, f16, bf16 and f64. **Integers** are signed or unsigned, of 8 to 64 bits. **Numbers** are both. Indices are i32
or i64, and a condition is bool. Some modes take fewer types: only floats are interpolated, and only numbers are
accumulated by a scatter.

| function | description | types |
|---|---|---|
`

func operationsSection(t *testing.T) string {
	pkg := opsDocumentation(t)
	r := rig.New(t, cpu.New())
	probes := operationProbes()
	section := operationsIntroduction
	for _, f := range pkg.Funcs {
		if f.Name == "Load" { // it loads code, and is no operation
			continue
		}
		types := "" // Seed has no operand, and no choice of type
		if f.Name != "Seed" {
			require.Contains(t, probes, f.Name, "add the new operation to operationProbes")
			types = describeTypes(acceptedTypes(t, r, f.Name, probes[f.Name]))
		}
		description := strings.TrimPrefix(pkg.Synopsis(f.Doc), f.Name+" ")
		description = strings.NewReplacer("|", `\|`, "<", `\<`).Replace(description)
		section += tableRow("`"+f.Name+"`", description, types)
	}
	return section
}

func opsDocumentation(t *testing.T) *doc.Package {
	paths, err := filepath.Glob("../ops/*.go")
	require.NoError(t, err)
	fileSet := token.NewFileSet()
	files := lo.Map(paths, func(path string, _ int) *ast.File {
		file, err := parser.ParseFile(fileSet, path, nil, parser.ParseComments)
		require.NoError(t, err)
		return file
	})
	pkg, err := doc.NewFromFiles(fileSet, files, "ops")
	require.NoError(t, err)
	return pkg
}

// acceptedTypes calls an operation with each element type, and returns those that it does not refuse.
func acceptedTypes(t *testing.T, r *rig.Rig, name string, call probe) []platform.DType {
	accepted := lo.Filter(kernel.DTypes(), func(dtype platform.DType, _ int) bool {
		_, err := r.Stream.Run(t.Context(), func(s *scope, _ []*tensor) ([]*tensor, error) {
			call(s, s.Zeros(dtype, 1, 1, 1))
			return nil, nil
		})
		if err != nil {
			require.ErrorIs(t, err, platform.ErrInvalid, "%s of %v", name, dtype)
		}
		return err == nil
	})
	require.NotEmpty(t, accepted, "the probe of %s is refused with every type", name)
	return accepted
}

// describeTypes names whole classes of types where it can, and the remaining types one by one.
func describeTypes(types []platform.DType) string {
	floats := []platform.DType{platform.Float32, platform.Float16, platform.BFloat16, platform.Float64}
	integers := []platform.DType{
		platform.Int8, platform.Int16, platform.Int32, platform.Int64,
		platform.Uint8, platform.Uint16, platform.Uint32, platform.Uint64,
	}
	classes := []struct {
		name    string
		members []platform.DType
	}{
		{"any", kernel.DTypes()},
		{"numbers", slices.Concat(floats, integers)},
		{"floats", floats},
		{"integers", integers},
	}

	var words []string
	for _, class := range classes {
		if lo.Every(types, class.members) {
			words = append(words, class.name)
			types = lo.Without(types, class.members...)
		}
	}
	for _, dtype := range types {
		words = append(words, dtype.String())
	}
	return strings.Join(words, ", ")
}
