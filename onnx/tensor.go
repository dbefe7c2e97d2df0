package onnx

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A tensorProto is a tensor that a model stores. Its data has been checked against its shape.
type tensorProto struct {
	name   string
	layout kernel.Layout
	// lacking names what it has that Reprise does not. It then has no layout.
	lacking string
	data    []byte
	// external is set if the data is in another file.
	external *externalData
}

type externalData struct {
	// location is as the model gives it, and path is where that has been found to lead.
	location, path string
	offset         int64
}

// typedFields says how each field that holds elements one by one encodes them.
var typedFields = map[protowire.Number]protowire.Type{
	4: protowire.Fixed32Type, 5: protowire.VarintType, 7: protowire.VarintType,
	10: protowire.Fixed64Type, 11: protowire.VarintType,
}

func (d *decoder) tensor(message []byte) *tensorProto {
	t := &tensorProto{}
	var shape []int
	var typeNumber int64
	var isExternal bool
	external := map[string]string{}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			shape = d.appendInts(shape, f)
		case 2:
			typeNumber = d.integer(f)
		case 8:
			t.name = d.text(f)
		case 9:
			t.data = d.message(f)
		case 13:
			d.entry(d.message(f), external)
		case 14:
			isExternal = d.integer(f) == 1
		}
	}
	var dtype kernel.DType
	dtype, t.lacking = dtypeOf(typeNumber)
	if t.lacking == "" && len(shape) > kernel.MaxRank {
		t.lacking = fmt.Sprintf("over %d dimensions", kernel.MaxRank)
	}
	if t.lacking != "" || d.err != nil {
		return t
	}

	var err error
	t.layout, err = kernel.NewLayout(dtype, shape...)
	switch {
	case err != nil:
	case isExternal:
		t.external, err = parseExternal(external, t.layout)
	default:
		if len(t.data) == 0 {
			t.data = d.typedData(message, dtype)
		}
		if len(t.data) != t.layout.Span() {
			err = fmt.Errorf("%v takes %d bytes, and it has %d", t.layout, t.layout.Span(), len(t.data))
		}
	}
	if err != nil {
		d.fail(fmt.Errorf("tensor %s: %w", quoted(t.name), err))
	}
	if t.layout.Len() == 1 {
		t.data = bytes.Clone(t.data) // an operator may keep it, and would keep the whole file with it
	}
	return t
}

// typedData gathers the elements of a tensor that lists them one by one. Each has its bits in the low bytes.
func (d *decoder) typedData(message []byte, dtype kernel.DType) (data []byte) {
	var element [8]byte
	for f := range d.fields(message) {
		kind, isTyped := typedFields[f.number]
		if !isTyped {
			continue
		}
		for bits := range d.numbers(f, kind) {
			binary.LittleEndian.PutUint64(element[:], bits)
			data = append(data, element[:dtype.Size()]...)
		}
	}
	return data
}

func (d *decoder) entry(message []byte, into map[string]string) {
	var key, value string
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			key = d.text(f)
		case 2:
			value = d.text(f)
		}
	}
	into[key] = value
}

func parseExternal(entries map[string]string, layout kernel.Layout) (*externalData, error) {
	e := &externalData{location: entries["location"]}
	if text := entries["offset"]; text != "" {
		offset, err := strconv.ParseUint(text, 10, 62)
		if err != nil {
			return nil, fmt.Errorf("the offset of its data is %s", quoted(text))
		}
		e.offset = int64(offset)
	}
	if layout.Span() > maxWeightBytes {
		return nil, fmt.Errorf("%v takes over %d bytes, which is the limit", layout, maxWeightBytes)
	}
	if length := entries["length"]; length != "" && length != strconv.Itoa(layout.Span()) {
		return nil, fmt.Errorf("%v takes %d bytes, and its length is %s", layout, layout.Span(), quoted(length))
	}
	return e, nil
}

// A folder finds the files that hold a model's external data.
type folder struct {
	path string
	// allowed has where those may really be: the model's folder and, if the model is a link, the folder that it
	// leads to. Hugging Face's cache keeps every file as a link into one such folder.
	allowed []string
	found   map[string]externalFile
}

type externalFile struct {
	path string
	size int64
}

func folderOf(modelPath string) (*folder, error) {
	modelPath, err := filepath.Abs(modelPath)
	if err != nil {
		return nil, err
	}
	dir, dirErr := filepath.EvalSymlinks(filepath.Dir(modelPath))
	target, targetErr := filepath.EvalSymlinks(modelPath)
	f := &folder{path: dir, allowed: []string{dir, filepath.Dir(target)}, found: map[string]externalFile{}}
	return f, errors.Join(dirErr, targetErr)
}

// locate checks that a tensor's external data is all there.
func (f *folder) locate(t *tensorProto) error {
	if t.external == nil || t.external.path != "" {
		return nil
	}
	location := t.external.location
	file, err := f.find(location)
	end := t.external.offset + int64(t.layout.Span())
	if err == nil && end > file.size {
		err = fmt.Errorf("it has %d bytes, and the tensor ends at %d", file.size, end)
	}
	if err != nil {
		return fmt.Errorf("the data of tensor %s is in %s: %w", quoted(t.name), quoted(location), err)
	}
	t.external.path = file.path
	return nil
}

func (f *folder) find(location string) (externalFile, error) {
	if file, ok := f.found[location]; ok {
		return file, nil
	}
	outside := errors.New("that is outside the model's folder")
	if !filepath.IsLocal(location) {
		return externalFile{}, outside
	}
	path, err := filepath.EvalSymlinks(filepath.Join(f.path, location))
	if err != nil {
		return externalFile{}, err
	}
	if !f.allows(path) {
		return externalFile{}, outside
	}
	info, err := os.Stat(path)
	if err != nil {
		return externalFile{}, err
	}
	if !info.Mode().IsRegular() {
		return externalFile{}, errors.New("that is not a regular file")
	}
	if err := refuseLFSPointer(path); err != nil {
		return externalFile{}, err
	}
	f.found[location] = externalFile{path, info.Size()}
	return f.found[location], nil
}

func (f *folder) allows(path string) bool {
	for _, dir := range f.allowed {
		relative, err := filepath.Rel(dir, path)
		if err == nil && filepath.IsLocal(relative) {
			return true
		}
	}
	return false
}

// array returns the tensor's elements. If they are external it reads them anew, into the buffer if that has room.
func (t *tensorProto) array(buffer []byte) (Array, error) {
	if t.external == nil {
		return Array{layout: t.layout, data: t.data}, nil
	}
	data, err := t.external.read(buffer, t.layout.Span())
	if err != nil {
		return Array{}, fmt.Errorf("%w: reading tensor %s from %s: %w",
			platform.ErrInvalid, quoted(t.name), quoted(t.external.location), err)
	}
	return Array{layout: t.layout, data: data}, nil
}

// read checks the file again, since it may have been replaced after Load.
func (e *externalData) read(buffer []byte, length int) ([]byte, error) {
	target, err := filepath.EvalSymlinks(e.path)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(target)
	if err != nil {
		return nil, err
	}
	if target != e.path || !info.Mode().IsRegular() || info.Size() < e.offset+int64(length) {
		return nil, errors.New("the file has changed since the model was loaded")
	}
	file, err := os.Open(e.path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if cap(buffer) < length {
		buffer = make([]byte, length)
	}
	data := buffer[:length]
	_, err = file.ReadAt(data, e.offset)
	return data, err
}
