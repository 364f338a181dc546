// Package version names the build of Baton that is running.
package version

import "runtime/debug"

// release is set by a build that is made outside a repository, with -ldflags -X.
var release string

// String returns the release, or else what the go command recorded: a tag, or a commit and its date.
func String() string {
	if build, ok := debug.ReadBuildInfo(); release == "" && ok {
		return build.Main.Version
	}
	return release
}
