package safetensors

import (
	"fmt"
	"os"
)

// lfsPointer starts the short text that Git leaves in place of a large file that it has not fetched.
const lfsPointer = "version https://git-lfs.github.com/spec/"

// openFile opens one of a checkpoint's files, and returns its size too.
func openFile(path string) (*os.File, int64, error) {
	// This comes first because opening a named pipe would block.
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	if isLFSPointer(file) {
		_ = file.Close()
		return nil, 0, fmt.Errorf("%s is a Git LFS pointer, not the file itself; run `git lfs pull`", path)
	}
	return file, info.Size(), nil
}

func isLFSPointer(file *os.File) bool {
	start := make([]byte, len(lfsPointer))
	_, err := file.ReadAt(start, 0)
	return err == nil && string(start) == lfsPointer
}
