package main

import (
	"go/types"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// implementations lists the sealed interfaces that a type implements. For other interfaces, the methods' lines say so.
func (l *lister) implementations(name string, named *types.Named) {
	if named.TypeParams().Len() > 0 {
		return // types.Implements is defined only for instances
	}
	for own, listed := range l.names {
		target, isInterface := own.Type().Underlying().(*types.Interface)
		if !isInterface || !isSealed(target) || !listed.Exported() || own == named.Obj() {
			continue
		}
		if types.Implements(named, target) {
			l.add("method (%s) set implements %s", name, l.qualified(listed))
		} else if types.Implements(types.NewPointer(named), target) {
			l.add("method (*%s) set implements %s", name, l.qualified(listed))
		}
	}
}

// isSealed reports whether an interface has an unexported method, so that outsiders cannot implement it.
func isSealed(t *types.Interface) bool {
	return lo.SomeBy(slices.Collect(t.Methods()), func(method *types.Func) bool { return !method.Exported() })
}

// interfaceType lists an interface. Its first line names every method unless it is sealed, so that a new method,
// which would break outsiders' implementations, changes that line.
func (l *lister) interfaceType(declared string, t *types.Interface) {
	terms := termsIn(t)
	kind := "interface"
	if len(terms) > 0 {
		kind = "constraint"
	} else if t.IsComparable() {
		kind = "comparable constraint"
	}

	var names []string
	for method := range t.Methods() {
		if method.Exported() {
			names = append(names, method.Name())
			l.add("type %s %s, %s%s", declared, kind, method.Name(), l.signature(method.Signature()))
		}
	}
	if isSealed(t) {
		l.add("type %s %s, sealed", declared, kind)
	} else {
		l.add("type %s %s {%s}", declared, kind, strings.Join(names, ", "))
	}

	for _, term := range terms {
		if permits(t, term) {
			l.add("type %s %s, permits %s", declared, kind, l.term(term))
		}
	}
}

// termsIn returns every term, such as ~int, that a constraint mentions at any depth.
func termsIn(t types.Type) []*types.Term {
	var terms []*types.Term
	switch underlying := t.Underlying().(type) {
	case *types.Interface:
		for element := range underlying.EmbeddedTypes() {
			terms = append(terms, termsIn(element)...)
		}
	case *types.Union:
		for term := range underlying.Terms() {
			if term.Tilde() {
				terms = append(terms, term)
			} else {
				terms = append(terms, termsIn(term.Type())...)
			}
		}
	default:
		terms = append(terms, types.NewTerm(false, t))
	}
	return terms
}

// permits reports whether a term's types satisfy a constraint. They may not, since a constraint is the intersection
// of its elements.
func permits(constraint *types.Interface, term *types.Term) bool {
	if !term.Tilde() {
		return types.Satisfies(term.Type(), constraint)
	}
	// For ~T, try a new type that is made from T and has the constraint's methods.
	name := types.NewTypeName(0, nil, "sample", nil)
	sample := types.NewNamed(name, term.Type().Underlying(), slices.Collect(constraint.Methods()))
	return types.Satisfies(sample, constraint)
}
