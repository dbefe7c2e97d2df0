package runner

import (
	"math"
	"reflect"
)

func equalsItself(constants any) (equal bool) {
	defer func() { _ = recover() }() // comparing a slice, map or function panics
	same := constants
	return constants == same
}

// negativeZeros tells apart comparable values that == does not, since 0 == -0. It is "" if they hold no -0.
func negativeZeros(constants any) string {
	if constants == nil {
		return ""
	}
	var z zeroFinder
	z.visit(reflect.ValueOf(constants))
	return string(z.negative)
}

// A zeroFinder numbers the floats in a value, and has a bit set for each that is -0.
type zeroFinder struct {
	floats   int
	negative []byte
}

func (z *zeroFinder) visit(v reflect.Value) {
	switch v.Kind() {
	case reflect.Float32, reflect.Float64:
		z.note(v.Float())
	case reflect.Complex64, reflect.Complex128:
		z.note(real(v.Complex()))
		z.note(imag(v.Complex()))
	case reflect.Interface:
		z.visit(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			z.visit(v.Field(i))
		}
	case reflect.Array:
		if v.Len() == 0 || v.Index(0).CanInt() || v.Index(0).CanUint() {
			return
		}
		for i := range v.Len() {
			z.visit(v.Index(i))
		}
	}
}

func (z *zeroFinder) note(x float64) {
	if x == 0 && math.Signbit(x) {
		for len(z.negative) <= z.floats/8 {
			z.negative = append(z.negative, 0)
		}
		z.negative[z.floats/8] |= 1 << (z.floats % 8)
	}
	z.floats++
}
