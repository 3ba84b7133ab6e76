// Package kernel reads the CUDA sources, checks launches against the kernels' own parameter lists,
// and keeps the compiled modules.
package kernel

import (
	"fmt"
	"io/fs"
	"regexp"
	"strings"
)

// These mirror common.cuh.
const (
	Block  = 256 // the threads of every block
	Warp   = 32
	Vector = 8 // the elements that a thread moves at once, where sizes allow
)

// Module is a source file with the macros that it is compiled under.
type Module struct {
	File        string // without ".cu"
	BF16        bool   // T is bf16, not float
	Wide        bool   // V is Vector, not 1
	KW, StrideW int    // for depthwise filters
}

func (m Module) macros() []string {
	macros := []string{"T float"}
	if m.BF16 {
		macros[0] = "T bf16"
	}
	if m.Wide {
		macros = append(macros, fmt.Sprintf("V %d", Vector))
	}
	if m.KW > 0 {
		macros = append(macros, fmt.Sprintf("KW %d", m.KW), fmt.Sprintf("STRIDE %d", m.StrideW))
	}
	return macros
}

func (m Module) String() string { return m.File + ".cu (" + strings.Join(m.macros(), ", ") + ")" }

var (
	includeLine = regexp.MustCompile(`^#include "(.+)"`)
	declaration = regexp.MustCompile(`(?m)^KERNEL (\w+)\(([^)]*)\)`)
)

// Source returns the module as one text: its macros, and its file with the headers in place.
func (m Module) Source(files fs.FS) (string, error) {
	var text strings.Builder
	for _, macro := range m.macros() {
		fmt.Fprintf(&text, "#define %s\n", macro)
	}
	err := expand(&text, files, m.File+".cu")
	return text.String(), err
}

func expand(text *strings.Builder, files fs.FS, name string) error {
	source, err := fs.ReadFile(files, name)
	if err != nil {
		return err
	}
	fmt.Fprintf(text, "#line 1 %q\n", name)
	for i, line := range strings.Split(string(source), "\n") {
		header := includeLine.FindStringSubmatch(line)
		if header == nil {
			text.WriteString(line + "\n")
			continue
		}
		if err := expand(text, files, header[1]); err != nil {
			return err
		}
		fmt.Fprintf(text, "#line %d %q\n", i+2, name)
	}
	return nil
}

// Parameter is one of a kernel's parameters, as it is spelled in the source.
type Parameter struct{ Type, Name string }

// Signatures returns the parameters of each kernel in a source.
func Signatures(source string) map[string][]Parameter {
	signatures := map[string][]Parameter{}
	for _, kernel := range declaration.FindAllStringSubmatch(source, -1) {
		for parameter := range strings.SplitSeq(kernel[2], ",") {
			kind, name, _ := strings.Cut(strings.TrimSpace(parameter), " ")
			signatures[kernel[1]] = append(signatures[kernel[1]], Parameter{Type: kind, Name: name})
		}
	}
	return signatures
}
