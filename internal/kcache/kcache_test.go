package kcache_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/kcache"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// toolchain is a device whose compiler puts source in upper case.
type toolchain struct {
	driver.Device
	version  string
	broken   error
	compiled int
	loaded   []string
	mu       sync.Mutex
}

func (c *toolchain) Capabilities() driver.Capabilities {
	return driver.Capabilities{Formats: []kernel.Format{kernel.Cubin}, Compiler: c}
}

func (c *toolchain) Fingerprint() (string, error) { return c.version, nil }

func (c *toolchain) Compile(source []byte) (kernel.Code, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.compiled++
	return kernel.Code{Format: kernel.Cubin, Data: bytes.ToUpper(source)}, c.broken
}

func (c *toolchain) Load(code kernel.Code) (driver.Module, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loaded = append(c.loaded, string(code.Format)+" "+string(code.Data))
	return lo.Must(rig.Null().Open(0)).Load(code)
}

func (c *toolchain) cache(dir string) *kcache.Cache {
	atOnce := func(_ context.Context, f func() error) error { return f() }
	return kcache.New(kcache.Config{Device: c, WhileIdle: atOnce, Dir: dir, Logger: slog.New(slog.DiscardHandler)})
}

func fromSource(source string) *kernel.Kernel {
	return &kernel.Kernel{Name: "k", Code: []kernel.Code{
		{Format: kernel.PTX, Data: []byte("other")},
		{Format: kernel.Source, Data: []byte(source)},
	}}
}

// compilations loads two kernels of one source in a new cache.
func compilations(t *testing.T, dir, version, source string) int {
	t.Helper()
	c := &toolchain{version: version}
	cache := c.cache(dir)
	for range 2 {
		_, err := cache.Function(t.Context(), fromSource(source))
		require.NoError(t, err)
	}
	require.Equal(t, []string{"cubin " + string(bytes.ToUpper([]byte(source)))}, c.loaded)
	return c.compiled
}

func TestKeyCoversSourceAndCompiler(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	assert.Equal(t, 1, compilations(t, dir, "1", "a"))
	assert.Equal(t, 0, compilations(t, dir, "1", "a"))
	assert.Equal(t, 1, compilations(t, dir, "2", "a"))
	assert.Equal(t, 1, compilations(t, dir, "1", "b"))
	assert.Equal(t, os.FileMode(0o700), lo.Must(os.Stat(dir)).Mode().Perm())
}

func TestDamagedEntryIsRebuilt(t *testing.T) {
	dir := t.TempDir()
	path := entry(t, dir, "source")
	whole := lo.Must(os.ReadFile(path))
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{whole[:i], flipped} {
			require.NoError(t, os.WriteFile(path, damaged, 0o600))
			require.Equal(t, 1, compilations(t, dir, "1", "source"))
			require.Equal(t, whole, lo.Must(os.ReadFile(path)))
		}
	}
}

// entry returns the file that a source is cached in.
func entry(t *testing.T, dir, source string) string {
	compilations(t, dir, "1", source)
	return lo.Must(filepath.Glob(filepath.Join(dir, "*")))[0]
}

func FuzzEntry(f *testing.F) {
	f.Add([]byte("cubin\nPLANTED"), uint(32))
	f.Add([]byte{}, uint(40))
	f.Fuzz(func(t *testing.T, tail []byte, keep uint) {
		dir := t.TempDir()
		path := entry(t, dir, "source")
		whole := lo.Must(os.ReadFile(path))
		changed := slices.Concat(whole[:min(keep, uint(len(whole)))], tail)
		require.NoError(t, os.WriteFile(path, changed, 0o600))
		assert.Equal(t, lo.Ternary(bytes.Equal(changed, whole), 0, 1), compilations(t, dir, "1", "source"))
	})
}

func TestEntryThatOthersCouldWriteIsRebuilt(t *testing.T) {
	for name, expose := range map[string]func(string) error{
		"mode":  func(path string) error { return os.Chmod(path, 0o666) },
		"owner": func(path string) error { return os.Chown(path, os.Geteuid()+1, -1) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := entry(t, dir, "a")
			if err := expose(path); err != nil {
				t.Skip(err)
			}
			assert.Equal(t, 1, compilations(t, dir, "1", "a"))
			assert.Equal(t, 0, compilations(t, dir, "1", "a"))
			assert.Equal(t, os.FileMode(0o600), lo.Must(os.Stat(path)).Mode())
		})
	}
}

func TestConcurrentWritersLeaveOneWholeEntry(t *testing.T) {
	dir := t.TempDir()
	source := strings.Repeat("long ", 1<<16)
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() { compilations(t, dir, "1", source) })
	}
	wg.Wait()
	assert.Len(t, lo.Must(os.ReadDir(dir)), 1)
	assert.Equal(t, 0, compilations(t, dir, "1", source))
}

func TestUnusableFolderOnlyCostsTime(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	for range 2 {
		assert.Equal(t, 1, compilations(t, filepath.Join(file, "cache"), "1", "a"))
	}
}

func TestFailureIsNotRemembered(t *testing.T) {
	c := &toolchain{broken: errors.New("out of memory")}
	k := fromSource("a")
	cache := c.cache("")
	_, err := cache.Function(t.Context(), k)
	require.ErrorIs(t, err, c.broken)
	c.broken = nil
	_, err = cache.Function(t.Context(), k)
	require.NoError(t, err)

	_, err = cache.Function(t.Context(), &kernel.Kernel{Name: "bodily", Body: func(*kernel.Call) {}})
	require.ErrorIs(t, err, driver.ErrUnsupported)
	assert.ErrorContains(t, err, "bodily has no code that this backend runs; it takes [cubin c++]")
}

func TestFolderIsBounded(t *testing.T) {
	dir := t.TempDir()
	old := filepath.Join(dir, strings.Repeat("ab", 32))
	other := filepath.Join(dir, "notes")
	for _, path := range []string{old, other} {
		require.NoError(t, os.WriteFile(path, nil, 0o600))
		require.NoError(t, os.Truncate(path, 1<<30))
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	}
	assert.Equal(t, 1, compilations(t, dir, "1", "a"))
	assert.Equal(t, 0, compilations(t, dir, "1", "a"))
	assert.NoFileExists(t, old)
	assert.FileExists(t, other)
}
