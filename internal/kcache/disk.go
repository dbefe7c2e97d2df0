package kcache

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/reprise/reprise/platform/kernel"
)

// disk is the cache's folder, or "" for none.
type disk string

// An entry is a file that holds a checksum, a line and the code. The line has the format and any entry points.
// The checksum covers the key too, so a file that is cut, corrupt or misplaced
// is only a miss.
type entry struct {
	dir  string
	name string
}

func (d disk) entry(key digest) entry { return entry{string(d), hex.EncodeToString(key[:])} }

func (e entry) read() (compiled, bool) {
	if e.dir == "" {
		return compiled{}, false
	}
	file, err := readOwn(filepath.Join(e.dir, e.name))
	if err != nil || len(file) < sha256.Size || digest(file) != sum(e.name, file[sha256.Size:]) {
		return compiled{}, false
	}
	line, data, ok := bytes.Cut(file[sha256.Size:], []byte("\n"))
	fields := strings.Split(string(line), "\t")
	return compiled{kernel.Code{Format: kernel.Format(fields[0]), Data: data}, fields[1:]}, ok
}

// maxEntryBytes is far above any compiled module.
const maxEntryBytes = 256 << 20

// readOwn refuses a file that another user could have written, since its code would run as this one.
func readOwn(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // opening a pipe would wait
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxEntryBytes || !private(info) {
		return nil, fs.ErrPermission
	}
	return io.ReadAll(file)
}

// write replaces the file in one step, so that no reader sees a part of it.
func (e entry) write(result compiled) error {
	if e.dir == "" {
		return nil
	}
	if err := os.MkdirAll(e.dir, 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(e.dir, e.name+".*")
	if err != nil {
		return err
	}
	fields := append([]string{string(result.code.Format)}, result.entries...)
	body := slices.Concat([]byte(strings.Join(fields, "\t")+"\n"), result.code.Data)
	checksum := sum(e.name, body)
	_, err = temp.Write(slices.Concat(checksum[:], body))
	err = errors.Join(err, temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), filepath.Join(e.dir, e.name))
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return disk(e.dir).prune()
}

// maxDiskBytes bounds the folder's entries.
const maxDiskBytes = 1 << 30

// prune removes the oldest entries that are over the bound. It leaves other files alone.
func (d disk) prune() error {
	files, err := os.ReadDir(string(d))
	if err != nil {
		return err
	}
	var entries []fs.FileInfo
	for _, file := range files {
		key, err := hex.DecodeString(file.Name())
		if err != nil || len(key) != sha256.Size {
			continue
		}
		info, err := file.Info()
		if err == nil { // another process may have removed it
			entries = append(entries, info)
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	var errs []error
	for _, info := range entries {
		total += info.Size()
		if total > maxDiskBytes {
			errs = append(errs, os.Remove(filepath.Join(string(d), info.Name())))
		}
	}
	return errors.Join(errs...)
}
