//go:build rocm && cgo

package rocm

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"strings"

	"github.com/samber/lo"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/kernel"
)

// kernelMetadata is the part of a code object's MessagePack note that lists one kernel's arguments.
type kernelMetadata struct {
	Name string        `msgpack:".name"`
	Args []argMetadata `msgpack:".args"`
}

type argMetadata struct {
	Size   int    `msgpack:".size"`
	Offset int    `msgpack:".offset"`
	Kind   string `msgpack:".value_kind"`
}

// kernelsIn reads the code's own metadata, since HIP has no call for it. It cannot read a compressed bundle.
func kernelsIn(code kernel.Code) (kernels []kernelMetadata) {
	file, err := gpu.ReadObject(unbundle(code.Data))
	if err != nil {
		return nil
	}
	for _, note := range metadataNotes(file) {
		var metadata struct {
			Kernels []kernelMetadata `msgpack:"amdhsa.kernels"`
		}
		if msgpack.Unmarshal(note, &metadata) == nil {
			kernels = append(kernels, metadata.Kernels...)
		}
	}
	return kernels
}

func entries(code kernel.Code) []string {
	return lo.Map(kernelsIn(code), func(k kernelMetadata, _ int) string { return k.Name })
}

// paramsOf leaves out the hidden arguments, which HIP supplies.
func paramsOf(code kernel.Code, name string) (params []argMetadata, known bool) {
	k, known := lo.Find(kernelsIn(code), func(k kernelMetadata) bool { return k.Name == name })
	return lo.Reject(k.Args, func(arg argMetadata, _ int) bool { return strings.HasPrefix(arg.Kind, "hidden_") }), known
}

func paramSizes(code kernel.Code, name string) (sizes []int, known bool) {
	params, known := paramsOf(code, name)
	return lo.Map(params, func(arg argMetadata, _ int) int { return arg.Size }), known
}

func paramOffsets(code kernel.Code, name string) []int {
	params, _ := paramsOf(code, name)
	return lo.Map(params, func(arg argMetadata, _ int) int { return arg.Offset })
}

// unbundle returns the first code object in what "hipcc --genco" makes, and any other code as it is. A bundle has one
// for each architecture, from the same source.
func unbundle(code []byte) []byte {
	if !bytes.HasPrefix(code, []byte("__CLANG_OFFLOAD_BUNDLE__")) {
		return code
	}
	return code[max(bytes.Index(code, []byte(elf.ELFMAG)), 0):]
}

// metadataNotes returns the contents of the file's NT_AMDGPU_METADATA notes.
func metadataNotes(file *elf.File) (notes [][]byte) {
	const metadataType = 32
	padded := func(size uint32) int { return (int(size) + 3) &^ 3 }
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_NOTE {
			continue
		}
		data, _ := io.ReadAll(segment.Open()) // a short read leaves a note that does not parse
		rest := bytes.NewBuffer(data)
		var header struct{ NameSize, ContentSize, Type uint32 }
		for binary.Read(rest, binary.LittleEndian, &header) == nil {
			rest.Next(padded(header.NameSize))
			content := rest.Next(padded(header.ContentSize))
			if header.Type == metadataType {
				notes = append(notes, content)
			}
		}
	}
	return notes
}
