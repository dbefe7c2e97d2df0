package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// A file has three parts: the header's length, the header, and the data of all the tensors.
const (
	// lengthBytes is the size of the first part, a little-endian integer.
	lengthBytes = 8
	// maxHeaderBytes is the format's own limit.
	maxHeaderBytes = 100_000_000
	// metadataKey is the one key in the header's JSON object that is not a tensor's name.
	metadataKey = "__metadata__"
)

// A header is what a file says about its contents.
type header struct {
	tensors  []storedTensor
	metadata map[string]string
}

// readHeader reads and checks the header of a file of that size.
func readHeader(file *os.File, size int64) (*header, error) {
	length, err := readHeaderLength(file, size)
	if err != nil {
		return nil, err
	}
	h, err := decodeHeader(io.NewSectionReader(file, lengthBytes, length))
	if err != nil {
		return nil, fmt.Errorf("%s has an invalid header: %w", file.Name(), err)
	}
	dataStart := lengthBytes + length
	err = checkOffsets(h.tensors, size-dataStart)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	for i := range h.tensors {
		h.tensors[i].dataStart = dataStart
	}
	return h, nil
}

// readHeaderLength returns the length of a header that is within the limit and within the file.
func readHeaderLength(file *os.File, size int64) (int64, error) {
	path := file.Name()
	if size < lengthBytes {
		return 0, fmt.Errorf("%s is cut short or not safetensors: it has only %d bytes", path, size)
	}
	// The format has no magic number, but the byte after the length is always the header's opening brace.
	start := make([]byte, min(size, lengthBytes+1))
	_, err := file.ReadAt(start, 0)
	if err != nil {
		return 0, fmt.Errorf("reading the start of %s: %w", path, err)
	}
	if size > lengthBytes && start[lengthBytes] != '{' {
		return 0, fmt.Errorf("%s is not safetensors: it does not start with a length and a JSON header", path)
	}
	length := binary.LittleEndian.Uint64(start)
	if length > maxHeaderBytes {
		return 0, fmt.Errorf("%s: header too large: it claims %d bytes; the limit is %d", path, length, maxHeaderBytes)
	}
	if int64(length) > size-lengthBytes {
		return 0, fmt.Errorf("%s is cut short: it ends within its header of %d bytes", path, length)
	}
	return int64(length), nil
}

// decodeHeader decodes the JSON a key at a time, because decoding it into a map would hide a repeated key.
func decodeHeader(text io.Reader) (*header, error) {
	decoder := json.NewDecoder(text)
	_, err := decoder.Token() // the opening brace
	if err != nil {
		return nil, err
	}
	h := new(header)
	seen := map[string]bool{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		key, _ := token.(string) // the decoder refuses a key of any other type
		if seen[key] {
			return nil, fmt.Errorf("%q appears twice", key)
		}
		seen[key] = true
		err = h.decodeValue(decoder, key)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", key, err)
		}
	}
	_, err = decoder.Token() // the closing brace
	if err != nil {
		return nil, err
	}
	_, err = decoder.Token()
	if !errors.Is(err, io.EOF) {
		return nil, errors.New("its JSON object is followed by more than white space")
	}
	return h, nil
}

// decodeValue adds the decoder's next value, which is that of key, to the header.
func (h *header) decodeValue(decoder *json.Decoder, key string) error {
	if key == metadataKey {
		return decoder.Decode(&h.metadata)
	}
	var entry json.RawMessage
	err := decoder.Decode(&entry)
	if err != nil {
		return err
	}
	t, err := parseTensor(key, entry)
	if err != nil {
		return err
	}
	h.tensors = append(h.tensors, t)
	return nil
}

// checkOffsets sorts the tensors by offset, and checks that each byte of the data belongs to exactly one of them, as
// the format requires.
func checkOffsets(tensors []storedTensor, dataBytes int64) error {
	slices.SortStableFunc(tensors, func(a, b storedTensor) int {
		return cmp.Or(cmp.Compare(a.begin, b.begin), cmp.Compare(a.end, b.end))
	})
	var previous storedTensor
	for _, t := range tensors {
		switch {
		case t.end > dataBytes:
			return fmt.Errorf("the file is cut short: tensor %q ends at byte %d of the data, which has only %d",
				t.name, t.end, dataBytes)
		case t.begin < previous.end:
			return fmt.Errorf("tensors %q and %q overlap", previous.name, t.name)
		case t.begin > previous.end:
			return fmt.Errorf("the %d bytes before tensor %q belong to no tensor", t.begin-previous.end, t.name)
		}
		previous = t
	}
	if previous.end < dataBytes {
		return fmt.Errorf("the last %d bytes belong to no tensor", dataBytes-previous.end)
	}
	return nil
}
