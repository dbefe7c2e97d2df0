//go:build cuda && cgo

package cuda

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/reprise/reprise/platform/kernel"
)

// A fatbin holds cubins and PTX for several architectures, any of which may be compressed.
const fatbinMagic = "\x50\xed\x55\xba"

type fatbinHeader struct {
	Magic       [4]byte
	Version     uint16
	HeaderBytes uint16
	BodyBytes   uint64
}

// checkFatbin refuses a fatbin that is shorter than it claims. The driver is given no length, and would read past the
// end.
func checkFatbin(code kernel.Code) error {
	if code.Format != kernel.Fatbin {
		return nil
	}
	if !bytes.HasPrefix(code.Data, []byte(fatbinMagic)) {
		return fmt.Errorf("%w: the code is no fatbin; nvcc --fatbin makes one", kernel.ErrInvalid)
	}
	var header fatbinHeader
	_, err := binary.Decode(code.Data, binary.LittleEndian, &header)
	body := len(code.Data) - int(header.HeaderBytes)
	if err != nil || body < 0 || header.BodyBytes > uint64(body) {
		return fmt.Errorf("%w: the fatbin is cut short", kernel.ErrInvalid)
	}
	return nil
}
