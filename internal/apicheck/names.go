package main

import (
	"go/types"
	"regexp"
	"strings"

	"github.com/samber/lo"
)

// definition matches the line that defines a type, as opposed to an alias of one.
var definition = regexp.MustCompile(`^pkg (\S+), type (\w+)(\[| [^=])`)

// chooseNames picks the one name under which each type is listed. Its other public names are listed as aliases.
// The first choice is the name that it was released under, so a type can move and leave an alias behind.
// The second is its own name, if that is public, and the third is its first public alias.
func (l *lister) chooseNames(released []string) {
	wasDefined := map[string]bool{}
	for _, line := range released {
		match := definition.FindStringSubmatch(line)
		if match != nil {
			wasDefined[match[1]+"."+match[2]] = true
		}
	}
	rank := func(name *types.TypeName) int {
		if wasDefined[l.path(name.Pkg())+"."+name.Name()] {
			return 2
		}
		return lo.Ternary(name.IsAlias(), 0, 1)
	}

	for _, object := range l.exported() {
		name, isType := object.(*types.TypeName)
		if !isType {
			continue
		}
		named, isNamed := types.Unalias(name.Type()).(*types.Named)
		if !isNamed || named.TypeArgs().Len() > 0 || !l.owns(named.Obj().Pkg()) {
			continue
		}
		best := l.names[named.Obj()]
		if best == nil || rank(name) > rank(best) {
			l.names[named.Obj()] = name
		}
	}
}

// nameOf returns the name that a type is listed under. A type with no public name can still be reached, as a
// function's result for one, so it is queued to be listed under its private name.
func (l *lister) nameOf(named *types.Named) *types.TypeName {
	own := named.Obj()
	if !l.owns(own.Pkg()) {
		return own
	}
	if l.names[own] == nil {
		l.names[own] = own
		l.queue = append(l.queue, own)
	}
	return l.names[own]
}

func (l *lister) owns(pkg *types.Package) bool {
	return pkg != nil && strings.HasPrefix(pkg.Path()+"/", l.module.path+"/")
}

// path returns a package's import path, less the module's.
func (l *lister) path(pkg *types.Package) string {
	return strings.TrimPrefix(pkg.Path(), l.module.path+"/")
}
