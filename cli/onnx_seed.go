package cli

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform/kernel"
)

// maxSeededBytes bounds an input that bench makes, so that a mistyped length is an error and not a crash.
const maxSeededBytes = 4 << 30

// benchInputs returns an array for each input: from its file, filled with its number, or else seeded.
func benchInputs(ports []onnx.Port, dimFlags, inputFlags []string) (map[string]onnx.Array, error) {
	lengths, err := parseDimFlags(ports, dimFlags)
	if err != nil {
		return nil, err
	}
	given, err := parseInputFlags(ports, inputFlags)
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(1, 2))
	arrays := map[string]onnx.Array{}
	for _, port := range ports {
		text, isGiven := given[port.Name]
		switch {
		case isGiven && isNumber(text):
			arrays[port.Name], err = lengths.filled(port, text)
		case isGiven:
			arrays[port.Name], err = readArrayFile(text)
		case port.OnHost:
			err = usageErrorf("its value decides a shape or a branch, so give it with --input NAME=NUMBER or NAME=FILE")
		case port.AnyShape:
			err = usageErrorf("the model gives it no shape, so give it with --input NAME=FILE")
		case port.DType == kernel.Bool || strings.Contains(strings.ToLower(port.Name), "mask"):
			arrays[port.Name], err = lengths.filled(port, "1")
		case port.DType.IsFloat():
			arrays[port.Name], err = lengths.generate(port, func() (uint64, error) {
				return port.DType.Bits(random.Float64()*2 - 1)
			})
		default:
			// Only 0 is an index into every table. Some models have a single token type.
			arrays[port.Name], err = lengths.filled(port, "0")
		}
		if err != nil {
			return nil, fmt.Errorf("input %v: %w", port, err)
		}
	}
	return arrays, nil
}

func isNumber(text string) bool {
	_, err := strconv.ParseFloat(text, 64)
	return err == nil
}

// dimLengths has the lengths of dynamic dimensions, each by its name or by its axisKey.
type dimLengths map[string]int

// axisKey is how --dim refers to one dimension of one input.
func axisKey(port onnx.Port, axis int) string { return fmt.Sprintf("%s:%d", port.Name, axis) }

func parseDimFlags(ports []onnx.Port, flags []string) (dimLengths, error) {
	var known []string
	for _, port := range ports {
		for axis, dim := range port.Shape {
			if dim.Length == onnx.Dynamic {
				known = append(known, dim.Name, axisKey(port, axis))
			}
		}
	}
	known = lo.Uniq(lo.Compact(known))

	lengths := dimLengths{}
	for _, flag := range flags {
		split := strings.LastIndex(flag, "=")
		length, err := strconv.Atoi(flag[split+1:])
		if split < 0 || err != nil || length < 0 {
			return nil, usageErrorf("--dim %q must be NAME=N, where N is a whole number", flag)
		}
		name := flag[:split]
		if !slices.Contains(known, name) {
			return nil, usageErrorf("--dim: the model has no dynamic dimension %q; it has %q", name, known)
		}
		if lo.HasKey(lengths, name) {
			return nil, usageErrorf("--dim gives %q twice", name)
		}
		lengths[name] = length
	}
	return lengths, nil
}

func (lengths dimLengths) shapeOf(port onnx.Port) ([]int, error) {
	var shape []int
	var missing []string
	for axis, dim := range port.Shape {
		key := axisKey(port, axis)
		if dim.Name != "" && !lo.HasKey(lengths, key) {
			key = dim.Name
		}
		switch {
		case dim.Length != onnx.Dynamic:
			shape = append(shape, dim.Length)
		case lo.HasKey(lengths, key):
			shape = append(shape, lengths[key])
		default:
			missing = append(missing, fmt.Sprintf("--dim %q", key+"=N"))
		}
	}
	if len(missing) > 0 {
		return nil, usageErrorf("each dynamic dimension needs a length: add %s", strings.Join(lo.Uniq(missing), " "))
	}
	return shape, nil
}

// generate returns an array for a port, and calls next for the bits of each element.
func (lengths dimLengths) generate(port onnx.Port, next func() (uint64, error)) (onnx.Array, error) {
	shape, err := lengths.shapeOf(port)
	if err != nil {
		return onnx.Array{}, err
	}
	layout, err := kernel.NewLayout(port.DType, shape...)
	if err != nil {
		return onnx.Array{}, usageError{err}
	}
	if layout.Span() > maxSeededBytes {
		return onnx.Array{}, usageErrorf("%v is over the limit of %d GiB", layout, maxSeededBytes>>30)
	}
	data := make([]byte, layout.Span())
	var encoded [8]byte
	for element := range slices.Chunk(data, port.DType.Size()) {
		bits, err := next()
		if err != nil {
			return onnx.Array{}, err
		}
		binary.LittleEndian.PutUint64(encoded[:], bits)
		copy(element, encoded[:])
	}
	return arrayTypes[port.DType].fromBytes(data, shape), nil
}

// filled returns an array for a port, with the same number in every element.
func (lengths dimLengths) filled(port onnx.Port, number string) (onnx.Array, error) {
	bits, err := numberBits(port.DType, number)
	if err != nil {
		return onnx.Array{}, usageErrorf("it cannot hold %s", number)
	}
	return lengths.generate(port, func() (uint64, error) { return bits, nil })
}

// numberBits parses an integer as such, since a float64 would round a large one.
func numberBits(dtype kernel.DType, number string) (uint64, error) {
	switch {
	case dtype.IsFloat():
		value, err := strconv.ParseFloat(number, 64)
		if err != nil {
			return 0, err
		}
		return dtype.Bits(value)
	case dtype == kernel.Bool:
		return strconv.ParseUint(number, 10, 1)
	case dtype.IsSigned():
		value, err := strconv.ParseInt(number, 10, 8*dtype.Size())
		return uint64(value), err
	default:
		return strconv.ParseUint(number, 10, 8*dtype.Size())
	}
}
