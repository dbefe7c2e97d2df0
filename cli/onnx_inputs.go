package cli

import (
	"path/filepath"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/onnx"
)

// parseInputFlags returns what follows NAME= in each --input, by the input's name.
func parseInputFlags(ports []onnx.Port, flags []string) (map[string]string, error) {
	values := map[string]string{}
	for _, flag := range flags {
		// Both a name and a path may contain "=", so the longest name that fits is the one meant.
		fitting := lo.Filter(ports, func(p onnx.Port, _ int) bool { return strings.HasPrefix(flag, p.Name+"=") })
		if len(fitting) == 0 {
			return nil, usageErrorf("--input %q must start with an input's name and \"=\"; the model takes %v",
				flag, ports)
		}
		name := lo.MaxBy(fitting, func(a, b onnx.Port) bool { return len(a.Name) > len(b.Name) }).Name
		if lo.HasKey(values, name) {
			return nil, usageErrorf("--input gives %q twice", name)
		}
		values[name] = strings.TrimPrefix(flag, name+"=")
	}
	return values, nil
}

func readArrayFile(path string) (onnx.Array, error) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".npy":
		return readNPY(path)
	case ".pb":
		array, _, err := onnx.ReadArray(path)
		return array, err
	default:
		return onnx.Array{}, usageErrorf("%q is not a .npy or .pb file", path)
	}
}
