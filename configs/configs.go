// Package configs holds the sweeps that ship with Handoff.
package configs

import "embed"

// Files holds each shipped config as NAME.yaml. Its first line is a comment that says what it does.
// A folder NAME holds the files that belong beside it.
//
//go:embed *.yaml log
var Files embed.FS
