package kernel

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"reflect"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// inspect calls visit for each node of type N in a source file.
func inspect[N ast.Node](t *testing.T, path string, visit func(N)) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
	require.NoError(t, err)
	for node := range ast.Preorder(file) {
		if n, ok := node.(N); ok {
			visit(n)
		}
	}
}

func rowConstants() []string {
	return lo.Map(DTypes(), func(d DType, _ int) string { return d.row().constant })
}

func TestEveryConstantHasARow(t *testing.T) {
	var declared []string
	inspect(t, "dtype.go", func(decl *ast.GenDecl) {
		first, ok := decl.Specs[0].(*ast.ValueSpec)
		if !ok || first.Names[0].Name != "AnyDType" {
			return
		}
		for _, spec := range decl.Specs[1:] {
			declared = append(declared, spec.(*ast.ValueSpec).Names[0].Name)
		}
	})
	assert.Equal(t, declared, rowConstants())
}

func TestPlatformRepeatsEveryConstant(t *testing.T) {
	var repeated []string
	inspect(t, "../dtype.go", func(spec *ast.ValueSpec) {
		name := spec.Names[0].Name
		if len(spec.Values) == 1 && types.ExprString(spec.Values[0]) == "kernel."+name {
			repeated = append(repeated, name)
		}
	})
	assert.Equal(t, rowConstants(), repeated)
}

func TestEveryElementHasARow(t *testing.T) {
	var members []string
	inspect(t, "dtype.go", func(spec *ast.TypeSpec) {
		if spec.Name.Name == "Element" {
			union := spec.Type.(*ast.InterfaceType).Methods.List[0].Type
			members = strings.Split(types.ExprString(union), " | ")
		}
	})
	inRows := lo.Map(DTypes(), func(d DType, _ int) string { return reflect.TypeOf(d.row().zero).Name() })
	assert.ElementsMatch(t, members, inRows)
}

func TestEveryRowIsComplete(t *testing.T) {
	names := lo.Map(DTypes(), func(d DType, _ int) string { return d.String() })
	assert.Empty(t, lo.FindDuplicates(names))
	for _, d := range DTypes() {
		t.Run(d.String(), func(t *testing.T) {
			row := d.row()
			require.Contains(t, []int{1, 2, 4, 8}, d.Size(), "copies and scalars know only these sizes")
			require.NotZero(t, row.kind)
			assert.Regexp(t, `^[a-z][a-z0-9]*$`, d.String(), "it becomes part of C++ identifiers")
			assert.NotEmpty(t, d.CType())
			assert.True(t, NewDTypeSet(d).Has(d), "DTypeSet needs more bits")
			require.Equal(t, d.IsFloat(), row.decode != nil && row.encode != nil)

			zero := reflect.ValueOf(row.zero)
			assert.Equal(t, zero.CanInt(), d.IsSigned())
			assert.True(t, d.IsFloat() || !zero.CanFloat())
			assert.Equal(t, zero.CanUint() && row.kind != boolKind, strings.HasPrefix(d.CType(), "unsigned"))

			// The element after the one that is written must keep its value.
			arg := Arg{Layout: lo.Must(NewLayout(d, 3)), Data: make([]byte, 3*d.Size())}
			arg.Store(2, 1)
			arg.StoreInt(1, 1)
			assert.Equal(t, []string{"0", "1", "1"}, lo.Times(3, func(i int) string {
				return strings.NewReplacer("false", "0", "true", "1").Replace(arg.Text(i))
			}))
		})
	}
}

func TestValuesNeverChange(t *testing.T) {
	const released = "{f32, f16, bf16, i32, i64, u8, bool, i8, i16, u16, u32, u64, f64, f8e4m3, f8e5m2}"
	assert.Equal(t, released, DTypeSet(1<<16-1).String())
	assert.Equal(t, DType(1), Float32)
	assert.Equal(t, DTypeSet(0b1111110), BasicDTypes)
}

func TestOtherValuesAreNoType(t *testing.T) {
	for _, d := range []DType{AnyDType, DType(len(dtypeTable)), 255} {
		assert.Zero(t, d.Size())
		assert.False(t, d.IsFloat() || d.IsSigned() || BasicDTypes.Has(d))
		_, err := d.Bits(0)
		assert.ErrorIs(t, err, ErrInvalid)
		_, err = d.ScalarBits(uint8(0))
		assert.ErrorIs(t, err, ErrInvalid)
	}
	assert.Equal(t, "dtype(255)", DType(255).String())
	assert.PanicsWithValue(t, "the argument has no element type", func() { new(Arg).Load(0) })
}

func TestLookupsDoNotAllocate(t *testing.T) {
	arg := ScalarArg(Float8E5M2, 0)
	var scalar any = 1.5
	total := 0
	allocations := testing.AllocsPerRun(10, func() {
		total += DTypeOf[F8E5M2]().Size() + len(Elements[F8E5M2](&arg)) + len(Float64.String())
		arg.Store(0, arg.Load(0))
		if _, err := Float64.ScalarBits(scalar); err != nil {
			t.Error(err)
		}
	})
	assert.Zero(t, allocations)
	assert.Equal(t, 11*(1+1+3), total)
}
