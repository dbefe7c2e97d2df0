package main

import (
	"fmt"
	"go/types"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// format writes a type so that identical types read alike. Unlike types.TypeString it resolves aliases, drops
// parameters' names, and numbers type parameters.
func (l *lister) format(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Basic:
		return types.Typ[t.Kind()].String() // byte is uint8
	case *types.Named:
		return l.qualified(l.nameOf(t)) + bracketed(l.formatAll(slices.Collect(t.TypeArgs().Types())))
	case *types.TypeParam:
		return fmt.Sprintf("$%d", t.Index())
	case *types.Pointer:
		return "*" + l.format(t.Elem())
	case *types.Slice:
		return "[]" + l.format(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), l.format(t.Elem()))
	case *types.Map:
		return "map[" + l.format(t.Key()) + "]" + l.format(t.Elem())
	case *types.Chan:
		keywords := map[types.ChanDir]string{types.SendRecv: "chan", types.SendOnly: "chan<-", types.RecvOnly: "<-chan"}
		return keywords[t.Dir()] + " " + l.format(t.Elem())
	case *types.Signature:
		return "func" + l.signature(t)
	case *types.Struct:
		fields := lo.Times(t.NumFields(), func(i int) string { return l.field(t, i) })
		return "struct{" + strings.Join(fields, "; ") + "}"
	case *types.Interface:
		return l.interfaceLiteral(t)
	case *types.Union:
		terms := lo.Times(t.Len(), func(i int) string { return l.term(t.Term(i)) })
		return strings.Join(terms, " | ")
	default:
		panic(fmt.Sprintf("apicheck: unknown kind of type %T", t))
	}
}

func (l *lister) formatAll(list []types.Type) []string {
	return lo.Map(list, func(t types.Type, _ int) string { return l.format(t) })
}

func (l *lister) qualified(name *types.TypeName) string {
	if name.Pkg() == nil || name.Pkg() == l.pkg {
		return name.Name()
	}
	return l.path(name.Pkg()) + "." + name.Name()
}

func (l *lister) signature(s *types.Signature) string {
	params := l.tuple(s.Params())
	if s.Variadic() {
		last := len(params) - 1
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := l.typeParams(s.TypeParams()) + "(" + strings.Join(params, ", ") + ")"

	results := l.tuple(s.Results())
	switch len(results) {
	case 0:
		return text
	case 1:
		return text + " " + results[0]
	default:
		return text + " (" + strings.Join(results, ", ") + ")"
	}
}

func (l *lister) tuple(t *types.Tuple) []string {
	return lo.Times(t.Len(), func(i int) string { return l.format(t.At(i).Type()) })
}

func (l *lister) typeParams(params *types.TypeParamList) string {
	return bracketed(lo.Times(params.Len(), func(i int) string {
		return l.format(params.At(i)) + " " + l.format(params.At(i).Constraint())
	}))
}

// field writes a struct's i-th field, with its tag.
func (l *lister) field(s *types.Struct, i int) string {
	field := s.Field(i)
	text := field.Name() + " " + l.format(field.Type())
	if field.Embedded() {
		text = "embedded " + text
	}
	if s.Tag(i) != "" {
		text += " `" + s.Tag(i) + "`"
	}
	return text
}

func (l *lister) interfaceLiteral(t *types.Interface) string {
	if t.Empty() {
		return "any"
	}
	var elements []string
	if !t.IsMethodSet() {
		elements = l.formatAll(slices.Collect(t.EmbeddedTypes()))
	}
	for method := range t.Methods() {
		elements = append(elements, method.Name()+l.signature(method.Signature()))
	}
	return "interface{" + strings.Join(elements, "; ") + "}"
}

func (l *lister) term(t *types.Term) string {
	return lo.Ternary(t.Tilde(), "~", "") + l.format(t.Type())
}

func bracketed(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "[" + strings.Join(items, ", ") + "]"
}
