// Package kcache loads each kernel once for a device, compiles each source once,
// and keeps compiled code on disk for the next process.
package kcache

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Config sets a cache up.
type Config struct {
	Device driver.Device
	// Own takes charge of closing a module.
	Own func(io.Closer)
	// Dir is the folder for compiled code. If empty, none is kept.
	Dir    string
	Logger *slog.Logger
}

// A Cache is safe for concurrent use. One kernel's compilation never holds up
// the use of another.
type Cache struct {
	cfg       Config
	caps      driver.Capabilities
	functions *memo[weak.Pointer[kernel.Kernel], Function]
	modules   memo[digest, driver.Module]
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
}

type digest = [sha256.Size]byte

// New returns an empty cache.
func New(cfg Config) *Cache {
	return &Cache{cfg: cfg, seed: maphash.MakeSeed(), caps: cfg.Device.Capabilities(), functions: new(memo[weak.Pointer[kernel.Kernel], Function])}
}

// Function returns the entry point of a valid kernel, from the first of its
// codes that loads.
func (c *Cache) Function(k *kernel.Kernel) (Function, error) {
	if c.caps.GoBodies && k.Body != nil {
		return Function{}, nil
	}
	slot := &c.recent[maphash.Comparable(c.seed, k)%uint64(len(c.recent))]
	if last := slot.Load(); last != nil && last.kernel == k {
		return last.function, nil
	}
	function, err := c.find(k)
	if err == nil {
		slot.Store(&loaded{k, function})
	}
	return function, err
}

func (c *Cache) find(k *kernel.Kernel) (Function, error) {
	// Passes make kernels for every graph, so an entry must go when its kernel does.
	key := weak.Make(k)
	return c.functions.get(key, func() (Function, error) {
		var errs []error
		for _, code := range k.Code {
			if !c.accepts(code.Format) {
				continue
			}
			function, err := c.load(k, code)
			if err == nil {
				runtime.AddCleanup(k, c.functions.forget, key)
				return Function{function, code.EarlyStart && c.caps.EarlyStart}, nil
			}
			errs = append(errs, fmt.Errorf("kernel %s, from %s: %w", k.Name, code.Format, err))
		}
		if len(errs) == 0 {
			return Function{}, fmt.Errorf("%w: kernel %s has no code that this backend runs; it takes %v", driver.ErrUnsupported, k.Name, c.formats())
		}
		return Function{}, errors.Join(errs...)
	})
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

func (c *Cache) load(k *kernel.Kernel, code kernel.Code) (driver.Function, error) {
	if len(code.Data) == 0 {
		return 0, fmt.Errorf("%w: the code is empty", kernel.ErrInvalid)
	}
	module, err := c.modules.get(sum(string(code.Format)+" "+code.File, code.Data), func() (module driver.Module, err error) {
		if code.Format == kernel.Source && c.caps.Compiler != nil {
			if code, err = c.compile(Named(code)); err != nil {
				return nil, err
			}
		}
		if module, err = c.cfg.Device.Load(code); err == nil {
			c.cfg.Own(module)
		}
		return module, err
	})
	if err != nil {
		return 0, err
	}
	return module.Function(k)
}

func (c *Cache) compile(source []byte) (kernel.Code, error) {
	fingerprint, err := c.caps.Compiler.Fingerprint()
	if err != nil {
		return kernel.Code{}, err
	}
	entry := disk(c.cfg.Dir).entry(sum(fingerprint+kernel.Header(), source))
	if code, ok := entry.read(); ok {
		return code, nil
	}
	code, err := c.caps.Compiler.Compile(source)
	if err != nil {
		return kernel.Code{}, err
	}
	if err := entry.write(code); err != nil {
		c.cfg.Logger.Debug("compiled code was not cached", "error", err)
	}
	return code, nil
}

// Named returns what a compiler is given: the source, under its file's name.
func Named(source kernel.Code) []byte {
	if source.File == "" {
		return source.Data
	}
	return append(fmt.Appendf(nil, "#line 1 %q\n", source.File), source.Data...)
}

func sum(label string, data []byte) digest {
	return sha256.Sum256(append(fmt.Appendf(nil, "%d:%s", len(label), label), data...))
}

// A memo remembers successes. Callers that want one key share one attempt.
type memo[K comparable, V any] struct{ attempts sync.Map }

func (m *memo[K, V]) forget(key K) { m.attempts.Delete(key) }

func (m *memo[K, V]) get(key K, build func() (V, error)) (V, error) {
	stored, ok := m.attempts.Load(key)
	if !ok {
		attempt := sync.OnceValues(build)
		stored, _ = m.attempts.LoadOrStore(key, &attempt)
	}
	value, err := (*stored.(*func() (V, error)))()
	if err != nil {
		m.attempts.CompareAndDelete(key, stored)
	}
	return value, err
}
