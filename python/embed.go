// Package python holds the Python module that a user's command imports.
package python

import (
	"embed"
	"io/fs"
)

//go:embed handoff/*.py handoff/py.typed
var module embed.FS

// Module returns the files of a folder that, on Python's path, provides the module handoff.
func Module() fs.FS { return module }
