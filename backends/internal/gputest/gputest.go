// Package gputest checks a backend's declarations against its vendor's real headers and
// libraries. "make test-vendor" installs those, and runs the tests that use it. It also
// lets a test play another library, or a profiler.
package gputest

import (
	_ "embed"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/internal/gpu"
)

// Dir returns a path among the installed packages, and skips the test if there are none.
func Dir(t *testing.T, path string) string {
	t.Helper()
	root := os.Getenv("REPRISE_TEST_VENDOR")
	if root == "" {
		t.Skip("this test needs the vendors' packages; run make test-vendor")
	}
	dir := filepath.Join(root, path)
	require.DirExists(t, dir)
	return dir
}

// Sources returns every kernel source in the repository that needs no prelude, by path.
// It is called from a
// backend's folder.
func Sources(t *testing.T) map[string][]byte {
	t.Helper()
	sources := map[string][]byte{}
	patterns := []string{
		"../../ops/ops.cu", "../../conformance/*.cu", "../../bench/assert.cu", "../../runner/*.cu",
		"../../internal/*/*.cu", "../../examples/*/*.cu", "../internal/gpu/*.cu",
	}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			sources[path], err = os.ReadFile(path)
			require.NoError(t, err)
		}
	}
	return sources
}

//go:embed abi.hpp
var abi string

// A Check is a C++ program of static assertions.
type Check struct {
	Headers []string
	Flags   []string
	lines   []string
}

// That asserts a constant expression.
func (c *Check) That(format string, args ...any) {
	condition := fmt.Sprintf(format, args...)
	c.lines = append(c.lines, fmt.Sprintf("static_assert(%s, %q);", condition, condition))
}

// Each asserts a condition of every entry in an X macro, whose parameters it may name.
func (c *Check) Each(list, parameters, condition string) {
	expansion := fmt.Sprintf("#define X(%s) static_assert(%s);\n%s(X)\n#undef X", parameters, condition, list)
	c.lines = append(c.lines, expansion)
}

// Prototypes asserts that each of a library's symbols, bar those that are too new for the
// headers, is called as api.h declares.
func (c *Check) Prototypes(l gpu.Library, tooNew ...string) {
	for _, symbols := range []map[string]string{l.Symbols, l.Optional} {
		for _, name := range slices.Sorted(maps.Keys(symbols)) {
			if !slices.Contains(tooNew, symbols[name]) {
				c.That("same_abi(gpu_%s_fn{}, (decltype(%s)*)nullptr)", name, symbols[name])
			}
		}
	}
}

// Equal asserts that each of our constants equals the vendor's.
func (c *Check) Equal(constants map[string]string) {
	for _, ours := range slices.Sorted(maps.Keys(constants)) {
		c.That("(long)%s == (long)%s", ours, constants[ours])
	}
}

// Pointers asserts the same of constants that are pointers, which C++ cannot compare
// until it has optimised.
func (c *Check) Pointers(constants map[string]string) {
	for ours, theirs := range constants {
		c.lines = append(c.lines, fmt.Sprintf("void check_%s() { if (%[1]s != %s) differs(); }", ours, theirs))
	}
}

// Struct asserts that two structs have one size, and their fields the same offsets.
func (c *Check) Struct(ours, theirs string, fields map[string]string) {
	c.That("sizeof(%s) == sizeof(%s)", ours, theirs)
	c.Prefix(ours, theirs, fields)
}

// Prefix asserts only the offsets, for a struct of which we declare the start.
func (c *Check) Prefix(ours, theirs string, fields map[string]string) {
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		c.That("offsetof(%s, %s) == offsetof(%s, %s)", ours, field, theirs, fields[field])
	}
}

// Collectives asserts all that we declare of NCCL's interface, which RCCL shares.
func (c *Check) Collectives(library gpu.Library) {
	c.Prototypes(library)
	for code, known := range library.Codes {
		c.That("%s == %d", known.Name, code)
	}
	c.Equal(map[string]string{
		"GPU_COMM_U8": "ncclUint8", "GPU_COMM_I32": "ncclInt32", "GPU_COMM_I64": "ncclInt64",
		"GPU_COMM_I8": "ncclInt8", "GPU_COMM_U32": "ncclUint32", "GPU_COMM_U64": "ncclUint64",
		"GPU_COMM_F64": "ncclFloat64",
		"GPU_COMM_F16": "ncclFloat16", "GPU_COMM_F32": "ncclFloat32", "GPU_COMM_BF16": "ncclBfloat16",
		"GPU_COMM_SUM": "ncclSum", "GPU_COMM_MAX": "ncclMax", "GPU_COMM_MIN": "ncclMin",
		"GPU_COMM_IN_PROGRESS":    "ncclInProgress",
		"GPU_COMM_CONFIG_VERSION": "NCCL_VERSION(2, 14, 0)",
		"GPU_COMM_CONFIG_MAGIC":   "ncclConfig_t NCCL_CONFIG_INITIALIZER.magic",
	})
	c.Prefix("gpu_comm_config", "ncclConfig_t", map[string]string{
		"size": "size", "magic": "magic", "version": "version", "blocking": "blocking",
	})
}

// Compile returns the compiler's complaints, or "".
func (c *Check) Compile(t *testing.T) string {
	t.Helper()
	var program strings.Builder
	for _, header := range append(c.Headers, "api.h") {
		fmt.Fprintf(&program, "#include <%s>\n", header)
	}
	args := []string{"-std=c++20", "-O1", "-S", "-o", os.DevNull, "-I../internal/gpu", "-xc++", "-"}
	cmd := exec.Command("g++", append(args, c.Flags...)...)
	cmd.Stdin = strings.NewReader(program.String() + abi + strings.Join(c.lines, "\n"))
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Sprintf("%v\n%s", err, output)
	}
	return ""
}
