package kcache

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A run-time compiler matches a header's name exactly, and knows nothing of folders. So each #include of one of the
// user's files is rewritten to name it by this prefix and its path. The prefix keeps a file such as "helpers.h" from
// taking the place of the one that a vendor's header means.
const headerPrefix = "reprise/user/"

// includeDirective matches at the start of a line, or after a comment.
const includeDirective = `(?:^|\*/)[ \t]*#[ \t]*include`

var (
	// The groups are what comes before the name, and the name with its quotes or brackets.
	namedInclude    = regexp.MustCompile(`(` + includeDirective + `[ \t]*|__has_include[ \t]*\([ \t]*)(".+?"|<.+?>)`)
	computedInclude = regexp.MustCompile(includeDirective + `[ \t]+[A-Za-z_]`)
)

// headerExtensions are those of the files that are offered if a macro supplies a name.
var headerExtensions = []string{".h", ".hh", ".hpp", ".hxx", ".cuh", ".cu", ".hip", ".inc", ".inl", ".def"}

// A gatherer reads the files that source may include, whichever way its conditions go. It reads no others, since the
// file system may be a whole project.
type gatherer struct {
	files fs.FS
	roots []string // the folders in which any name is looked for
	// headers has the text of each file that has been reached, by the name under which it is offered.
	headers map[string]string
	// computedIn has the folders of the files in which an #include takes its name from a macro.
	computedIn []string
	err        error
}

// gatherHeaders takes all of the code's source, and returns that and its headers as a [driver.Program] has them.
func gatherHeaders(code kernel.Code, source []byte) ([]byte, map[string]string, error) {
	if _, err := fs.Stat(code.Headers, "."); err != nil {
		return nil, nil, fmt.Errorf("%w: Headers cannot be read: %w", kernel.ErrInvalid, err)
	}
	dir := path.Dir(withSlashes(code.File))
	g := &gatherer{files: code.Headers, roots: append(includeDirs(code.Options), "."), headers: map[string]string{}}
	text := g.rewrite(string(source), dir)
	for _, name := range forcedIncludes(code.Options) {
		g.offerAs(name, dir)
	}
	g.offerAllIfComputed(slices.Concat(g.computedIn, []string{dir}, g.roots))
	return []byte(text), g.headers, g.err
}

// headersOnDisk returns the files that the compiler may read by itself, from the working folder or from those that the
// options name. They are wanted only for the cache's key.
func headersOnDisk(p driver.Program) map[string]string {
	fromRoot := func(dir string) string {
		absolute, _ := filepath.Abs(dir) // with no working folder, the compiler finds nothing there either
		return path.Join(".", filepath.ToSlash(absolute))
	}
	g := &gatherer{files: os.DirFS("/"), headers: map[string]string{}}
	for _, dir := range includeDirs(p.Options) {
		g.roots = append(g.roots, fromRoot(dir))
	}
	working := fromRoot(".")
	g.rewrite(string(p.Source), working)
	for _, text := range p.Headers {
		g.rewrite(text, working)
	}
	for _, name := range forcedIncludes(p.Options) {
		g.offerAs(name, working)
	}
	g.offerAllIfComputed(g.roots)
	return g.headers
}

func includeDirs(options []string) []string {
	return optionValues(options, "-I", "--include-path", "-isystem")
}

func forcedIncludes(options []string) []string {
	return optionValues(options, "-include", "--pre-include")
}

// optionValues returns what follows each of those flags, in the same string or in the next.
func optionValues(options []string, flags ...string) (values []string) {
	for i, option := range options {
		for _, flag := range flags {
			value, found := strings.CutPrefix(option, flag)
			switch {
			case found && value != "":
				values = append(values, strings.TrimLeft(value, "= "))
			case found && i+1 < len(options):
				values = append(values, options[i+1])
			}
		}
	}
	return values
}

// rewrite returns the text of a file in that folder, with the names under which its headers are offered.
func (g *gatherer) rewrite(text, dir string) string {
	var result strings.Builder
	for line := range strings.Lines(text) {
		if strings.Contains(line, "include") { // the patterns are too slow for every line
			line = g.rewriteLine(line, dir)
		}
		result.WriteString(line)
	}
	return result.String()
}

func (g *gatherer) rewriteLine(line, dir string) string {
	if computedInclude.MatchString(line) && !slices.Contains(g.computedIn, dir) {
		g.computedIn = append(g.computedIn, dir)
	}
	return namedInclude.ReplaceAllStringFunc(line, func(directive string) string {
		groups := namedInclude.FindStringSubmatch(directive)
		lead, quoted := groups[1], groups[2]
		dirs := g.roots
		if quoted[0] == '"' {
			dirs = append([]string{dir}, dirs...)
		}
		file, found := g.find(quoted[1:len(quoted)-1], dirs)
		if !found {
			return directive
		}
		return lead + "<" + g.offer(file) + ">"
	})
}

// withSlashes takes a path as it is written on Windows too.
func withSlashes(name string) string { return strings.ReplaceAll(name, `\`, "/") }

func (g *gatherer) find(name string, dirs []string) (file string, found bool) {
	if path.IsAbs(name) {
		dirs = []string{"."}
	}
	for _, dir := range dirs {
		file := path.Join(dir, withSlashes(name))
		info, err := fs.Stat(g.files, file)
		if errors.Is(err, fs.ErrPermission) {
			g.fail(err)
		}
		if err == nil && info.Mode().IsRegular() {
			return file, true
		}
	}
	return "", false
}

// offer reads a file and all that it includes, and returns the name under which it is offered.
func (g *gatherer) offer(file string) string {
	name := headerPrefix + file
	if _, reached := g.headers[name]; reached {
		return name
	}
	g.headers[name] = "" // it may include itself
	data, err := fs.ReadFile(g.files, file)
	if err != nil {
		g.fail(err)
	}
	if isUTF16(data) {
		g.fail(fmt.Errorf("%s: %w", file, errUTF16))
	}
	text := g.rewrite(strings.TrimPrefix(string(data), byteOrderMark), path.Dir(file))
	g.headers[name] = string(Named(kernel.Code{Data: []byte(text), File: file}))
	return name
}

// offerAs offers a file under a name that cannot be rewritten, unless another has that name.
func (g *gatherer) offerAs(name, dir string) {
	file, found := g.find(name, append([]string{dir}, g.roots...))
	if found && g.headers[name] == "" {
		g.headers[name] = "#include <" + g.offer(file) + ">\n"
	}
}

// offerAllIfComputed offers every header in the folders under its path from there, if a macro may name any of them.
func (g *gatherer) offerAllIfComputed(dirs []string) {
	if g.computedIn == nil {
		return
	}
	for _, dir := range dirs {
		dir = path.Clean(dir)
		// A folder that is not there, or cannot be listed, has nothing to offer.
		_ = fs.WalkDir(g.files, dir, func(file string, _ fs.DirEntry, err error) error {
			if err == nil && slices.Contains(headerExtensions, path.Ext(file)) {
				g.offerAs(strings.TrimPrefix(file, dir+"/"), dir)
			}
			return nil
		})
	}
}

func (g *gatherer) fail(err error) {
	if g.err == nil {
		g.err = fmt.Errorf("reading Headers: %w", err)
	}
}
