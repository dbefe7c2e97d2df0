package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// maxJSONBytes is several times the largest published tokenizer.
const maxJSONBytes = 256 << 20

var (
	byteOrderMark = []byte("\ufeff")
	// lfsPointer starts the short text that Git leaves in place of a large file that it has not fetched.
	lfsPointer = []byte("version https://git-lfs.github.com/spec/")
)

func readJSON[T any](dir, name string, into *T) error {
	info, err := os.Stat(filepath.Join(dir, name))
	if err == nil && info.Size() > maxJSONBytes {
		return fmt.Errorf("%s has %d bytes; the limit is %d", name, info.Size(), maxJSONBytes)
	}
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	if bytes.HasPrefix(data, lfsPointer) {
		return fmt.Errorf("%s is a Git LFS pointer, not the file itself; run `git lfs pull` in %s", name, dir)
	}
	err = json.Unmarshal(bytes.TrimPrefix(data, byteOrderMark), into)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
