package architecture

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheReadmeIndexesEveryPage(t *testing.T) {
	_, index, _ := strings.Cut(string(read(t, "README.md")), "\n## Manual\n")
	for _, name := range files(t, ".md") {
		if path.Dir(name) == "docs" {
			assert.True(t, strings.Contains(index, "("+name+")"), "the README's index lacks %s", name)
		}
	}
}

// The packages that load, write and share models are listed in full. The others are listed selectively.
func TestThePyTorchPageHasARowForEachCall(t *testing.T) {
	listedInFull := []string{"dlpack", "onnx", "onnx/onnxfx", "ops", "safetensors"}
	conventional := []string{"String", "Error", "Unwrap"}
	exported := regexp.MustCompile(`(?m)^func (?:\(\w+ \*?([A-Z]\w*)\) )?([A-Z]\w*)`)
	page := string(read(t, "docs/from-pytorch.md"))
	for _, name := range files(t, ".go") {
		if !slices.Contains(listedInFull, path.Dir(name)) || strings.HasSuffix(name, "_test.go") {
			continue
		}
		for _, match := range exported.FindAllStringSubmatch(string(read(t, name)), -1) {
			owner, function := match[1], match[2]
			if owner == "" {
				owner = path.Base(path.Dir(name))
			}
			call := "`" + owner + "." + function + "`"
			listed := strings.Contains(page, call) || slices.Contains(conventional, function)
			assert.True(t, listed, "docs/from-pytorch.md has no row for %s", call)
		}
	}
}
