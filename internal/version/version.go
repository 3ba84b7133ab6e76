// Package version names the release that this binary was built from.
package version

import "runtime/debug"

// String returns the version that the go command stamped into the binary, or "(devel)".
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
