// Package architecture holds the tests of the repository's shape.
package architecture

import (
	"crypto/sha256"
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform/kernel"
)

const module = "github.com/reprise/reprise/"

var root = os.DirFS("../..")

// arrows says what each package may import: these, and whatever they may.
var arrows = map[string][]string{
	"cmd/reprise":                   {"cli"},
	"bench":                         {},
	"metrics":                       {"runner", "syncgate"},
	"cli":                           {"backends", "conformance"},
	"reprisefx":                     {"backends", "runner", "syncgate"},
	"conformance/conformancetest":   {"conformance"},
	"conformance":                   {"runner", "syncgate", "ops", "collective", "internal/intercept"},
	"runner":                        {"platform"},
	"syncgate":                      {"platform"},
	"collective":                    {"platform"},
	"ops":                           {"platform"},
	"triton":                        {"platform"},
	"backends":                      {"platform", "backends/cuda", "backends/rocm", "backends/cpu", "backends/sim"},
	"platform":                      {"internal/priming", "platform/pass", "internal/group", "internal/lockstep", "internal/synccheck", "internal/assertion"},
	"platform/pass":                 {"platform/ir", "platform/driver", "internal/settings", "internal/codegen"},
	"internal/codegen":              {"platform/ir", "platform/kernel"},
	"internal/group":                {"internal/replay"},
	"internal/lockstep":             {},
	"internal/replay":               {"internal/plan", "internal/order", "internal/alloc", "internal/kcache"},
	"internal/assertion":            {"internal/order", "internal/launchlog"},
	"internal/launchlog":            {"platform/kernel"},
	"internal/board":                {"platform/kernel"},
	"internal/priming":              {},
	"internal/plan":                 {"platform/ir", "platform/driver"},
	"internal/irtest":               {"platform/ir", "platform/kernel"},
	"internal/order":                {"platform/driver"},
	"internal/alloc":                {"platform/driver"},
	"internal/kcache":               {"platform/driver"},
	"internal/intercept":            {"platform/driver"},
	"internal/synccheck":            {"platform/kernel"},
	"internal/settings":             {"platform/kernel"},
	"internal/rig":                  {"platform"},
	"backends/cuda/internal/ptxgen": {"backends/cuda", "internal/kcache"},
	"backends/cuda":                 {"backends/internal/gpu", "internal/settings"},
	"backends/rocm":                 {"backends/internal/gpu", "internal/settings"},
	"backends/cpu":                  {"backends/internal/host"},
	"backends/sim":                  {"backends/internal/host"},
	"backends/internal/gputest":     {"backends/internal/gpu", "internal/rig", "runner"},
	"backends/internal/gpu":         {"backends/internal/gpu/rendezvous"},
	"backends/internal/host":        {"platform/driver"},
	"platform/ir":                   {"platform/kernel"},
	"platform/driver":               {"internal/board"},
	"platform/kernel":               {},

	"backends/internal/gpu/rendezvous": {"platform/driver"},
}

func mayImport(from, to string) bool {
	return slices.ContainsFunc(arrows[from], func(next string) bool { return next == to || mayImport(next, to) })
}

func files(t *testing.T, suffix string) []string {
	t.Helper()
	var found []string
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if strings.HasSuffix(name, suffix) {
			found = append(found, name)
		}
		return err
	}))
	require.NotEmpty(t, found)
	return found
}

func read(t *testing.T, name string) []byte {
	t.Helper()
	data, err := fs.ReadFile(root, name)
	require.NoError(t, err)
	return data
}

// Files are parsed whatever their build tags, so every configuration is covered.
func TestImportsPointOneWay(t *testing.T) {
	for _, name := range files(t, ".go") {
		pkg := path.Dir(name)
		example := strings.HasPrefix(pkg, "examples/")
		if strings.HasSuffix(name, "_test.go") && !example {
			continue
		}
		if !example {
			assert.Contains(t, arrows, pkg, "a new package needs its place in the table")
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, read(t, name), parser.ImportsOnly)
		require.NoError(t, err)
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			ours, isOurs := strings.CutPrefix(imported, module)
			switch outside := strings.Contains(strings.Split(imported, "/")[0], "."); {
			case example:
				assert.False(t, isOurs && strings.Contains(ours, "internal"), "%s imports %s", name, ours)
			case isOurs:
				assert.True(t, mayImport(pkg, ours), "%s imports %s", name, ours)
			case imported == "testing" || strings.Contains(imported, "testify"):
				assert.Contains(t, []string{"conformance/conformancetest", "internal/rig", "backends/internal/gputest"}, pkg, "%s imports %s", name, imported)
			case outside && (pkg == "platform" || mayImport("platform", pkg)):
				assert.Equal(t, "github.com/x448/float16", imported, "%s is in the core, whose imports are few", name)
			}
		}
	}
}

func TestPublishedModuleHasNoReplace(t *testing.T) {
	assert.NotContains(t, string(read(t, "go.mod")), "replace")
}

func TestEmbeddedPTXIsFresh(t *testing.T) {
	stamp := regexp.MustCompile(`^// Code generated by ptxgen from (\S+)\. DO NOT EDIT\.\n.*sha256 (\w+)\n`)
	for _, name := range files(t, ".ptx") {
		ptx := read(t, name)
		match := stamp.FindSubmatch(ptx)
		require.NotNil(t, match, name)
		sum := sha256.Sum256(append([]byte(kernel.Header()), read(t, string(match[1]))...))
		assert.Equal(t, fmt.Sprintf("%x", sum), string(match[2]), "%s is stale; run make generate", name)
		assert.Contains(t, string(ptx), "\n.version 8.0\n", "%s must come from NVRTC 12.0, for the oldest driver to load it", name)
	}
}
