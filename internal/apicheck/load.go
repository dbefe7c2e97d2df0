package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// A module is the packages that an outsider can import.
type module struct {
	path     string
	packages []*types.Package
}

// listedPackage is part of what "go list -json" prints.
type listedPackage struct {
	ImportPath string
	Name       string
	Export     string // the file that holds the compiled package's types
	DepOnly    bool
	GoFiles    []string
	CgoFiles   []string
	Module     struct{ Path string }
}

func (p listedPackage) isPublic() bool {
	internal := slices.Contains(strings.Split(p.ImportPath, "/"), "internal")
	onlyTests := len(p.GoFiles)+len(p.CgoFiles) == 0
	return !p.DepOnly && !internal && !onlyTests && p.Name != "main"
}

// load compiles the module in dir, and reads its types from the compiler's output.
func load(dir, tags string) (module, error) {
	var stderr bytes.Buffer
	command := exec.Command("go", "list", "-export", "-deps", "-json", "-tags", tags, "./...")
	command.Dir = dir
	command.Env = append(command.Environ(), "GOWORK=off")
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return module{}, fmt.Errorf("go list: %w\n%s", err, &stderr)
	}

	exports := map[string]string{}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})
	var loaded module
	decoder := json.NewDecoder(bytes.NewReader(output))
	for decoder.More() {
		var listed listedPackage
		err := decoder.Decode(&listed)
		if err != nil {
			return module{}, fmt.Errorf("reading go list's output: %w", err)
		}
		exports[listed.ImportPath] = listed.Export
		if !listed.isPublic() {
			continue
		}
		pkg, err := compiled.Import(listed.ImportPath)
		if err != nil {
			return module{}, err
		}
		loaded.path = listed.Module.Path
		loaded.packages = append(loaded.packages, pkg)
	}
	slices.SortFunc(loaded.packages, func(a, b *types.Package) int { return strings.Compare(a.Path(), b.Path()) })
	return loaded, nil
}
