package safetensors

import "github.com/reprise/reprise/platform/kernel"

// An elementType is one of Reprise's element types, and the function that uploads a tensor of it.
type elementType struct {
	dtype  kernel.DType
	upload uploadFunc
}

// elementTypes has each of Reprise's element types, under the name that the format gives it.
var elementTypes = map[string]elementType{
	"BOOL":    elementTypeOf[kernel.Bool8](),
	"U8":      elementTypeOf[uint8](),
	"U16":     elementTypeOf[uint16](),
	"U32":     elementTypeOf[uint32](),
	"U64":     elementTypeOf[uint64](),
	"I8":      elementTypeOf[int8](),
	"I16":     elementTypeOf[int16](),
	"I32":     elementTypeOf[int32](),
	"I64":     elementTypeOf[int64](),
	"F8_E4M3": elementTypeOf[kernel.F8E4M3](),
	"F8_E5M2": elementTypeOf[kernel.F8E5M2](),
	"F16":     elementTypeOf[kernel.F16](),
	"BF16":    elementTypeOf[kernel.BF16](),
	"F32":     elementTypeOf[float32](),
	"F64":     elementTypeOf[float64](),
}

func elementTypeOf[T kernel.Element]() elementType {
	return elementType{dtype: kernel.DTypeOf[T](), upload: uploadInPieces[T]}
}
