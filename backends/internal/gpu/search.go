package gpu

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// candidates returns what to hand to the dynamic loader, the best first: files in
// the user's folders, bare names for the system to find, and then files in the
// library's usual homes.
func (l Library) candidates(userDirs []string) []string {
	var paths []string
	add := func(dir string) {
		for _, file := range l.Files {
			if path, err := filepath.Abs(filepath.Join(dir, file)); err == nil && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	for _, dir := range userDirs {
		add(dir)
	}
	paths = append(paths, l.Files...)
	for _, pattern := range l.Dirs {
		if pattern, ok := expand(pattern); ok {
			dirs, _ := filepath.Glob(pattern)
			for _, dir := range dirs {
				add(dir)
			}
		}
	}
	return paths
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

// A trail is what happened at each place that a library was looked for.
type trail []attempt

type attempt struct {
	path string
	err  error
}

func (t trail) Error() string {
	lines := make([]string, len(t))
	for i, a := range t {
		lines[i] = fmt.Sprintf("%s: %s", a.path, strings.TrimPrefix(a.err.Error(), a.path+": "))
	}
	return "tried " + strings.Join(lines, "; ")
}

// Unwrap returns each attempt's error.
func (t trail) Unwrap() []error {
	errs := make([]error, len(t))
	for i, a := range t {
		errs[i] = a.err
	}
	return errs
}
