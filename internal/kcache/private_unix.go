//go:build unix

package kcache

import (
	"io/fs"
	"os"
	"syscall"
)

func private(file fs.FileInfo) bool {
	stat, ok := file.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid() && file.Mode()&0o022 == 0
}
