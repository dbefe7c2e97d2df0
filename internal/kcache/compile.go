package kcache

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A unit is code on its way to becoming one module.
type unit struct {
	code kernel.Code
	key  digest
	// program is set only if the code has settings, or is to have templates instantiated.
	program *driver.Program
}

// compiled is code that a device loads, and its entry point for each of a program's names.
type compiled struct {
	code    kernel.Code
	entries []string
}

// hasSettings reports whether the code needs more of a compiler than its text.
func hasSettings(code kernel.Code) bool {
	return len(code.Options) > 0 || len(code.Defines) > 0 || code.Headers != nil
}

// expressionsIn returns the kernel's name if only a compiler can tell what that refers to, as with a template's
// instance or a cast that picks an overload.
func expressionsIn(k *kernel.Kernel) []string {
	if strings.ContainsAny(k.Name, "<(&") {
		return []string{k.Name}
	}
	return nil
}

// unitOf checks the code, and reads its headers.
func (c *Cache) unitOf(code kernel.Code, names ...string) (unit, error) {
	isSource := code.Format == kernel.Source
	switch {
	case len(code.Data) == 0:
		return unit{}, fmt.Errorf("%w: the code is empty", kernel.ErrInvalid)
	case !isSource && hasSettings(code):
		return unit{}, fmt.Errorf("%w: Options, Defines and Headers are only for source", kernel.ErrInvalid)
	case isSource && isUTF16(code.Data):
		return unit{}, errUTF16
	case !isSource, !hasSettings(code) && len(names) == 0:
		return unit{code: code, key: plainKey(code)}, nil
	case c.caps.ProgramCompiler == nil:
		return unit{}, fmt.Errorf("%w: this backend's compiler takes no Options, Defines, Headers or templates by name",
			driver.ErrUnsupported)
	}
	program, err := programOf(code, names)
	if err != nil {
		return unit{}, err
	}
	key, err := c.programKey(program)
	return unit{code: code, key: key, program: &program}, err
}

// plainKey is for code with no settings. Such source may still include files from the working folder, or by their whole
// paths. Code with a prelude goes by [keyOf], as it does when it is joined.
func plainKey(code kernel.Code) digest {
	key := keyOf(code)
	if code.Format != kernel.Source || code.Prelude != "" {
		return key
	}
	headers := headersOnDisk(driver.Program{Source: Named(code)})
	return sum(fmt.Sprintf("%q", headers), key[:]) // a map is printed in order
}

func programOf(code kernel.Code, names []string) (driver.Program, error) {
	for _, text := range slices.Concat(code.Options, names) {
		if strings.TrimSpace(text) == "" || strings.ContainsAny(text, "\x00\n") {
			return driver.Program{}, fmt.Errorf("%w: %q must be one line of text", kernel.ErrInvalid, text)
		}
	}
	defines, err := directives(code.Defines)
	if err != nil {
		return driver.Program{}, err
	}
	p := driver.Program{
		Source:  append(defines, Named(code)...),
		Options: code.Options,
		Names:   names,
		// Reprise's own kernels have a prelude. They are many, and line information would slow their compilation.
		LineInfo: code.Prelude == "",
	}
	if code.Headers == nil {
		return p, nil
	}
	p.Source, p.Headers, err = gatherHeaders(code, p.Source)
	return p, err
}

var macroName = regexp.MustCompile(`^[A-Za-z_]\w*(\([\w ,.]*\))?$`)

// directives returns source that defines the macros, and leaves the numbers of later lines as they were.
func directives(defines map[string]string) (text []byte, _ error) {
	if len(defines) == 0 {
		return nil, nil
	}
	for _, name := range slices.Sorted(maps.Keys(defines)) {
		value := defines[name]
		if !macroName.MatchString(name) {
			return nil, fmt.Errorf("%w: %q, in Defines, is no name for a macro", kernel.ErrInvalid, name)
		}
		if strings.ContainsAny(value, "\x00\r\n") || strings.HasSuffix(strings.TrimSpace(value), `\`) {
			return nil, fmt.Errorf("%w: the value of %s, in Defines, must be one line", kernel.ErrInvalid, name)
		}
		text = fmt.Appendf(text, "#define %s %s\n", name, value)
	}
	return append(text, "#line 1\n"...), nil
}

// programKey covers all that the result depends on, and is the same in every process.
func (c *Cache) programKey(p driver.Program) (digest, error) {
	fingerprint, err := c.caps.ProgramCompiler.ProgramFingerprint(p)
	if err != nil {
		return digest{}, err
	}
	label := fmt.Appendf(nil, "%q %q %q %t", fingerprint, p.Options, p.Names, p.LineInfo)
	for _, headers := range []map[string]string{p.Headers, headersOnDisk(p)} {
		label = append(label, ';')
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			label = fmt.Appendf(label, " %x", sum(name, []byte(headers[name])))
		}
	}
	return sum(string(label)+kernel.Header(), p.Source), nil
}

// loadable returns what the device is to load. Callers that want one unit at the same time share its compilation.
func (c *Cache) loadable(u unit) (compiled, error) {
	code := u.code
	compiles := code.Format == kernel.Source && c.caps.Compiler != nil
	if !compiles && u.program == nil {
		if code.Prelude != "" {
			code = kernel.Code{Format: code.Format, Data: Named(code), EarlyStart: code.EarlyStart}
		}
		return compiled{code: code}, nil
	}
	compile := sync.OnceValues(func() (compiled, error) { return c.compile(u) })
	shared, _ := c.compiling.LoadOrStore(u.key, &compile)
	defer c.compiling.CompareAndDelete(u.key, shared)
	return (*shared.(*func() (compiled, error)))()
}

func (c *Cache) compile(u unit) (compiled, error) {
	if u.program != nil {
		return c.compileProgram(*u.program, u.key)
	}
	// A driver that wraps another may have replaced only its Compiler, which must then still get what it can take.
	_, isBoth := c.caps.Compiler.(driver.ProgramCompiler)
	if !isBoth || c.caps.ProgramCompiler == nil {
		return c.compileSource(Named(u.code))
	}
	program, err := programOf(u.code, nil)
	if err != nil {
		return compiled{}, err
	}
	key, err := c.programKey(program)
	if err != nil {
		return compiled{}, err
	}
	return c.compileProgram(program, key)
}

func (c *Cache) compileProgram(p driver.Program, key digest) (compiled, error) {
	return c.throughDisk(key, func() (compiled, error) {
		code, entries, err := c.caps.ProgramCompiler.CompileProgram(p)
		if err == nil && len(entries) != len(p.Names) {
			err = fmt.Errorf("the compiler gave %d entry points for %d names", len(entries), len(p.Names))
		}
		return compiled{code, entries}, err
	})
}

func (c *Cache) compileSource(source []byte) (compiled, error) {
	fingerprint, err := c.caps.Compiler.Fingerprint()
	if err != nil {
		return compiled{}, err
	}
	return c.throughDisk(sum(fingerprint+kernel.Header(), source), func() (compiled, error) {
		code, err := c.caps.Compiler.Compile(source)
		return compiled{code: code}, err
	})
}

// throughDisk calls compile only if the disk does not have its result.
func (c *Cache) throughDisk(key digest, compile func() (compiled, error)) (compiled, error) {
	entry := disk(c.cfg.Dir).entry(key)
	result, found := entry.read()
	if found {
		return result, nil
	}
	result, err := compile()
	if err != nil {
		return compiled{}, err
	}
	if err := entry.write(result); err != nil {
		c.cfg.Logger.Debug("compiled code was not cached", "error", err)
	}
	return result, nil
}
