//go:build cgo && (cuda || rocm)

package gpu

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// PackageDirs returns where conda and pip put libraries. wheel is a pattern for a folder
// under site-packages.
func PackageDirs(wheel string) []string {
	return []string{
		"$CONDA_PREFIX/lib",
		"$VIRTUAL_ENV/lib/python3*/site-packages/" + wheel,
		"$CONDA_PREFIX/lib/python3*/site-packages/" + wheel,
		"$HOME/.local/lib/python3*/site-packages/" + wheel,
		"/usr/local/lib/python3*/*-packages/" + wheel,
	}
}

// candidates returns what to hand to the dynamic loader, the best first: files in
// the user's folders, bare names for the system to find, and then files in the
// library's usual folders.
func (l Library) candidates(userDirs []string) []string {
	if l.Variable != "" {
		return []string{os.Getenv(l.Variable)}
	}
	var paths []string
	add := func(dir string) {
		for _, file := range l.Files {
			path, err := filepath.Abs(filepath.Join(dir, file))
			if err == nil && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	for _, dir := range userDirs {
		add(dir)
	}
	paths = append(paths, l.Files...)
	for _, dir := range l.usualDirs() {
		add(dir)
	}
	return paths
}

// usualDirs returns those of the library's own folders that exist.
func (l Library) usualDirs() (dirs []string) {
	for _, pattern := range l.Dirs {
		if pattern, ok := expand(pattern); ok {
			found, _ := filepath.Glob(pattern)
			dirs = append(dirs, found...)
		}
	}
	return dirs
}

// onSystemPath returns the files of that name where the system's loader usually looks.
func onSystemPath(file string) (paths []string) {
	dirs := slices.Concat(
		filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")),
		configuredDirs(),
		[]string{"/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib"},
	)
	for _, dir := range dirs {
		pattern, err := filepath.Abs(filepath.Join(dir, file))
		if err == nil {
			found, _ := filepath.Glob(pattern)
			paths = append(paths, found...)
		}
	}
	return paths
}

// configuredDirs returns the folders that packages have added to the loader's cache.
func configuredDirs() (dirs []string) {
	files, _ := filepath.Glob("/etc/ld.so.conf.d/*.conf")
	for _, file := range files {
		text, _ := os.ReadFile(file) // one that cannot be read adds none
		for line := range strings.Lines(string(text)) {
			if dir := strings.TrimSpace(line); filepath.IsAbs(dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

// expand replaces environment variables, and reports whether all were set.
func expand(pattern string) (string, bool) {
	set := true
	pattern = os.Expand(pattern, func(name string) string {
		set = set && os.Getenv(name) != ""
		return os.Getenv(name)
	})
	return pattern, set
}
