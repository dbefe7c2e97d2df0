//go:build cuda && cgo

package cuda

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"regexp"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/kernel"
)

// entries lists the kernels of PTX, of a cubin, or of a fatbin's first cubin if that is not compressed.
func entries(code kernel.Code) (names []string) {
	cubinStart := bytes.Index(code.Data, []byte(elf.ELFMAG))
	switch {
	case cubinStart >= 0:
		return entriesInCubin(code.Data[cubinStart:])
	case bytes.HasPrefix(code.Data, []byte(fatbinMagic)):
		return nil
	}
	for _, match := range regexp.MustCompile(`\.entry\s+([\w$]+)`).FindAllSubmatch(uncommented(code.Data), -1) {
		names = append(names, string(match[1]))
	}
	return names
}

func entriesInCubin(cubin []byte) (names []string) {
	const entryFlag = 0x10 // STO_CUDA_ENTRY
	file, err := gpu.ReadObject(cubin)
	if err != nil {
		return nil
	}
	symbols, _ := file.Symbols() // code without any lists none
	for _, symbol := range symbols {
		if elf.ST_TYPE(symbol.Info) == elf.STT_FUNC && symbol.Other&entryFlag != 0 {
			names = append(names, symbol.Name)
		}
	}
	return names
}

// paramSizes gives only the count. The driver is asked for the sizes.
func paramSizes(code kernel.Code, name string) ([]int, bool) {
	count, known := countParams(code, name)
	return make([]int, count), known
}

// countParams reads the code itself. The driver tells the count only by failing a query past the end, which
// compute-sanitizer reports as an error. Like the driver, it goes by the bytes and not by their label.
func countParams(code kernel.Code, name string) (count int, known bool) {
	cubinStart := bytes.Index(code.Data, []byte(elf.ELFMAG))
	switch {
	case cubinStart >= 0:
		return countInCubin(code.Data[cubinStart:], name)
	case bytes.HasPrefix(code.Data, []byte(fatbinMagic)):
		return 0, false
	default:
		pattern := regexp.MustCompile(`\.entry\s+` + regexp.QuoteMeta(name) + `\s*\([^)]*\)`)
		entry := pattern.Find(uncommented(code.Data))
		return bytes.Count(entry, []byte(".param")), entry != nil
	}
}

func countInCubin(cubin []byte, name string) (count int, known bool) {
	file, err := gpu.ReadObject(cubin)
	if err != nil || file.Section(".nv.info."+name) == nil {
		return 0, false
	}
	info, err := file.Section(".nv.info." + name).Data()
	if err != nil {
		return 0, false
	}

	// A record is a form, an attribute, and 16 bits that give its value or, in the sized
	// form, the length of what follows. NVIDIA does not document this, so finding no
	// parameter proves nothing. A kernel with over 4 KiB of parameters has the second attribute.
	const sizedForm, paramAttribute, largeParamAttribute = 4, 0x17, 0x45
	for len(info) >= 4 {
		size := 4
		if info[0] == sizedForm {
			size += int(binary.LittleEndian.Uint16(info[2:]))
		}
		if info[1] == paramAttribute || info[1] == largeParamAttribute {
			count++
		}
		info = info[min(size, len(info)):]
	}
	return count, count > 0
}
