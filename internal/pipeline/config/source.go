package config

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"handoff/configs"
	"handoff/internal/fault"
	"handoff/internal/pipeline/yamltree"
)

// Source is the text of a config and where it came from.
type Source struct {
	Name string // for errors, and the sweep's name if it sets none
	Dir  string // what relative paths in it are relative to
	Text []byte
}

// Find returns the config in a file, or else the shipped config of that name.
func Find(name string) (Source, error) {
	info, err := os.Stat(name)
	if err == nil && !info.IsDir() {
		return readFile(name)
	}
	src, unknown := Shipped(name)
	switch {
	case unknown == nil && len(Companions(name)) > 0:
		return Source{}, fault.Inputf("the shipped config %s needs files beside it; write them out with: handoff init %[1]s", name)
	case unknown == nil:
		return src, nil
	case err == nil:
		return src, fault.Inputf("%s is a folder, not a config file", name)
	case errors.Is(err, fs.ErrNotExist) && filepath.Base(name) == name:
		return src, fault.Inputf("there is no file %s, and it is an %w", name, unknown)
	}
	return src, fault.Inputf("reading the config: %w", err)
}

func readFile(name string) (Source, error) {
	f, err := os.Open(name)
	if err != nil {
		return Source{}, fault.Inputf("reading the config: %w", err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, yamltree.MaxBytes+1)) // enough for the parser to refuse it
	if err != nil {
		return Source{}, fault.Inputf("reading the config: %w", err)
	}
	dir, err := filepath.Abs(filepath.Dir(name))
	return Source{Name: name, Dir: dir, Text: text}, err
}

// Shipped returns a config that ships with Handoff. Its paths are relative to the working directory.
func Shipped(name string) (Source, error) {
	file := strings.TrimSuffix(name, ".yaml") + ".yaml"
	text, err := configs.Files.ReadFile(file)
	if err != nil {
		var names []string
		for _, entry := range Catalogue() {
			names = append(names, entry.Name)
		}
		return Source{}, fault.Inputf("%s", yamltree.Unknown("shipped config", name, names))
	}
	dir, err := os.Getwd()
	return Source{Name: file, Dir: dir, Text: text}, err
}

// Companions returns the content of each file that belongs beside a shipped config, by name.
func Companions(name string) map[string][]byte {
	folder, contents := strings.TrimSuffix(name, ".yaml"), map[string][]byte{}
	files, _ := configs.Files.ReadDir(folder) // most configs have none
	for _, file := range files {
		contents[file.Name()], _ = configs.Files.ReadFile(folder + "/" + file.Name())
	}
	return contents
}

// Entry describes a shipped config.
type Entry struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

// Catalogue lists the shipped configs by name.
func Catalogue() []Entry {
	var entries []Entry
	files, _ := fs.Glob(configs.Files, "*.yaml") // embedded files are always there
	for _, file := range files {
		text, _ := configs.Files.ReadFile(file)
		first, _, _ := strings.Cut(string(text), "\n")
		entries = append(entries, Entry{strings.TrimSuffix(file, ".yaml"), strings.TrimPrefix(first, "# ")})
	}
	return entries
}
