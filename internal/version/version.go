// Package version tells which Reprise is linked into the running program.
package version

import (
	"cmp"
	"runtime/debug"
)

const module = "github.com/reprise/reprise"

// These stand in for a version: the first is Go's own word for source that it knows no version of.
const (
	unversioned = "(devel)"
	unknown     = "(unknown)"
)

// Info identifies Reprise's source.
type Info struct {
	// Version is the module's: a tag, or a pseudo-version that names a commit.
	Version string `json:"version"`
	// Commit and Modified are known only for a build in a checkout of Reprise itself.
	Commit   string `json:"commit,omitempty"`
	Modified bool   `json:"modified,omitempty"`
	// ReplacedBy is the fork or folder that a replace directive put in Reprise's place. Version is then that one's.
	ReplacedBy string `json:"replaced_by,omitempty"`
}

// Read returns what the Go command recorded in this program.
func Read() Info {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return Info{Version: unknown}
	}
	return fromBuild(build)
}

func fromBuild(build *debug.BuildInfo) Info {
	if build.Main.Path == module {
		return fromMainModule(build)
	}
	// The main module's version and commit are another program's.
	for _, dependency := range build.Deps {
		if dependency.Path != module {
			continue
		}
		if dependency.Replace != nil {
			return Info{Version: cmp.Or(dependency.Replace.Version, unversioned), ReplacedBy: dependency.Replace.Path}
		}
		return Info{Version: cmp.Or(dependency.Version, unversioned)}
	}
	return Info{Version: unknown}
}

func fromMainModule(build *debug.BuildInfo) Info {
	info := Info{Version: cmp.Or(build.Main.Version, unversioned)}
	for _, setting := range build.Settings {
		switch setting.Key {
		case "vcs.revision":
			info.Commit = setting.Value
		case "vcs.modified":
			info.Modified = setting.Value == "true"
		}
	}
	return info
}

// String returns the version, with whatever else is known of the source.
func (i Info) String() string {
	text := i.Version
	if i.Commit != "" {
		text += ", commit " + i.Commit
	}
	if i.Modified {
		text += ", modified"
	}
	if i.ReplacedBy != "" {
		text += ", from " + i.ReplacedBy
	}
	return text
}
