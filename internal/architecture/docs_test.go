package architecture

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLinksInTheDocsResolve(t *testing.T) {
	pages := files(t, ".md")
	require.Contains(t, pages, "README.md")
	for _, name := range pages {
		assert.Empty(t, brokenLinks(t, root, name))
	}
}

func TestNamesInTheDocsExist(t *testing.T) {
	declared := readDeclarations(t, root, files(t, ".go"))
	require.True(t, declared.public["platform"])
	for _, name := range files(t, ".md") {
		assert.Empty(t, unknownNames(t, root, name, declared))
	}
}

func TestMistakesInDocsAreFound(t *testing.T) {
	page := strings.Join([]string{
		"# The `lib` package, again",
		"[a](#the-lib-package-again) [b](../lib) [c](other.md#twice-1) [d](https://example.com/x.md) `[e](code.md)`",
		"[f](gone.md) [g](other.md#comment) ![h](#gone)",
		"`lib.New()`, `*lib.Box`, `lib.Box.Open`, `Box.Size`, `lib.Crate.Size`, `lib.go`, `torch.Tensor`, `x.lib.Y`",
		"`lib.Old`, `lib.Box.Shut`, `Box.Weight`",
		"```go",
		"lib.Gone(table[i](x))",
		"```",
	}, "\n")
	const library = `package lib
		type Box struct{ Size int }
		type Crate struct{ Box }
		func New() {}
		func (*Box) Open() {}`
	tree := fstest.MapFS{
		"docs/page.md":  {Data: []byte(page)},
		"docs/other.md": {Data: []byte("# Twice\n## Twice\n```sh\n# comment\n```\n")},
		"lib/lib.go":    {Data: []byte(library)},
	}

	assert.Equal(t, []string{"docs/page.md:3: gone.md", "docs/page.md:3: other.md#comment", "docs/page.md:3: #gone"},
		brokenLinks(t, tree, "docs/page.md"))

	declared := readDeclarations(t, tree, []string{"lib/lib.go"})
	assert.Equal(t, []string{
		"docs/page.md:5: lib.Old", "docs/page.md:5: lib.Box.Shut", "docs/page.md:5: Box.Weight",
		"docs/page.md:7: lib.Gone",
	}, unknownNames(t, tree, "docs/page.md", declared))
}

var (
	codeSpan   = regexp.MustCompile("`[^`]+`")
	linkTarget = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	heading    = regexp.MustCompile(`^#+ +(.*)`)
	notInSlug  = regexp.MustCompile(`[^\pL\pN _-]`)
	dottedName = regexp.MustCompile(`\w+(\.\w+)+`)
)

// A pageLine is a line of a Markdown file.
type pageLine struct {
	where, text string
	// fenced says that the line is in a block of code, which is in the given language.
	fenced   bool
	language string
}

func readPage(t *testing.T, tree fs.FS, name string) []pageLine {
	t.Helper()
	data, err := fs.ReadFile(tree, name)
	require.NoError(t, err)

	var lines []pageLine
	var line pageLine
	for i, text := range strings.Split(string(data), "\n") {
		language, isFence := strings.CutPrefix(strings.TrimSpace(text), "```")
		if isFence {
			line.fenced = !line.fenced
			line.language = language
			continue
		}
		line.where = fmt.Sprintf("%s:%d", name, i+1)
		line.text = text
		lines = append(lines, line)
	}
	return lines
}

// brokenLinks lists a page's relative links that lead to no file, or to no heading of that file.
func brokenLinks(t *testing.T, tree fs.FS, name string) []string {
	t.Helper()
	var broken []string
	for _, line := range readPage(t, tree, name) {
		if line.fenced {
			continue
		}
		prose := codeSpan.ReplaceAllString(line.text, "")
		for _, match := range linkTarget.FindAllStringSubmatch(prose, -1) {
			target := match[1]
			external := strings.Contains(target, ":")
			if !external && !linkResolves(t, tree, name, target) {
				broken = append(broken, line.where+": "+target)
			}
		}
	}
	return broken
}

func linkResolves(t *testing.T, tree fs.FS, from, target string) bool {
	t.Helper()
	relative, anchor, _ := strings.Cut(target, "#")
	file := from
	if relative != "" {
		file = path.Join(path.Dir(from), relative)
	}
	if _, err := fs.Stat(tree, file); err != nil {
		return false
	}
	if anchor == "" || path.Ext(file) != ".md" {
		return true
	}
	return slices.Contains(pageAnchors(t, tree, file), anchor)
}

// pageAnchors returns the anchors that GitHub gives to a page's headings.
func pageAnchors(t *testing.T, tree fs.FS, name string) []string {
	t.Helper()
	var anchors []string
	seen := map[string]int{}
	for _, line := range readPage(t, tree, name) {
		match := heading.FindStringSubmatch(line.text)
		if line.fenced || match == nil {
			continue
		}
		words := notInSlug.ReplaceAllString(strings.ToLower(match[1]), "")
		slug := strings.ReplaceAll(words, " ", "-")
		if seen[slug] == 0 {
			anchors = append(anchors, slug)
		} else {
			anchors = append(anchors, fmt.Sprintf("%s-%d", slug, seen[slug]))
		}
		seen[slug]++
	}
	return anchors
}

// unknownNames lists the names in a page's code spans and Go blocks that look like ours, but are not declared.
func unknownNames(t *testing.T, tree fs.FS, name string, declared *declarations) []string {
	t.Helper()
	var unknown []string
	for _, line := range readPage(t, tree, name) {
		var code []string
		switch {
		case !line.fenced:
			code = codeSpan.FindAllString(line.text, -1)
		case line.language == "go":
			code = []string{line.text}
		}
		for _, dotted := range dottedName.FindAllString(strings.Join(code, " "), -1) {
			if declared.lacks(strings.Split(dotted, ".")) {
				unknown = append(unknown, line.where+": "+dotted)
			}
		}
	}
	return unknown
}

// declarations holds the names that the repository's Go files declare, under every build tag.
type declarations struct {
	// public holds the names of the packages that an application can import.
	public map[string]bool
	// names holds each "package.Name" and "package.Type.Member".
	names map[string]bool
	// types maps a bare type name to each "package.Type" that has it.
	types map[string][]string
	// promoted maps a "package.Type" to the types that it embeds, or is an alias of.
	promoted map[string][]string
}

// lacks reports whether parts is a package.Name, a package.Type.Member or a Type.Member of ours that does not exist.
func (d *declarations) lacks(parts []string) bool {
	first, second := parts[0], parts[1]
	if !token.IsExported(second) {
		return false // a file's name, another language's, or a private one
	}
	if d.public[first] {
		name := first + "." + second
		namesMember := len(parts) > 2 && slices.Contains(d.types[second], name)
		return !d.names[name] || namesMember && !d.hasMember(name, parts[2])
	}
	if !token.IsExported(first) || len(d.types[first]) == 0 {
		return false
	}
	return !slices.ContainsFunc(d.types[first], func(owner string) bool { return d.hasMember(owner, second) })
}

func (d *declarations) hasMember(owner, member string) bool {
	if d.names[owner+"."+member] {
		return true
	}
	return slices.ContainsFunc(d.promoted[owner], func(inner string) bool { return d.hasMember(inner, member) })
}

func readDeclarations(t *testing.T, tree fs.FS, goFiles []string) *declarations {
	t.Helper()
	d := &declarations{
		public:   map[string]bool{},
		names:    map[string]bool{},
		types:    map[string][]string{},
		promoted: map[string][]string{},
	}
	for _, name := range goFiles {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		source, err := fs.ReadFile(tree, name)
		require.NoError(t, err)
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		require.NoError(t, err)

		pkg := file.Name.Name
		folders := strings.Split(path.Dir(name), "/")
		if pkg != "main" && folders[0] != "examples" && !slices.Contains(folders, "internal") {
			d.public[pkg] = true
		}
		ast.Inspect(file, func(node ast.Node) bool { return d.add(pkg, node) })
	}
	return d
}

// add notes what a node declares, and reports whether its children may hold other top-level declarations.
func (d *declarations) add(pkg string, node ast.Node) bool {
	switch node := node.(type) {
	case *ast.File, *ast.GenDecl:
		return true
	case *ast.FuncDecl:
		owner := pkg
		if node.Recv != nil {
			owner = qualifiedType(pkg, node.Recv.List[0].Type)
		}
		d.names[owner+"."+node.Name.Name] = true
	case *ast.ValueSpec:
		for _, name := range node.Names {
			d.names[pkg+"."+name.Name] = true
		}
	case *ast.TypeSpec:
		d.addType(pkg, node)
	}
	return false
}

func (d *declarations) addType(pkg string, spec *ast.TypeSpec) {
	owner := pkg + "." + spec.Name.Name
	d.names[owner] = true
	d.types[spec.Name.Name] = append(d.types[spec.Name.Name], owner)

	var members []*ast.Field
	switch definition := spec.Type.(type) {
	case *ast.StructType:
		members = definition.Fields.List
	case *ast.InterfaceType:
		members = definition.Methods.List
	default:
		if spec.Assign.IsValid() {
			d.promoted[owner] = []string{qualifiedType(pkg, definition)}
		}
	}
	for _, member := range members {
		for _, name := range member.Names {
			d.names[owner+"."+name.Name] = true
		}
		if len(member.Names) == 0 {
			embedded := qualifiedType(pkg, member.Type)
			d.names[owner+path.Ext(embedded)] = true
			d.promoted[owner] = append(d.promoted[owner], embedded)
		}
	}
}

// qualifiedType returns the "package.Type" that an expression in pkg names, less any pointer and type arguments.
func qualifiedType(pkg string, expr ast.Expr) string {
	switch expr := expr.(type) {
	case *ast.Ident:
		return pkg + "." + expr.Name
	case *ast.SelectorExpr:
		return fmt.Sprintf("%s.%s", expr.X, expr.Sel)
	case *ast.StarExpr:
		return qualifiedType(pkg, expr.X)
	case *ast.IndexExpr:
		return qualifiedType(pkg, expr.X)
	case *ast.IndexListExpr:
		return qualifiedType(pkg, expr.X)
	}
	return ""
}
