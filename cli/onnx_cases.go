package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/onnx"
)

// An ONNX test folder has the model's file, and a folder of numbered inputs and outputs for each data set.
const (
	modelFile     = "model.onnx"
	dataSetPrefix = "test_data_set_"
)

// A testCase is one ONNX test folder.
type testCase struct{ name, dir string }

// findCases takes test folders, and folders of them. A case is named after its folder, or by its whole path if
// another has the same name.
func findCases(dirs []string) ([]testCase, error) {
	var paths []string
	for _, dir := range dirs {
		found, err := caseFolders(dir)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("%s has no cases: neither it nor a folder in it has a %s", dir, modelFile)
		}
		paths = append(paths, found...)
	}
	paths = lo.Uniq(paths)
	uses := lo.CountValuesBy(paths, filepath.Base)
	return lo.Map(paths, func(path string, _ int) testCase {
		name := filepath.Base(path)
		return testCase{name: lo.Ternary(uses[name] > 1, path, name), dir: path}
	}), nil
}

func caseFolders(dir string) ([]string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if isCaseFolder(dir) {
		return []string{dir}, nil
	}
	children, err := listFolder(dir, "", "")
	return lo.Filter(children, func(child string, _ int) bool { return isCaseFolder(child) }), err
}

// isCaseFolder also accepts a folder that has data and no model, so that it fails instead of going unnoticed.
func isCaseFolder(dir string) bool {
	return lo.SomeBy([]string{modelFile, dataSetPrefix + "0"}, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}

// listFolder returns the paths of a folder's entries whose names have that prefix and suffix.
func listFolder(dir, prefix, suffix string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	return lo.FilterMap(entries, func(entry os.DirEntry, _ int) (string, bool) {
		name := entry.Name()
		return filepath.Join(dir, name), strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix)
	}), err
}

// readNumbered reads a data set's file for each port, by position. kind is "input" or "output".
func readNumbered(dataSet, kind string, ports []onnx.Port) ([]onnx.Array, error) {
	files, err := listFolder(dataSet, kind+"_", ".pb")
	if err != nil {
		return nil, err
	}
	if len(files) != len(ports) {
		return nil, fmt.Errorf("it has %d %s files, and the model's %ss are %v", len(files), kind, kind, ports)
	}
	arrays := make([]onnx.Array, len(ports))
	for i := range ports {
		arrays[i], _, err = onnx.ReadArray(filepath.Join(dataSet, fmt.Sprintf("%s_%d.pb", kind, i)))
		if err != nil {
			return nil, err
		}
	}
	return arrays, nil
}
