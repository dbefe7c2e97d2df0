package kernel

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"strconv"
)

// This file converts between elements and Go's numbers. It looks only at a type's row in dtypeTable.

// Bits returns a value as an element of the type, in the low bytes. A float rounds to nearest. An
// integer type must hold the value exactly, and Bool takes only 0 and 1.
func (d DType) Bits(value float64) (uint64, error) {
	layout, err := NewLayout(d)
	if err != nil {
		return 0, err
	}
	var data [8]byte
	element := Arg{Layout: layout, Data: data[:]}
	element.StoreFloat64(0, value)
	stored := element.LoadFloat64(0)

	var fits bool
	if d.IsFloat() {
		fits = math.IsNaN(stored) == math.IsNaN(value) // a float that has no infinity overflows to NaN
	} else {
		// The largest 64-bit integers round up to the limit as floats, so equality is not enough.
		fits = stored == value && value < d.row().limit()
	}
	if !fits {
		return 0, invalid("%v cannot hold %v", d, value)
	}
	return binary.LittleEndian.Uint64(data[:]), nil
}

// ScalarBits returns the bits of a launch's argument for a scalar of this type. The value must be
// the type's [Element], a bool for Bool, or an int that an integer type can hold. A type that is defined as one of
// those will do too.
func (d DType) ScalarBits(value any) (uint64, error) {
	row := d.row()
	switch v := value.(type) {
	case int:
		if row.holdsInt(v) {
			return uint64(v), nil
		}
	case bool:
		if row.kind == boolKind {
			return boolBits(v), nil
		}
	default:
		if row.bitsOf == nil {
			break
		}
		if bits, ok := row.bitsOf(value); ok {
			return row.extend(bits), nil
		}
		if plain, ok := row.underlying(value); ok {
			return d.ScalarBits(plain)
		}
	}
	return 0, invalid("it must be a scalar %v, not %T(%v)", d, value, value)
}

// underlying converts a value of the application's own type, such as an enum, to the type that it is defined as. A uint
// and a uintptr become a uint64.
func (r *dtypeRow) underlying(value any) (plain any, ok bool) {
	v := reflect.ValueOf(value)
	element := reflect.TypeOf(r.zero)
	if !v.IsValid() || v.Type().PkgPath() == reflect.TypeFor[F16]().PkgPath() {
		return nil, false
	}
	switch kind := v.Kind(); {
	case kind == reflect.Int:
		return int(v.Int()), true
	case kind == reflect.Bool:
		return v.Bool(), true
	case kind == reflect.Uint || kind == reflect.Uintptr:
		return v.Uint(), true
	case kind == element.Kind() && element.PkgPath() == "":
		return v.Convert(element).Interface(), true
	default:
		return nil, false
	}
}

// Load returns the element at offset as a float32, whatever its type.
func (a *Arg) Load(offset int) float32 {
	row := a.row()
	bits := a.loadBits(row, offset)
	switch {
	case a.Layout.DType() == Float32:
		return math.Float32frombits(uint32(bits))
	case row.kind == floatKind:
		return float32(row.decode(bits))
	case row.kind == signedKind:
		return float32(int64(bits))
	default:
		return float32(bits)
	}
}

// LoadFloat64 returns the element at offset as a float64, whatever its type.
func (a *Arg) LoadFloat64(offset int) float64 {
	row := a.row()
	bits := a.loadBits(row, offset)
	switch row.kind {
	case floatKind:
		return row.decode(bits)
	case signedKind:
		return float64(int64(bits))
	default:
		return float64(bits)
	}
}

// LoadInt returns the element at offset as an int64. A float is converted as [Arg.Store] converts
// it. A Uint64 keeps its bits, as in Go's own conversion; [Arg.LoadUint] gives its value.
func (a *Arg) LoadInt(offset int) int64 { return int64(a.loadInteger(Int64, offset)) }

// LoadUint is [Arg.LoadInt] for a uint64. A negative integer wraps around.
func (a *Arg) LoadUint(offset int) uint64 { return a.loadInteger(Uint64, offset) }

func (a *Arg) loadInteger(to DType, offset int) uint64 {
	row := a.row()
	bits := a.loadBits(row, offset)
	if row.kind == floatKind {
		return to.row().saturate(row.decode(bits))
	}
	return bits
}

// Text returns the element at offset in decimal, or as true or false, with nothing lost.
func (a *Arg) Text(offset int) string {
	row := a.row()
	switch {
	case row.kind == boolKind:
		return strconv.FormatBool(a.LoadUint(offset) != 0)
	case row.kind == signedKind:
		return strconv.FormatInt(a.LoadInt(offset), 10)
	case row.kind == unsignedKind:
		return strconv.FormatUint(a.LoadUint(offset), 10)
	case row.size == 8:
		return fmt.Sprint(a.LoadFloat64(offset))
	default:
		return fmt.Sprint(a.Load(offset))
	}
}

// Store writes v at offset. A narrower float rounds to nearest; an integer rounds toward zero and
// saturates, with NaN giving 0. A Bool is true unless v is zero.
func (a *Arg) Store(offset int, v float32) {
	if a.Layout.DType() == Float32 {
		a.storeBits(Float32.row(), offset, uint64(math.Float32bits(v)))
		return
	}
	a.StoreFloat64(offset, float64(v))
}

// StoreFloat64 is [Arg.Store] for a float64. For a float of fewer than 32 bits, it rounds v to
// float32 first.
func (a *Arg) StoreFloat64(offset int, v float64) {
	row := a.row()
	switch row.kind {
	case floatKind:
		a.storeBits(row, offset, row.encode(v))
	case boolKind:
		a.storeBits(row, offset, boolBits(v != 0))
	default:
		a.storeBits(row, offset, row.saturate(v))
	}
}

// StoreInt writes v at offset. A narrower integer keeps the low bits, and a Bool is true unless v
// is zero. Every float but Float64 gets v by way of float32.
func (a *Arg) StoreInt(offset int, v int64) { storeInteger(a, offset, v) }

// StoreUint is [Arg.StoreInt] for a uint64.
func (a *Arg) StoreUint(offset int, v uint64) { storeInteger(a, offset, v) }

func storeInteger[T int64 | uint64](a *Arg, offset int, v T) {
	row := a.row()
	switch {
	case row.kind == boolKind:
		a.storeBits(row, offset, boolBits(v != 0))
	case row.kind != floatKind:
		a.storeBits(row, offset, uint64(v))
	case row.size == 8:
		a.StoreFloat64(offset, float64(v))
	default:
		a.Store(offset, float32(v)) // going through float64 would round twice
	}
}

func (a *Arg) row() *dtypeRow { return a.Layout.DType().row() }

// loadBits returns the element at offset, extended to 64 bits.
func (a *Arg) loadBits(row *dtypeRow, offset int) uint64 {
	data := a.Data[offset*row.size:]
	switch row.size {
	case 1:
		return row.extend(uint64(data[0]))
	case 2:
		return row.extend(uint64(binary.LittleEndian.Uint16(data)))
	case 4:
		return row.extend(uint64(binary.LittleEndian.Uint32(data)))
	case 8:
		return binary.LittleEndian.Uint64(data)
	default:
		panic("the argument has no element type")
	}
}

// storeBits writes the low bytes of bits at offset.
func (a *Arg) storeBits(row *dtypeRow, offset int, bits uint64) {
	data := a.Data[offset*row.size:]
	switch row.size {
	case 1:
		data[0] = uint8(bits)
	case 2:
		binary.LittleEndian.PutUint16(data, uint16(bits))
	case 4:
		binary.LittleEndian.PutUint32(data, uint32(bits))
	case 8:
		binary.LittleEndian.PutUint64(data, bits)
	default:
		panic("the argument has no element type")
	}
}

// extend widens an element's bits to 64. A signed integer keeps its sign, and a Bool becomes 0 or 1.
func (r *dtypeRow) extend(bits uint64) uint64 {
	switch r.kind {
	case signedKind:
		unused := uint(64 - 8*r.size)
		return uint64(int64(bits<<unused) >> unused)
	case boolKind:
		return min(bits, 1)
	default:
		return bits
	}
}

// bounds returns the least and the greatest value of an integer type.
func (r *dtypeRow) bounds() (least int64, greatest uint64) {
	greatest = math.MaxUint64 >> uint(64-8*r.size)
	if r.kind != signedKind {
		return 0, greatest
	}
	greatest /= 2
	return -int64(greatest) - 1, greatest
}

// limit returns one more than an integer type's greatest value. That is a power of two, so it is exact.
func (r *dtypeRow) limit() float64 {
	_, greatest := r.bounds()
	return 2 * float64(greatest/2+1)
}

func (r *dtypeRow) holdsInt(v int) bool {
	if r.kind != signedKind && r.kind != unsignedKind {
		return false
	}
	least, greatest := r.bounds()
	if v < 0 {
		return int64(v) >= least
	}
	return uint64(v) <= greatest
}

// saturate rounds v toward zero, clamps it to an integer type's range, and returns its bits. NaN gives 0.
func (r *dtypeRow) saturate(v float64) uint64 {
	least, greatest := r.bounds()
	switch {
	case math.IsNaN(v):
		return 0
	case v <= float64(least):
		return uint64(least)
	case v >= float64(greatest):
		return greatest
	case v < 0:
		return uint64(int64(v))
	default:
		return uint64(v)
	}
}
