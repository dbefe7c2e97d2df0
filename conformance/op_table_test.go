package conformance

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parseOps(t *testing.T) []*ast.File {
	paths, err := filepath.Glob("../ops/*.go")
	require.NoError(t, err)
	return lo.FilterMap(paths, func(path string, _ int) (*ast.File, bool) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		require.NoError(t, err)
		return file, !strings.HasSuffix(path, "_test.go")
	})
}

// isOperation reports whether a declaration is an exported function whose first parameter is a scope.
func isOperation(f *ast.FuncDecl) bool {
	params := f.Type.Params.List
	takesScope := len(params) > 0 && types.ExprString(params[0].Type) == "*platform.Scope"
	return f.Recv == nil && f.Name.IsExported() && takesScope
}

func operationsIn(tables []opTable) []string {
	return lo.UniqMap(rowsOf(tables), func(row opRow, _ int) string { return row.op })
}

func TestEveryOperationIsInATable(t *testing.T) {
	var exported []string
	for _, file := range parseOps(t) {
		for _, decl := range file.Decls {
			f, isFunction := decl.(*ast.FuncDecl)
			if isFunction && isOperation(f) {
				exported = append(exported, f.Name.Name)
			}
		}
	}
	missing, unknown := lo.Difference(exported, operationsIn(opTables()))
	assert.Empty(t, missing, "these operations of package ops are in no table")
	assert.Empty(t, unknown, "package ops has no such operations")
}

func TestTablesForTheDriverAloneMatchThePackageComment(t *testing.T) {
	comment := strings.Join(lo.Map(parseOps(t), func(file *ast.File, _ int) string { return file.Doc.Text() }), "")
	_, list, found := strings.Cut(strings.Join(strings.Fields(comment), " "), "driver alone:")
	require.True(t, found)
	listed := []string{"Seed"} // which Uniform and Normal need
	for _, link := range regexp.MustCompile(`\[(\w+)\]`).FindAllStringSubmatch(list, -1) {
		listed = append(listed, link[1])
	}
	tables := lo.Filter(opTables(), func(table opTable, _ int) bool { return table.driverAlone })
	assert.ElementsMatch(t, listed, operationsIn(tables))
}
