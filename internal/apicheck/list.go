package main

import (
	"fmt"
	"go/types"
	"slices"

	"github.com/samber/lo"
)

// A lister turns a module's API into lines. Each line is one thing that users can rely on, so a compatible change
// only adds lines, and a break removes at least one.
type lister struct {
	module module
	names  map[*types.TypeName]*types.TypeName // from a type's own name to the one that it is listed under
	queue  []types.Object                      // what is still to be listed
	pkg    *types.Package                      // the package of what is being listed
	lines  []string
}

// generic is a named type or an alias.
type generic interface{ TypeParams() *types.TypeParamList }

// list returns the module's API, sorted.
func list(m module, released []string) []string {
	l := &lister{module: m, names: map[*types.TypeName]*types.TypeName{}}
	l.chooseNames(released)
	for _, pkg := range m.packages {
		l.pkg = pkg
		l.add("package %s", pkg.Name())
	}
	l.queue = l.exported()
	for len(l.queue) > 0 {
		object := l.queue[0]
		l.queue = l.queue[1:]
		l.pkg = object.Pkg()
		l.object(object)
	}
	slices.Sort(l.lines)
	return slices.Compact(l.lines)
}

func (l *lister) exported() []types.Object {
	var objects []types.Object
	for _, pkg := range l.module.packages {
		for _, name := range pkg.Scope().Names() {
			objects = append(objects, pkg.Scope().Lookup(name))
		}
	}
	return lo.Filter(objects, func(object types.Object, _ int) bool { return object.Exported() })
}

func (l *lister) add(format string, args ...any) {
	l.lines = append(l.lines, "pkg "+l.path(l.pkg)+", "+fmt.Sprintf(format, args...))
}

func (l *lister) object(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		l.add("const %s %s = %s", object.Name(), l.format(object.Type()), object.Val().ExactString())
	case *types.Var:
		l.add("var %s %s", object.Name(), l.format(object.Type()))
	case *types.Func:
		l.add("func %s%s", object.Name(), l.signature(object.Signature()))
	case *types.TypeName:
		named, isNamed := types.Unalias(object.Type()).(*types.Named)
		if isNamed && l.names[named.Obj()] == object {
			l.definition(object.Name(), named)
			return
		}
		params := object.Type().(generic).TypeParams()
		l.add("type %s = %s", object.Name()+l.typeParams(params), l.format(object.Type()))
	}
}

func (l *lister) definition(name string, named *types.Named) {
	declared := name + l.typeParams(named.TypeParams())
	switch underlying := named.Underlying().(type) {
	case *types.Interface:
		l.interfaceType(declared, underlying)
		l.implementations(name, named)
		return
	case *types.Struct:
		l.add("type %s struct", declared)
		l.fields(declared, named, underlying)
		if types.Comparable(named) {
			l.add("type %s struct, comparable", declared)
		}
	default:
		l.add("type %s %s", declared, l.format(underlying))
	}
	l.methods(name, named)
	l.implementations(name, named)
}

// fields lists a struct's exported fields, and those that it gets from the structs that it embeds.
func (l *lister) fields(declared string, named *types.Named, outer *types.Struct) {
	structs := []*types.Struct{outer}
	for next := 0; next < len(structs); next++ {
		s := structs[next]
		for i := range s.NumFields() {
			field := s.Field(i)
			selected, _, _ := types.LookupFieldOrMethod(named, true, nil, field.Name())
			if field.Exported() && selected == field {
				l.add("type %s struct, %s%s", declared, lo.Ternary(s == outer, "", "promoted "), l.field(s, i))
			}
			inner, isStruct := pointee(field.Type()).Underlying().(*types.Struct)
			if field.Embedded() && isStruct && !slices.Contains(structs, inner) {
				structs = append(structs, inner)
			}
		}
	}
}

// pointee returns what t points to, or t if it is no pointer.
func pointee(t types.Type) types.Type {
	pointer, isPointer := types.Unalias(t).(*types.Pointer)
	if isPointer {
		return pointer.Elem()
	}
	return t
}

// methods lists a type's exported methods, promoted ones included.
func (l *lister) methods(name string, named *types.Named) {
	onValue := types.NewMethodSet(named)
	for selection := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		method := selection.Obj()
		if !method.Exported() {
			continue
		}
		receiver := lo.Ternary(onValue.Lookup(nil, method.Name()) == nil, "*"+name, name)
		l.add("method (%s) %s%s", receiver, method.Name(), l.signature(selection.Type().(*types.Signature)))
	}
}
