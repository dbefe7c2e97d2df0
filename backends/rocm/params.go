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
	Name string `msgpack:".name"`
	Args []struct {
		Size int    `msgpack:".size"`
		Kind string `msgpack:".value_kind"`
	} `msgpack:".args"`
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

func paramSizes(code kernel.Code, name string) (sizes []int, known bool) {
	k, known := lo.Find(kernelsIn(code), func(k kernelMetadata) bool { return k.Name == name })
	for _, arg := range k.Args {
		if !strings.HasPrefix(arg.Kind, "hidden_") { // HIP supplies those
			sizes = append(sizes, arg.Size)
		}
	}
	return sizes, known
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
