//go:build cgo && (cuda || rocm)

package gpu

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Compiled is code, and its entry point for each of a program's names.
type Compiled struct {
	Code    kernel.Code
	Entries []string
}

// Compile compiles source, which may include [kernel.Header].
func (c *Compiler) Compile(source []byte, target Target) (kernel.Code, error) {
	result, err := c.CompileProgram(driver.Program{Source: source}, target)
	return result.Code, err
}

// CompileProgram first compiles the program as it stands. Only if that fails does it supply what a run-time compiler
// lacks beside nvcc or hipcc, so that nothing is ever added to source that has its own.
func (c *Compiler) CompileProgram(p driver.Program, target Target) (Compiled, error) {
	target, err := c.dialect.Customize(target, p, c.Targets)
	if err != nil {
		return Compiled{}, err
	}
	b := &build{compiler: c, program: p, target: target}
	b.program.Headers = lo.Assign(map[string]string{kernel.HeaderName: kernel.Header()}, p.Headers)
	b.target.Options = slices.Clone(target.Options)
	if readsDisk(p) {
		b.lacksStandardHeaders = true
		for _, dir := range c.headerDirs().Found {
			b.target.Options = append(b.target.Options, c.dialect.IncludeFlag+dir)
		}
	}
	for {
		result, log, err := c.run(b.program, b.target)
		if err == nil {
			return result, nil
		}
		if log == "" || !b.amend(log) {
			return Compiled{}, c.explainMissingHeader(p, log, err)
		}
	}
}

// A build is a program, with what has been added for it to compile.
type build struct {
	compiler             *Compiler
	program              driver.Program
	target               Target
	lacksStandardHeaders bool
	included             []string // the headers that have been put ahead of the source
}

// amend adds one thing that may cure the failure in the log, and reports whether there was any left to add.
func (b *build) amend(log string) bool {
	if b.lacksStandardHeaders {
		b.lacksStandardHeaders = false
		b.program.Headers = lo.Assign(standardHeaders(), b.compiler.substitutes(), b.program.Headers)
		return true
	}
	for _, header := range implicitHeaders {
		if header.undefined.MatchString(log) && !slices.Contains(b.included, header.file) {
			b.included = append(b.included, header.file)
			b.program.Headers = lo.Assign(standardHeaders(), b.program.Headers)
			directive := fmt.Appendf(nil, "#include <%s>\n#line 1\n", standardPrefix+header.file)
			b.program.Source = append(directive, b.program.Source...)
			return true
		}
	}
	for _, option := range b.compiler.dialect.OnRequest {
		if strings.Contains(log, option) && !slices.Contains(b.target.Options, option) {
			b.target.Options = append(b.target.Options, option)
			return true
		}
	}
	return false
}

// substitutes returns text for the headers that the vendor's folders lack, or have in a form that is of no use.
func (c *Compiler) substitutes() map[string]string {
	substitutes := maps.Clone(c.dialect.Substitutes)
	maps.DeleteFunc(substitutes, func(name, _ string) bool { return DirWith(name, c.headerDirs().Found) != "" })
	return lo.Assign(substitutes, c.dialect.Replacements)
}

// missingHeader matches NVRTC's message and hipRTC's.
var missingHeader = regexp.MustCompile(`(?:cannot|could not) open source file "(.+?)"|'(.+?)' file not found`)

// explainMissingHeader adds where a header was looked for, if that is why the compilation failed.
func (c *Compiler) explainMissingHeader(p driver.Program, log string, err error) error {
	match := missingHeader.FindStringSubmatch(log)
	if match == nil {
		return err
	}
	dirs := c.headerDirs()
	places := slices.Concat(
		[]string{lo.Ternary(p.Headers == nil, "Code.Headers, which is not set", "Code.Headers")},
		OptionValues(p.Options, "-I", "--include-path", "-isystem"),
		dirs.Found, []string{"Reprise's own standard headers"},
	)
	text := fmt.Sprintf("%s was looked for in:\n  %s", match[1]+match[2], strings.Join(places, "\n  "))
	if len(dirs.Rejected) > 0 {
		text += "\nThese were passed over:\n  " + strings.Join(dirs.Rejected, "\n  ")
	}
	text += fmt.Sprintf("\nThe compiler is %s, version %s. %s", c.path, c.version, c.dialect.HeaderAdvice)
	return fmt.Errorf("%w\n%s", err, text)
}
