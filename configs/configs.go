// Package configs holds the sweeps that ship with Handoff.
package configs

import "embed"

// Files holds each shipped config as NAME.yaml. Its first line is a comment that says what it does.
//
//go:embed *.yaml
var Files embed.FS
