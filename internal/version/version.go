// Package version names the release that this binary was built from.
package version

import "runtime/debug"

// String returns the version of Handoff's module that the go command stamped into the binary, or
// "(devel)". In a user's program that module is a dependency.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "handoff" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}
