//go:build cuda && cgo

package cuda

import (
	"bytes"
	"encoding/binary"
	"regexp"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/kernel"
)

// paramSizes gives only the count. The driver is asked for the sizes.
func paramSizes(code kernel.Code, name string) ([]int, bool) {
	count, known := countParams(code, name)
	return make([]int, count), known
}

// countParams reads the code itself. The driver tells the count only by failing a query
// past the end, which compute-sanitizer reports as an error.
func countParams(code kernel.Code, name string) (count int, known bool) {
	if code.Format == kernel.PTX {
		text := regexp.MustCompile(`//.*`).ReplaceAll(code.Data, nil)
		entry := regexp.MustCompile(`\.entry\s+` + regexp.QuoteMeta(name) + `\s*\([^)]*\)`).Find(text)
		return bytes.Count(entry, []byte(".param")), entry != nil
	}
	file, err := gpu.ReadObject(code.Data)
	if err != nil || file.Section(".nv.info."+name) == nil {
		return 0, false
	}
	info, err := file.Section(".nv.info." + name).Data()
	if err != nil {
		return 0, false
	}

	// A record is a form, an attribute, and 16 bits that give its value or, in the sized
	// form, the length of what follows. NVIDIA does not document this, so finding no
	// parameter proves nothing.
	const sizedForm, paramAttribute = 4, 0x17
	for len(info) >= 4 {
		size := 4
		if info[0] == sizedForm {
			size += int(binary.LittleEndian.Uint16(info[2:]))
		}
		if info[1] == paramAttribute {
			count++
		}
		info = info[min(size, len(info)):]
	}
	return count, count > 0
}
