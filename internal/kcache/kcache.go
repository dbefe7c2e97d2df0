// Package kcache loads each kernel once for a device, compiles each source once,
// and keeps compiled code on disk for the next process.
package kcache

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Config sets a cache up.
type Config struct {
	Device driver.Device
	// WhileIdle calls f once the device is idle, which a driver's Load would otherwise wait for. Calls of f never
	// overlap.
	WhileIdle func(ctx context.Context, f func() error) error
	// Dir is the folder for compiled code. If empty, none is kept.
	Dir    string
	Logger *slog.Logger
}

// A Cache is safe for concurrent use. One kernel's compilation never holds up
// the use of another.
type Cache struct {
	cfg       Config
	caps      driver.Capabilities
	functions *sync.Map // from a weak.Pointer to a kernel, to its Function
	units     *sync.Map // from a unitKey to its unit
	modules   *modules
	compiling sync.Map // from a digest to the *func that its callers share
	// recent spares most launches the making of a weak pointer, which costs a tenth of one.
	recent [64]atomic.Pointer[loaded]
	seed   maphash.Seed
}

type loaded struct {
	kernel   *kernel.Kernel
	function Function
}

// A Function is a loaded kernel.
type Function struct {
	driver.Function
	// EarlyStart says that the code which was loaded can be started early on this device.
	EarlyStart bool
	// ParamBytes is the size of the kernel's parameters.
	ParamBytes int
}

type digest = [sha256.Size]byte

// New returns an empty cache.
func New(cfg Config) *Cache {
	return &Cache{
		cfg:       cfg,
		seed:      maphash.MakeSeed(),
		caps:      cfg.Device.Capabilities(),
		functions: new(sync.Map),
		units:     new(sync.Map),
		modules:   &modules{loaded: map[digest]*module{}},
	}
}

// Close unloads every module.
func (c *Cache) Close() error { return c.modules.close() }

// Function returns the entry point of a valid kernel, from the first of its
// codes that loads. ctx ends a wait for the device, but not a compilation.
func (c *Cache) Function(ctx context.Context, k *kernel.Kernel) (Function, error) {
	if c.runsBody(k) {
		optsIn := func(code kernel.Code) bool { return code.EarlyStart }
		early := c.caps.EarlyStart && slices.ContainsFunc(k.Code, optsIn)
		return Function{EarlyStart: early, ParamBytes: k.ParamBytes()}, nil
	}
	if function, known := c.Recent(k); known {
		return function, nil
	}
	function, err := c.find(ctx, k)
	if err != nil {
		return Function{}, err
	}
	function.ParamBytes = k.ParamBytes()
	c.recentSlot(k).Store(&loaded{k, function})
	return function, nil
}

func (c *Cache) runsBody(k *kernel.Kernel) bool { return c.caps.GoBodies && k.Body != nil }

// Recent returns what [Cache.Function] returned for the kernel, if that was not long ago. It is very quick.
func (c *Cache) Recent(k *kernel.Kernel) (_ Function, known bool) {
	last := c.recentSlot(k).Load()
	if last == nil || last.kernel != k {
		return Function{}, false
	}
	return last.function, true
}

func (c *Cache) recentSlot(k *kernel.Kernel) *atomic.Pointer[loaded] {
	return &c.recent[maphash.Comparable(c.seed, k)%uint64(len(c.recent))]
}

func (c *Cache) find(ctx context.Context, k *kernel.Kernel) (Function, error) {
	if known, ok := c.functions.Load(weak.Make(k)); ok {
		return known.(Function), nil
	}
	var errs []error
	for i, code := range k.Code {
		if !c.accepts(code.Format) {
			continue
		}
		function, err := c.load(ctx, k, &k.Code[i])
		if err == nil {
			return function, nil
		}
		errs = append(errs, fmt.Errorf("kernel %s, from %s: %w", k.Name, code.Format, err))
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			break // the code is not at fault, so the next must not take its place
		}
	}
	if len(errs) == 0 {
		return Function{}, fmt.Errorf("%w: kernel %s has no code that this backend runs; it takes %v",
			driver.ErrUnsupported, k.Name, c.formats())
	}
	return Function{}, errors.Join(errs...)
}

func (c *Cache) accepts(format kernel.Format) bool {
	return format == kernel.Source && c.caps.Compiler != nil || slices.Contains(c.caps.Formats, format)
}

func (c *Cache) formats() []kernel.Format {
	formats := slices.Clone(c.caps.Formats)
	if c.caps.Compiler != nil {
		formats = append(formats, kernel.Source)
	}
	if c.caps.GoBodies {
		formats = append(formats, "a Go body")
	}
	return formats
}

func (c *Cache) load(ctx context.Context, k *kernel.Kernel, code *kernel.Code) (Function, error) {
	u, err := c.unitFor(k, code)
	if err != nil {
		return Function{}, err
	}
	m, err := c.acquire(ctx, u)
	if err != nil {
		return Function{}, err
	}
	lowered := k
	if entry := m.entries[k.Name]; entry != "" {
		lowered = new(*k)
		lowered.Name = entry
	}
	native, err := m.native.Function(lowered)
	if err != nil {
		c.modules.release(m)
		return Function{}, err
	}

	c.keepUnit(k, code, u)

	// Passes make kernels for every graph, so an entry must go when its kernel does.
	function := Function{Function: native, EarlyStart: code.EarlyStart && c.caps.EarlyStart}
	functions, modules := c.functions, c.modules // the cleanup must not refer to c, which may refer to k
	key := weak.Make(k)
	functions.Store(key, function)
	runtime.AddCleanup(k, func(m *module) {
		functions.Delete(key)
		modules.release(m)
	}, m)
	return function, nil
}

// acquire returns the unit's module, which the caller must release. If the unit was joined from others, parts has
// their keys.
func (c *Cache) acquire(ctx context.Context, u unit, parts ...digest) (*module, error) {
	m := c.modules.acquire(u.key)
	if m != nil {
		return m, nil
	}
	result, err := c.loadable(u)
	if err != nil {
		return nil, err
	}
	entries := map[string]string{}
	for i, entry := range result.entries {
		entries[u.program.Names[i]] = entry
	}
	err = c.cfg.WhileIdle(ctx, func() error {
		m = c.modules.acquire(u.key)
		if m != nil {
			return nil
		}
		if err := c.modules.unloadSurplus(); err != nil {
			return err
		}
		native, err := c.cfg.Device.Load(result.code)
		if err == nil {
			m = c.modules.add(native, entries, append(parts, u.key)...)
		}
		return err
	})
	return m, err
}

// Named returns what a compiler is given: any prelude, and then the source under its file's name.
func Named(source kernel.Code) []byte {
	text := []byte(strings.TrimPrefix(source.Prelude, byteOrderMark))
	if source.Prelude != "" {
		text = append(text, '\n')
	}
	if source.File != "" {
		text = fmt.Appendf(text, "#line 1 %q\n", source.File)
	}
	return append(text, bytes.TrimPrefix(source.Data, []byte(byteOrderMark))...)
}

// byteOrderMark is what some editors put first in a file. A compiler takes it nowhere else.
const byteOrderMark = "\ufeff"

// errUTF16 is for text of which a compiler would see only what comes before the first zero byte.
var errUTF16 = fmt.Errorf("%w: the text is UTF-16; save it as UTF-8", kernel.ErrInvalid)

func isUTF16(text []byte) bool {
	return bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff"))
}

// keySeed is for the preludes in keys. Those are long and few, so they get a quick hash.
var keySeed = maphash.MakeSeed()

func keyOf(code kernel.Code) digest {
	return sum(fmt.Sprint(code.Format, " ", maphash.String(keySeed, code.Prelude), " ", code.File), code.Data)
}

func sum(label string, data []byte) digest {
	return sha256.Sum256(append(fmt.Appendf(nil, "%d:%s", len(label), label), data...))
}
