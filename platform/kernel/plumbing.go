package kernel

import (
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// Plumbing is the code that a site never names, because Reprise's user did not write it: the
// library's own packages, and the general ones through which they call their own functions.

// modulePrefix is the module's path and a slash. It is derived, so that it holds in a fork.
var modulePrefix = strings.TrimSuffix(reflect.TypeFor[Site]().PkgPath(), "platform/kernel")

// userFolders are the module's top-level folders whose code uses the library as a user's does.
var userFolders = []string{"bench", "cli", "cmd", "conformance", "examples"}

// plumbingByPC maps a program counter to whether it is in plumbing, since naming its function on every
// launch would be slow. It has at most one entry for each call in the program's code.
var plumbingByPC sync.Map

func inPlumbing(pc uintptr) bool {
	if plumbing, known := plumbingByPC.Load(pc); known {
		return plumbing.(bool)
	}
	plumbing := isPlumbing(frameAt(pc))
	plumbingByPC.Store(pc, plumbing)
	return plumbing
}

func isPlumbing(frame runtime.Frame) bool {
	if strings.HasSuffix(frame.File, "_test.go") {
		return false
	}
	pkg := packageOf(frame.Function)
	if inside, ours := strings.CutPrefix(pkg, modulePrefix); ours {
		folder, _, _ := strings.Cut(inside, "/")
		return !slices.Contains(userFolders, folder)
	}
	return pkg == "github.com/samber/lo" || isStandard(pkg)
}

// packageOf returns the import path in a function's full name, such as "net/http.(*Server).Serve".
func packageOf(function string) string {
	name := strings.LastIndexByte(function, '/') + 1
	last, _, _ := strings.Cut(function[name:], ".")
	return function[:name] + last
}

// isStandard reports whether a package is in the standard library, the runtime included. Such a path
// has no dot in its first element. A user's may have none either, but is then in one of the program's modules.
func isStandard(pkg string) bool {
	first, _, _ := strings.Cut(pkg, "/")
	if pkg == "main" || strings.ContainsAny(first, ".%") { // a function's name escapes some dots as %2e
		return false
	}
	modules := programModules()
	if len(modules) == 0 {
		return first == "runtime" // the program was built without modules, so only this is certain
	}
	return !slices.ContainsFunc(modules, func(module string) bool { return strings.HasPrefix(pkg+"/", module+"/") })
}

// programModules returns the paths of the modules that the program was built from.
var programModules = sync.OnceValue(func() (paths []string) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return nil
	}
	for _, module := range append(info.Deps, &info.Main) {
		if module.Path != "" {
			paths = append(paths, module.Path)
		}
	}
	return paths
})
