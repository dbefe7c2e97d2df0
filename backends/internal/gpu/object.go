package gpu

import (
	"bytes"
	"debug/elf"
	"fmt"
)

// ReadObject parses machine code, and checks that it is as long as it claims. A runtime
// is given no length, and would read past the end.
func ReadObject(code []byte) (*elf.File, error) {
	// CUDA 12 puts its own version where the ELF version belongs.
	const versionOffset = 20
	if len(code) >= versionOffset+4 {
		code = bytes.Clone(code)
		copy(code[versionOffset:], []byte{byte(elf.EV_CURRENT), 0, 0, 0})
	}
	file, err := elf.NewFile(bytes.NewReader(code))
	if err != nil {
		return nil, err
	}
	for _, s := range file.Sections {
		// A vendor's own kinds of section may take no room in the file.
		if s.Type != elf.SHT_NOBITS && s.Type < elf.SHT_LOOS && s.Offset+s.FileSize > uint64(len(code)) {
			return nil, fmt.Errorf("section %s runs past its end", s.Name)
		}
	}
	return file, nil
}
