package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A project is a copy of the module in testdata, whose API is all in api/release1.txt.
type project struct {
	t   *testing.T
	dir string
}

func newProject(t *testing.T) project {
	p := project{t, t.TempDir()}
	require.NoError(t, os.CopyFS(p.dir, os.DirFS("testdata")))
	p.write("go.mod", "module example.com/m\n\ngo 1.26.0\n")
	return p
}

func (p project) read(name string) string {
	return string(lo.Must(os.ReadFile(filepath.Join(p.dir, name))))
}

func (p project) write(name, text string) {
	require.NoError(p.t, os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o644))
}

func (p project) edit(name, from, to string) {
	text := p.read(name)
	require.Contains(p.t, text, from)
	p.write(name, strings.ReplaceAll(text, from, to))
}

func (p project) check() error  { return run(p.dir, "", false) }
func (p project) record() error { return run(p.dir, "", true) }

const (
	lib    = "lib/lib.go"
	hidden = "internal/hidden/hidden.go"
)

// A change replaces text in a file. The failure that it causes must show line.
type change struct{ file, from, to, line string }

var breaks = map[string]change{
	"removed function":        {lib, "func Open(", "func open(", "func Open("},
	"changed parameter":       {lib, "name string, flags", "name []byte, flags", "func Open("},
	"no longer variadic":      {lib, "flags ...int", "flags []int", "func Open("},
	"changed result":          {lib, "(*File, error)", "(*File, any)", "func Open("},
	"changed channel":         {lib, "<-chan int", "chan<- int", "var Events"},
	"removed variable":        {lib, "var Default ", "var fallback ", "var Default"},
	"changed variable":        {lib, "var Default *File", "var Default File", "var Default"},
	"changed constant":        {lib, "Limit = 8", "Limit = 9", "const Limit untyped int = 8"},
	"constant given a type":   {lib, "Limit = 8", "Limit int = 8", "const Limit"},
	"shifted iota":            {lib, "= iota\n", "= iota\nAppend\n", "const Write Mode = 1"},
	"removed type":            {lib, "type Reader ", "type reader ", "type Reader"},
	"changed underlying type": {lib, "type Mode int", "type Mode uint", "type Mode int"},
	"changed alias":           {lib, "Bytes = []byte", "Bytes = string", "type Bytes"},
	"alias made a new type":   {lib, "Bytes = []byte", "Bytes []byte", "type Bytes"},
	"removed method":          {lib, ") Close()", ") close()", "method (*File) Close"},
	"changed method":          {lib, "Close() error", "Close(bool) error", "method (*File) Close"},
	"receiver made a pointer": {lib, "(Mode) String", "(*Mode) String", "method (Mode) String"},
	"removed promoted method": {lib, "(base) Kind", "(base) kind", "method (File) Kind"},
	"removed field":           {lib, "Name string", "name string", "type File struct, Name"},
	"changed field":           {lib, "Name string", "Name int", "type File struct, Name"},
	"changed promoted field":  {lib, "ID int", "ID uint", "promoted ID"},
	"shadowed promoted field": {lib, "size int", "ID string", "promoted ID"},
	"changed JSON tag":        {lib, `json:"name"`, `json:"title"`, `json:"name"`},
	"no longer comparable":    {lib, "size int", "size []int", "type File struct, comparable"},
	"new interface method":    {lib, "Read() int", "Read() int; Reset()", "type Reader interface {Read}"},
	"newly sealed interface":  {lib, "Read() int", "Read() int; seal()", "type Reader interface {Read}"},
	"changed interface":       {lib, "Read() int", "Read() uint", "type Reader interface, Read"},
	"no longer implements":    {lib, "func (Mode) isOption() {}", "", "(Mode) set implements Option"},
	"constraint loses a type": {lib, "~int | float32", "~int", "permits float32"},
	"constraint loses a ~":    {lib, "~int | float32", "int | float32", "permits ~int"},
	"constraint intersected":  {lib, "~int | float32", "~int | float32; ~int", "permits float32"},
	"constraint gains method": {lib, "~int | float32", "~int | float32; Abs()", "type Number constraint {}"},
	"narrowed type parameter": {lib, "First[T any]", "First[T comparable]", "func First"},
	"narrowed generic type":   {lib, "Box[T any]", "Box[T Number]", "type Box"},
	"changed generic method":  {lib, "Get() (value T)", "Get() (value *T)", "method (Box) Get"},
	"changed behind an alias": {hidden, "Depth int", "Depth uint", "type Config struct, Depth"},
	"changed behind a result": {lib, "(cursor) Next", "(cursor) next", "method (cursor) Next"},
	"removed package":         {lib, "package lib", "//go:build never\n\npackage lib", "package lib"},
}

func TestEachBreakFailsAndCannotBeRecorded(t *testing.T) {
	for name, c := range breaks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			p.edit(c.file, c.from, c.to)

			err := p.record()
			require.ErrorContains(t, err, "removed or changed")
			require.ErrorContains(t, err, c.line)
			assert.ErrorContains(t, p.check(), err.Error())
			assert.NoFileExists(t, filepath.Join(p.dir, "api/next.txt"))
		})
	}
}

var additions = map[string]change{
	"function":                {lib, "func Open(", "func New() {}\nfunc Open(", "func New()"},
	"field":                   {lib, "size int", "Size int", "type File struct, Size int"},
	"sealed interface method": {lib, "Sealed interface{", "Sealed interface{ Len() int;", "Len() int"},
	"wider constraint":        {lib, "~int | float32", "~int | ~float32 | int8", "permits int8"},
	"receiver made a value":   {lib, "(*File) Close", "(File) Close", "method (File) Close"},
	"type renamed, old alias": {lib, "type Reader ", "type Reader = Source\ntype Source ", "type Source = Reader"},
}

func TestEachAdditionFailsUntilItIsRecorded(t *testing.T) {
	for name, c := range additions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			released := p.read("api/release1.txt")
			p.edit(c.file, c.from, c.to)

			err := p.check()
			require.ErrorContains(t, err, "in no listing")
			require.ErrorContains(t, err, c.line)
			require.NoError(t, p.record())
			assert.NoError(t, p.check())
			assert.Contains(t, p.read("api/next.txt"), c.line)
			assert.Equal(t, released, p.read("api/release1.txt"))
		})
	}
}

func TestWhatUsersCannotSeeIsNoChange(t *testing.T) {
	p := newProject(t)
	require.NoError(t, p.check())

	p.edit(lib, "name string, flags", "path string, options")
	p.edit(lib, "First[T any](items []T) T", "First[E any](items []E) E")
	p.edit(lib, "size int", "size, offset uint")
	p.edit(lib, "= []byte", "= []uint8")
	p.edit(lib, "hidden.Settings", "hidden.Options")
	p.edit(hidden, "type Settings", "func Helper() {}\ntype Options")
	assert.NoError(t, p.check())
}

func TestAnAdditionCanBeWithdrawnUntilItIsReleased(t *testing.T) {
	p := newProject(t)
	p.write("lib/new.go", "package lib\nfunc Kept() {}\nfunc Withdrawn() {}")
	require.NoError(t, p.record())

	p.edit("lib/new.go", "Withdrawn", "withdrawn")
	require.ErrorContains(t, p.check(), "are not additions")
	require.NoError(t, p.record())

	require.NoError(t, os.Rename(filepath.Join(p.dir, "api/next.txt"), filepath.Join(p.dir, "api/release2.txt")))
	require.NoError(t, p.check())
	p.edit("lib/new.go", "Kept", "kept")
	assert.ErrorContains(t, p.record(), "- pkg lib, func Kept()")
}

func TestBuildTagsAreFollowed(t *testing.T) {
	p := newProject(t)
	p.write("lib/tagged.go", "//go:build extra\n\npackage lib\nfunc Tagged() {}")
	require.NoError(t, p.check())
	assert.ErrorContains(t, run(p.dir, "extra", false), "+ pkg lib, func Tagged()")
}

func TestBadInputIsAnError(t *testing.T) {
	p := newProject(t)
	p.write("api/v2.txt", "")
	assert.ErrorContains(t, p.check(), "api/v2.txt is neither")

	p.edit(lib, "type Mode int", "type Mode missing")
	assert.ErrorContains(t, p.check(), "undefined: missing")
}
