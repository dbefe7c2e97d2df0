//go:build cgo && (cuda || rocm)

package gpu

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A run-time compiler has no C library, and the host's does not compile for a GPU. These files stand for it.
//
//go:embed std/*.h
var standardFiles embed.FS

// standardPrefix gives the files names that no header of the user's can hide.
const standardPrefix = "reprise/std/"

// standardNames has the names by which source includes each file.
var standardNames = map[string][]string{
	"assert.h": {"assert.h", "cassert"},
	"float.h":  {"float.h", "cfloat"},
	"limits.h": {"limits.h", "climits"},
	"math.h":   {"math.h", "cmath"},
	"quiet.h":  nil,
	"stddef.h": {"stddef.h", "cstddef", "stdbool.h"},
	"stdint.h": {"stdint.h", "cstdint", "inttypes.h", "cinttypes"},
	"stdlib.h": {"stdlib.h", "cstdlib", "stdio.h", "cstdio", "string.h", "cstring"},
	"types.h":  {"sys/types.h"},
}

// standardHeaders returns each header's text by its name. The caller must not change the result.
var standardHeaders = sync.OnceValue(func() map[string]string {
	headers := map[string]string{}
	for file, names := range standardNames {
		text, _ := standardFiles.ReadFile("std/" + file) // they are embedded
		headers[standardPrefix+file] = string(text)
		for _, name := range names {
			headers[name] = "#include <" + standardPrefix + file + ">\n"
		}
	}
	return headers
})

// implicitHeaders are those that nvcc includes unasked. Each has a pattern for a log that misses one of its names.
var implicitHeaders = []struct {
	file      string
	undefined *regexp.Regexp
}{
	{"stdint.h", undefined(`u?int(_fast|_least)?(\d+|ptr|max)_t|U?INT\d+_(MIN|MAX|C)|SIZE_MAX`)},
	{"math.h", undefined(`INFINITY|NAN|HUGE_VALF?|M_(E|PI(_[24])?|[12]_PI|2_SQRTPI|SQRT(1_)?2|LN2|LN10|LOG(2|10)E)`)},
	{"float.h", undefined(`(FLT|DBL)_(MIN|MAX|EPSILON)`)},
	{"limits.h", undefined(`CHAR_BIT|[SU]?(CHAR|SHRT|INT|LONG|LLONG)_(MIN|MAX)`)},
	{"stddef.h", undefined(`NULL|offsetof`)},
	{"assert.h", undefined(`assert`)},
	{"types.h", undefined(`ushort|uint|ulong`)},
}

// undefined matches NVRTC's messages for those names, and hipRTC's.
func undefined(names string) *regexp.Regexp {
	return regexp.MustCompile(`identifier "(` + names + `)" is undefined|(identifier|type name) '(` + names + `)'`)
}

// readsDisk reports whether the program may include something that it does not bring along.
func readsDisk(p driver.Program) bool {
	isOutside := func(text string) bool { return includesOther(text, p.Headers) }
	return len(p.Options) > 0 || isOutside(string(p.Source)) || slices.ContainsFunc(lo.Values(p.Headers), isOutside)
}

// includesOther reports whether text has an #include of anything but those headers and Reprise's.
func includesOther(text string, headers map[string]string) bool {
	for line := range strings.Lines(text) {
		directive, found := strings.CutPrefix(strings.TrimSpace(line), "#")
		if !found {
			continue
		}
		operand, found := strings.CutPrefix(strings.TrimSpace(directive), "include")
		if !found {
			continue
		}
		name := strings.TrimLeft(operand, " \t\"<")
		name = name[:max(strings.IndexAny(name, `">`), 0)]
		if name != kernel.HeaderName && headers[name] == "" {
			return true
		}
	}
	return false
}

// HeaderFingerprint changes when a header of the vendor's or of Reprise's that the program may use does.
func (c *Compiler) HeaderFingerprint(p driver.Program) string {
	if !readsDisk(p) {
		return standardSum()
	}
	return fmt.Sprintf("%s %s %q %q", standardSum(), c.headerSum(), c.dialect.Substitutes, c.dialect.Replacements)
}

var standardSum = sync.OnceValue(func() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, standardHeaders()))) // a map is printed in order
})

// sumFiles covers the path, size and time of each file in the folders. A toolkit's headers are too large to read in
// every process.
func sumFiles(dirs []string) string {
	hash := sha256.New()
	visited := map[string]bool{}
	for _, dir := range dirs {
		sumTree(hash, dir, visited)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// sumTree follows links, as a compiler does. What cannot be read here cannot be included either.
func sumTree(hash io.Writer, root string, visited map[string]bool) {
	root, err := filepath.EvalSymlinks(root)
	if err != nil || visited[root] {
		return
	}
	visited[root] = true
	_ = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
		case info.Mode()&fs.ModeSymlink != 0:
			sumTree(hash, path, visited)
		case !info.IsDir():
			_, _ = fmt.Fprintln(hash, path, info.Size(), info.ModTime().UnixNano())
		}
		return nil
	})
}

// DirWith returns the first of the folders that has the header, or "".
func DirWith(header string, dirs []string) string {
	dir, _ := lo.Find(dirs, func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, header))
		return err == nil
	})
	return dir
}
