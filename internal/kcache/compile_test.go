package kcache_test

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/flatten"
	"github.com/reprise/reprise/internal/kcache"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// programChain is a toolchain that takes programs too. Its entry points are the names in brackets.
type programChain struct {
	toolchain
	// replaced, if set, is its Compiler, as when another driver has wrapped it.
	replaced driver.Compiler
	programs []driver.Program
	entries  []string
}

func (c *programChain) Capabilities() driver.Capabilities {
	return driver.Capabilities{Compiler: lo.CoalesceOrEmpty[driver.Compiler](c.replaced, c), ProgramCompiler: c}
}

func (c *programChain) ProgramFingerprint(driver.Program) (string, error) { return c.version, nil }

func (c *programChain) CompileProgram(p driver.Program) (kernel.Code, []string, error) {
	c.programs = append(c.programs, p)
	entries := lo.Map(p.Names, func(name string, _ int) string { return "[" + name + "]" })
	return kernel.Code{Format: kernel.Cubin, Data: p.Source}, entries, nil
}

func (c *programChain) Load(code kernel.Code) (driver.Module, error) {
	c.loaded = append(c.loaded, string(code.Data))
	return c, nil
}

func (c *programChain) Function(k *kernel.Kernel) (driver.Function, error) {
	c.entries = append(c.entries, k.Name)
	return 0, nil
}

func (c *programChain) cache(dir string) *kcache.Cache {
	atOnce := func(_ context.Context, f func() error) error { return f() }
	return kcache.New(kcache.Config{Device: c, WhileIdle: atOnce, Dir: dir, Logger: slog.New(slog.DiscardHandler)})
}

func files(namesAndTexts ...string) fs.FS {
	result := fstest.MapFS{}
	for _, pair := range lo.Chunk(namesAndTexts, 2) {
		result[pair[0]] = &fstest.MapFile{Data: []byte(pair[1])}
	}
	return result
}

func sourceKernel(name string, code kernel.Code) *kernel.Kernel {
	code.Format = kernel.Source
	if code.Data == nil {
		code.Data = []byte(`#include "a.h"`)
	}
	return &kernel.Kernel{Name: name, Code: []kernel.Code{code}}
}

func TestBothKeysCoverEverySetting(t *testing.T) {
	variants := func() []*kernel.Kernel {
		return []*kernel.Kernel{
			sourceKernel("k", kernel.Code{}),
			sourceKernel("k<1>", kernel.Code{}),
			sourceKernel("k<2>", kernel.Code{}),
			sourceKernel("k", kernel.Code{Options: []string{"-a", "-b"}}),
			sourceKernel("k", kernel.Code{Options: []string{"-a -b"}}),
			sourceKernel("k", kernel.Code{Defines: map[string]string{"A": "1", "B": "1"}}),
			sourceKernel("k", kernel.Code{Defines: map[string]string{"A": "1", "B": "2"}}),
			sourceKernel("k", kernel.Code{Headers: files("a.h", `#include "in/b.h"`, "in/b.h", "1")}),
			sourceKernel("k", kernel.Code{Headers: files("a.h", `#include "in/b.h"`, "in/b.h", "2")}),
		}
	}
	dir, count := t.TempDir(), len(variants())
	loadTwice := func(version string) *programChain {
		c := &programChain{toolchain: toolchain{version: version}}
		cache := c.cache(dir)
		for _, k := range append(variants(), variants()...) {
			lo.Must(cache.Function(t.Context(), k))
		}
		assert.Len(t, c.loaded, count)
		assert.Equal(t, []string{"k", "[k<1>]", "[k<2>]"}, c.entries[:3])
		return c
	}
	assert.Len(t, loadTwice("1").programs, count)
	assert.Empty(t, loadTwice("1").programs)
	assert.Len(t, loadTwice("2").programs, count)
}

func TestKeysCoverHeadersOnDisk(t *testing.T) {
	include := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(include, "a.h"), []byte("#include <b.h>"), 0o600))
	for name, code := range map[string]kernel.Code{
		"a file system": {Headers: os.DirFS(include)},
		"an option":     {Options: []string{"-I", include}},
	} {
		c := &programChain{}
		cache := c.cache(t.TempDir())
		for i, text := range []string{"1", "1", "2"} {
			require.NoError(t, os.WriteFile(filepath.Join(include, "b.h"), []byte(text), 0o600))
			require.NoError(t, os.WriteFile(filepath.Join(include, "unused.h"), fmt.Append(nil, i), 0o600))
			lo.Must(cache.Function(t.Context(), sourceKernel("k", code)))
		}
		assert.Len(t, c.programs, 2, name)
	}
}

func TestHeadersMayIncludeEachOther(t *testing.T) {
	c := &programChain{}
	headers := files(
		"a.h", ` # include "in/b.h"`,
		"in/b.h", "#if __has_include(\"../a.h\")\n#include <other.h>",
		"unused.h", "",
	)
	lo.Must(c.cache("").Function(t.Context(), sourceKernel("k", kernel.Code{Headers: headers})))
	assert.Equal(t, map[string]string{
		"reprise/user/a.h":    "#line 1 \"a.h\"\n # include <reprise/user/in/b.h>",
		"reprise/user/in/b.h": "#line 1 \"in/b.h\"\n#if __has_include(<reprise/user/a.h>)\n#include <other.h>",
	}, c.programs[0].Headers)
}

func TestInstancesThatAreLoadedTogetherShareAModule(t *testing.T) {
	c := &programChain{}
	kernels := lo.Map([]string{"k<2>", "plain", "k<1>", "k<2>"}, func(name string, _ int) *kernel.Kernel {
		return sourceKernel(name, kernel.Code{})
	})
	require.NoError(t, c.cache("").LoadAll(t.Context(), kernels))
	assert.Len(t, c.loaded, 1)
	assert.Equal(t, []string{"[k<2>]", "plain", "[k<1>]", "[k<2>]"}, c.entries)
}

func TestCodeWithSettingsIsNotJoined(t *testing.T) {
	c := &programChain{}
	defined := behind("p", "c")
	defined.Code[0].Defines = map[string]string{"A": "1"}
	require.NoError(t, c.cache("").LoadAll(t.Context(), []*kernel.Kernel{behind("p", "a"), behind("p", "b"), defined}))
	assert.Equal(t, []string{"p\na\nb\n", "#define A 1\n#line 1\np\nc"}, c.loaded)
	assert.False(t, c.programs[0].LineInfo)
}

func TestReplacedCompilerStillGetsPlainSource(t *testing.T) {
	own := &toolchain{}
	c := &programChain{replaced: own}
	lo.Must(c.cache("").Function(t.Context(), fromSource("a")))
	assert.Equal(t, 1, own.compiled)
	assert.Empty(t, c.programs)
}

func TestBadSettingsAreRefused(t *testing.T) {
	for want, code := range map[string]kernel.Code{
		"no name for a macro":    {Defines: map[string]string{"A=1": ""}},
		"the value of A":         {Defines: map[string]string{"A": "1\n2"}},
		"the text is UTF-16":     {Data: []byte("\xff\xfe#\x00")},
		"a.h: invalid argument":  {Headers: files("a.h", "\xff\xfe#\x00")},
		"one line of text":       {Options: []string{""}},
		"Headers cannot be read": {Headers: os.DirFS(filepath.Join(t.TempDir(), "absent"))},
	} {
		_, err := new(programChain).cache("").Function(t.Context(), sourceKernel("k", code))
		require.ErrorIs(t, err, kernel.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}

	cubin := kernel.Code{Format: kernel.Cubin, Data: []byte("code"), Options: []string{"-O3"}}
	_, err := new(toolchain).cache("").Function(t.Context(), &kernel.Kernel{Name: "k", Code: []kernel.Code{cubin}})
	assert.ErrorContains(t, err, "only for source")
}

func TestNewKernelSeesAnEditToAHeaderWithAWholePath(t *testing.T) {
	header := filepath.Join(t.TempDir(), "a.h")
	c := &programChain{}
	cache := c.cache(t.TempDir())
	for _, text := range []string{"1", "1", "2"} {
		require.NoError(t, os.WriteFile(header, []byte(text), 0o600))
		code := kernel.Code{Data: fmt.Appendf(nil, "#include %q", header)}
		lo.Must(cache.Function(t.Context(), sourceKernel("k", code)))
	}
	assert.Len(t, c.programs, 2)
}

func TestHeadersAreReadOnceForListsOfEveryLength(t *testing.T) {
	headers := fstest.MapFS{"a.h": {Data: []byte("1")}}
	k := sourceKernel("k", kernel.Code{Headers: headers})
	k.Params = []kernel.Param{kernel.In("parts", kernel.Float32).AsTable()}
	c := &programChain{}
	cache := c.cache("")
	lo.Must(cache.Function(t.Context(), flatten.Kernel(k, nil)))

	headers["a.h"].Data = []byte("2")
	lo.Must(cache.Function(t.Context(), flatten.Kernel(k, []int{3})))
	assert.Len(t, c.programs, 1)
	lo.Must(cache.Function(t.Context(), flatten.Kernel(new(*k), []int{3})))
	assert.Len(t, c.programs, 2, "a new Kernel sees the edit")
}
