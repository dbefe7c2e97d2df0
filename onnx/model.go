// Package onnx runs trained models from ONNX files, on any backend.
//
// [Load] reads and checks a model, and needs no device. [Model.Open] puts its weights on one, and returns a [Session].
// A session's first call with new shapes records the model as a graph, and later calls replay that with one launch.
//
// A value is either known on the host or a tensor on the device. Arithmetic on shapes, and an If on it, are worked out
// while recording, and leave no kernel. What depends only on weights is computed once, at Open.
package onnx

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
)

// A Model is one that has been loaded. It is safe for concurrent use, and may be opened on many devices.
type Model struct {
	info Info
	// graph's values are numbered, and values says what is known of each.
	graph  *graph
	values []valueInfo
	// inputs has the value of each of info.Inputs.
	inputs []valueID
	// fileBytes is the size of its file and of those that hold its external data.
	fileBytes int
}

// Info describes a model.
type Info struct {
	Inputs, Outputs []Port
	// Opset is the version of ONNX's own operators that it uses.
	Opset int
	// Operators counts the nodes that the outputs need, with the model's functions written out.
	Operators map[string]int
	// Unsupported lists all that keeps it from loading.
	Unsupported []string
}

// A Port is an input or an output.
type Port struct {
	Name  string
	DType platform.DType
	Shape []Dim
	// AnyShape says that the model gives no shape.
	AnyShape bool
	// OnHost marks an input whose value decides a shape or a branch. It must be given as an [Array], and each value
	// gets a graph of its own.
	OnHost bool
}

// Dynamic is the length of a dimension that each call chooses.
const Dynamic = -1

// A Dim is one dimension of a port. A dynamic one may have a name.
type Dim struct {
	Length int
	Name   string
}

func (d Dim) String() string {
	switch {
	case d.Length != Dynamic:
		return strconv.Itoa(d.Length)
	case d.Name != "":
		return strings.Trim(quoted(d.Name), `"`)
	default:
		return "?"
	}
}

// String returns the port's name, type and shape, as in "ids" i64[batch 128].
func (p Port) String() string {
	if p.AnyShape {
		return fmt.Sprintf("%s %v[…]", quoted(p.Name), p.DType)
	}
	return fmt.Sprintf("%s %v%v", quoted(p.Name), p.DType, p.Shape)
}

// Info describes the model. The result must not be changed.
func (m *Model) Info() Info { return m.info }

// An UnsupportedError refuses a model that is sound, but needs more than this package has. errors.Is(err,
// platform.ErrUnsupported) holds.
type UnsupportedError struct{ Info Info }

func (e *UnsupportedError) Error() string {
	const shown = 20
	reasons := e.Info.Unsupported
	if len(reasons) > shown {
		reasons = append(slices.Clone(reasons[:shown]), fmt.Sprintf("and %d more", len(reasons)-shown))
	}
	return fmt.Sprintf("%v: %s", platform.ErrUnsupported, strings.Join(reasons, "; "))
}

// Unwrap returns [platform.ErrUnsupported].
func (e *UnsupportedError) Unwrap() error { return platform.ErrUnsupported }

// Load reads a model. If it has anything that is not supported, the error is an [*UnsupportedError] that names it all.
// For a file that is not a sound model, errors.Is(err, platform.ErrInvalid) holds.
//
// Weights in external data are only checked here. They must lie in the model's folder, and stay there until Open.
func Load(path string) (*Model, error) {
	m, err := load(path)
	if err != nil {
		return nil, fmt.Errorf("onnx: %s: %w", path, err)
	}
	return m, nil
}

func load(path string) (*Model, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	dir, err := folderOf(path)
	if err != nil {
		return nil, err
	}
	m, err := parse(data, dir)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", platform.ErrInvalid, err)
	case len(m.info.Unsupported) > 0:
		return nil, &UnsupportedError{m.info}
	}
	return m, nil
}

func parse(data []byte, dir *folder) (*Model, error) {
	var d decoder
	file := d.model(data)
	if d.err != nil {
		return nil, d.err
	}
	if file.graph == nil {
		return nil, fmt.Errorf("%w: it has no graph", errCorrupt)
	}
	if len(file.opsets) == 0 {
		return nil, fmt.Errorf("%w: it names no operator set", errCorrupt)
	}
	m, err := link(file, dir)
	if err != nil {
		return nil, err
	}
	if err := m.analyze(); err != nil {
		return nil, err
	}
	m.fileBytes = len(data)
	for _, file := range lo.Uniq(lo.Values(dir.found)) {
		m.fileBytes += int(file.size)
	}
	m.info.Unsupported = lo.Uniq(m.info.Unsupported)
	if len(m.info.Unsupported) == 0 {
		err = m.rewrite()
	}
	return m, errors.Join(err, m.checkWeightBytes())
}

// constantBytesLimit bounds the model's weights, and also what is computed from them.
func (m *Model) constantBytesLimit() int { return foldedBytes + foldedPerFileByte*m.fileBytes }

// checkWeightBytes refuses a model that names the same bytes so often that a small file would fill the memory.
func (m *Model) checkWeightBytes() error {
	total := 0
	for _, v := range m.values {
		if v.stored != nil {
			total += v.stored.layout.Span()
		}
	}
	if total > m.constantBytesLimit() {
		return fmt.Errorf("its weights take %d bytes, and the limit for files of its size is %d",
			total, m.constantBytesLimit())
	}
	return nil
}

// readFile reads a file that holds one message.
func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, invalid("it is not a regular file")
	case info.Size() > maxFileBytes:
		return nil, invalid("it has %d bytes; a file of ONNX's has at most %d", info.Size(), maxFileBytes)
	}
	if err := refuseLFSPointer(path); err != nil {
		return nil, fmt.Errorf("%w: %w", platform.ErrInvalid, err)
	}
	return os.ReadFile(path)
}

// refuseLFSPointer recognizes the short text that Git leaves in place of a large file that it has not fetched.
func refuseLFSPointer(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return nil // whoever reads the file reports that
	}
	defer func() { _ = file.Close() }()
	start, _ := io.ReadAll(io.LimitReader(file, 64))
	if bytes.HasPrefix(start, []byte("version https://git-lfs")) {
		return errors.New("it is a Git LFS pointer, not the file itself; run `git lfs pull`")
	}
	return nil
}
