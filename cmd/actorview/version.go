package main

import "runtime/debug"

// release is set by the linker, in scripts/release.
var release string

// version is the release, or else the module's version as the go command stamped it.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
