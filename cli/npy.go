package cli

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform/kernel"
)

// A .npy file has npyMagic, two bytes of version, the header's length, the header, and then the elements.
// The header is a Python dictionary, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
const npyMagic = "\x93NUMPY"

var (
	npyTypePattern  = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([^'"]+)['"]`)
	npyOrderPattern = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShapePattern = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

type npyHeader struct {
	layout    kernel.Layout
	bigEndian bool
	// fortranOrder says that the first index changes fastest, rather than the last.
	fortranOrder bool
}

func readNPY(path string) (onnx.Array, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return onnx.Array{}, err
	}
	array, err := decodeNPY(file)
	if err != nil {
		return onnx.Array{}, fmt.Errorf("%s: %w", path, err)
	}
	return array, nil
}

func decodeNPY(file []byte) (onnx.Array, error) {
	text, data, err := splitNPY(file)
	if err != nil {
		return onnx.Array{}, err
	}
	header, err := parseNPYHeader(text)
	if err != nil {
		return onnx.Array{}, err
	}
	layout := header.layout
	if len(data) != layout.Span() {
		return onnx.Array{}, fmt.Errorf("%v takes %d bytes, and the file has %d", layout, layout.Span(), len(data))
	}
	if header.bigEndian {
		for element := range slices.Chunk(data, layout.DType().Size()) {
			slices.Reverse(element)
		}
	}
	if header.fortranOrder {
		data = toRowMajor(data, layout)
	}
	return arrayTypes[layout.DType()].fromBytes(data, layout.Shape()), nil
}

func splitNPY(file []byte) (header string, data []byte, err error) {
	rest, isNPY := bytes.CutPrefix(file, []byte(npyMagic))
	if !isNPY {
		return "", nil, errors.New("it is not a NumPy .npy file")
	}
	cutShort := errors.New("the file ends inside its header")
	if len(rest) < 6 {
		return "", nil, cutShort
	}
	var length int
	switch version := rest[0]; version {
	case 1:
		length = int(binary.LittleEndian.Uint16(rest[2:]))
		rest = rest[4:]
	case 2, 3:
		length = int(binary.LittleEndian.Uint32(rest[2:]))
		rest = rest[6:]
	default:
		return "", nil, fmt.Errorf("it is in version %d of the .npy format, and only 1 to 3 are known", version)
	}
	if length > len(rest) {
		return "", nil, cutShort
	}
	return string(rest[:length]), rest[length:], nil
}

func parseNPYHeader(text string) (npyHeader, error) {
	typeMatch := npyTypePattern.FindStringSubmatch(text)
	orderMatch := npyOrderPattern.FindStringSubmatch(text)
	shapeMatch := npyShapePattern.FindStringSubmatch(text)
	if typeMatch == nil || orderMatch == nil || shapeMatch == nil {
		return npyHeader{}, fmt.Errorf("its header is not that of a plain array: %.200q", strings.TrimSpace(text))
	}
	byteOrder, code := typeMatch[1], typeMatch[2]
	dtype, known := lo.FindKeyBy(arrayTypes, func(_ kernel.DType, t arrayType) bool { return t.numpy == code })
	if !known {
		return npyHeader{}, fmt.Errorf("its type is %.20q, and must be bool, an integer, or a float of 16 to 64 bits",
			byteOrder+code)
	}
	var shape []int
	for field := range strings.FieldsSeq(strings.ReplaceAll(shapeMatch[1], ",", " ")) {
		length, err := strconv.Atoi(strings.TrimSuffix(field, "L")) // Python 2 writes 3 as 3L
		if err != nil {
			return npyHeader{}, fmt.Errorf("its shape has %.30q, which is not a length", field)
		}
		shape = append(shape, length)
	}
	layout, err := kernel.NewLayout(dtype, shape...)
	if err != nil {
		return npyHeader{}, fmt.Errorf("its shape cannot be used: %w", err)
	}
	return npyHeader{layout: layout, bigEndian: byteOrder == ">", fortranOrder: orderMatch[1] == "True"}, nil
}

// toRowMajor reorders elements that are in Fortran order.
func toRowMajor(data []byte, layout kernel.Layout) []byte {
	size := layout.DType().Size()
	shape := layout.Shape()
	strides := layout.Strides()
	reordered := make([]byte, len(data))
	for source := range layout.Len() {
		target := 0
		remaining := source
		for d, length := range shape {
			target += remaining % length * strides[d]
			remaining /= length
		}
		copy(reordered[target*size:], data[source*size:(source+1)*size])
	}
	return reordered
}

// writeNPY writes an array of a type that NumPy has.
func writeNPY(path string, array onnx.Array) error {
	layout := array.Layout()
	elementType := arrayTypes[layout.DType()]
	data, err := elementType.toBytes(array)
	if err != nil {
		return err
	}
	lengths := lo.Map(layout.Shape(), func(length, _ int) string { return fmt.Sprintf("%d,", length) })
	header := fmt.Sprintf("{'descr': '<%s', 'fortran_order': False, 'shape': (%s), }",
		elementType.numpy, strings.Join(lengths, " "))

	// Spaces and a newline end the header, so that the elements start at a multiple of 64 bytes.
	const alignment = 64
	const version = "\x01\x00"
	unpadded := len(npyMagic) + len(version) + 2 + len(header) + len("\n")
	header += strings.Repeat(" ", alignment-unpadded%alignment) + "\n"

	file := []byte(npyMagic + version)
	file = binary.LittleEndian.AppendUint16(file, uint16(len(header)))
	file = append(file, header...)
	file = append(file, data...)
	return os.WriteFile(path, file, 0o666)
}
