package kernel_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// The files in testdata/fork add a library package and its users to a copy of this package, in a
// module with another path. The path has no dot, as those of the standard library have none.
func TestSitesInAFork(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("it needs the go command")
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/fork")))
	require.NoError(t, os.CopyFS(filepath.Join(dir, "platform/kernel"), os.DirFS(".")))
	for _, name := range []string{"go.mod", "go.sum"} {
		text := lo.Must(os.ReadFile(filepath.Join("../..", name)))
		text = regexp.MustCompile("^module .*").ReplaceAll(text, []byte("module fork"))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}

	run := exec.CommandContext(t.Context(), "go", "run", ".")
	run.Dir = dir
	run.Env = append(os.Environ(), "GOWORK=off", "GOPROXY=off")
	out, err := run.CombinedOutput()
	require.NoError(t, err, "%s", out)
	for _, want := range []string{
		"shallow: main.go",
		"deep: main.go",
		"through the standard library: main.go",
		"from an example: user.go",
		"on the library's goroutine: an unknown site",
	} {
		assert.Contains(t, string(out), want)
	}
}

func TestZeroSiteIsUnknown(t *testing.T) {
	assert.Equal(t, "an unknown site", kernel.Site{}.String())
}

// BenchmarkEagerLaunch takes one site for each launch, on a driver that costs nothing.
func BenchmarkEagerLaunch(b *testing.B) {
	r := rig.New(b, rig.Null())
	x := r.Vector(1)
	require.NoError(b, r.Do(func(s *platform.Scope) {
		for b.Loop() {
			ops.Fill(s, x, 1)
		}
	}))
}
