package version

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachKindOfBuild(t *testing.T) {
	checkout := []debug.BuildSetting{{Key: "vcs.revision", Value: "abc123"}, {Key: "vcs.modified", Value: "true"}}
	service := func(reprise debug.Module) debug.BuildInfo {
		reprise.Path = module
		return debug.BuildInfo{
			Main:     debug.Module{Path: "example.com/service", Version: "v9.0.0"},
			Deps:     []*debug.Module{{Path: "example.com/other", Version: "v8.0.0"}, &reprise},
			Settings: checkout,
		}
	}
	fork := &debug.Module{Path: "example.com/fork", Version: "v0.2.1"}
	folder := &debug.Module{Path: "../r"}
	for want, build := range map[string]debug.BuildInfo{
		"v0.2.0":                           {Main: debug.Module{Path: module, Version: "v0.2.0"}},
		"(devel), commit abc123, modified": {Main: debug.Module{Path: module}, Settings: checkout},
		"v0.1.0":                           service(debug.Module{Version: "v0.1.0"}),
		"v0.2.1, from example.com/fork":    service(debug.Module{Version: "v0.1.0", Replace: fork}),
		"(devel), from ../r":               service(debug.Module{Version: "v0.1.0", Replace: folder}),
		"(unknown)":                        {},
	} {
		assert.Equal(t, want, fromBuild(&build).String())
	}
}
