package onnx

import (
	"errors"
	"fmt"
	"iter"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// A decoder reads Protocol Buffers' wire format. It keeps its first error, after which it yields no more fields.
type decoder struct {
	err   error
	parts int
	depth int
}

var errCorrupt = errors.New("it is cut short, corrupt or not ONNX")

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// A field is one of a message's. value has a number's bits, and data the bytes of anything longer.
type field struct {
	number protowire.Number
	kind   protowire.Type
	value  uint64
	data   []byte
}

// fields yields those of a message, in order.
func (d *decoder) fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(message) > 0 && d.err == nil {
			f, length := consumeField(message)
			if length < 0 {
				d.fail(fmt.Errorf("%w: %w", errCorrupt, protowire.ParseError(length)))
				return
			}
			message = message[length:]
			if !yield(f) {
				return
			}
		}
	}
}

// consumeField returns the first field and its length, which is negative for an error.
func consumeField(message []byte) (f field, length int) {
	var head int
	f.number, f.kind, head = protowire.ConsumeTag(message)
	if head < 0 {
		return f, head
	}
	f.value, f.data, length = consumeValue(f.kind, message[head:])
	if length < 0 {
		return f, length
	}
	return f, head + length
}

func consumeValue(kind protowire.Type, data []byte) (value uint64, bytes []byte, length int) {
	switch kind {
	case protowire.VarintType:
		value, length = protowire.ConsumeVarint(data)
	case protowire.Fixed32Type:
		var bits uint32
		bits, length = protowire.ConsumeFixed32(data)
		value = uint64(bits)
	case protowire.Fixed64Type:
		value, length = protowire.ConsumeFixed64(data)
	case protowire.BytesType:
		bytes, length = protowire.ConsumeBytes(data)
	default:
		length = math.MinInt // ONNX has no groups
	}
	return value, bytes, length
}

func (d *decoder) expect(f field, kind protowire.Type) {
	if f.kind != kind {
		d.fail(fmt.Errorf("%w: field %d is of the wrong kind", errCorrupt, f.number))
	}
}

// count notes something that will take memory.
func (d *decoder) count() {
	d.parts++
	if d.parts > maxParts {
		d.fail(fmt.Errorf("it lists over %d nodes, attributes, tensors and names, which is the limit", maxParts))
	}
}

func (d *decoder) message(f field) []byte {
	d.expect(f, protowire.BytesType)
	d.count()
	return f.data
}

func (d *decoder) text(f field) string { return string(d.message(f)) }

func (d *decoder) integer(f field) int64 {
	d.expect(f, protowire.VarintType)
	return int64(f.value)
}

// numbers yields the bits of a repeated number, whether the field has one or is packed with many.
func (d *decoder) numbers(f field, kind protowire.Type) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if f.kind != protowire.BytesType {
			d.expect(f, kind)
			yield(f.value)
			return
		}
		for data := f.data; len(data) > 0 && d.err == nil; {
			value, _, length := consumeValue(kind, data)
			if length < 0 {
				d.fail(fmt.Errorf("%w: %w", errCorrupt, protowire.ParseError(length)))
				return
			}
			data = data[length:]
			if !yield(value) {
				return
			}
		}
	}
}

func (d *decoder) appendInts(list []int, f field) []int {
	for bits := range d.numbers(f, protowire.VarintType) {
		d.count()
		list = append(list, int(bits))
	}
	return list
}
