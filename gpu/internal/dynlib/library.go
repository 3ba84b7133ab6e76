//go:build gpu

package dynlib

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// dlerror's message belongs to the thread, so it is copied before Go can move to another.
static void *open_library(const char *file, char **problem) {
	void *handle = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
	if (!handle) *problem = strdup(dlerror());
	return handle;
}

static const char *file_of(void *handle) {
	struct link_map *map;
	return dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}

// Integers and pointers travel in the same registers, and a callee ignores those it does not take.
typedef uintptr_t word;
static word call(void *function, word a, word b, word c, word d, word e, word f) {
	return ((word (*)(word, word, word, word, word, word))function)(a, b, c, d, e, f);
}

static const char *text_at(word address) { return (const char *)address; }
*/
import "C"

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unsafe"
)

// ErrNotFound is wrapped by the error of a search that found no file to try.
var ErrNotFound = errors.New("not found")

// Library is a loaded shared library. It stays loaded until the process ends.
type Library struct {
	File   string
	handle unsafe.Pointer
}

// Load loads the first library in the path that has one of the given names and that accept, unless
// it is nil, has no objection to.
func (p Path) Load(accept func(*Library) error, names ...string) (*Library, error) {
	var refused []error
	for _, file := range p.Files(names...) {
		library, err := open(file)
		if err != nil && strings.HasPrefix(err.Error(), file+": cannot open shared object file") {
			continue
		}
		if err == nil && accept != nil {
			err = accept(library)
		}
		if err == nil {
			return library, nil
		}
		refused = append(refused, fmt.Errorf("cannot use %s: %w", file, err))
	}
	if len(refused) > 0 {
		return nil, errors.Join(refused...)
	}
	return nil, fmt.Errorf("%s was %w in %s; set %s to the folders that hold the CUDA libraries",
		strings.Join(names, " or "), ErrNotFound, p, Setting)
}

func open(file string) (*Library, error) {
	name := C.CString(file)
	defer C.free(unsafe.Pointer(name))
	var problem *C.char
	handle := C.open_library(name, &problem)
	if handle == nil {
		defer C.free(unsafe.Pointer(problem))
		return nil, errors.New(C.GoString(problem))
	}
	if filepath.Base(file) == file {
		file = C.GoString(C.file_of(handle)) // where the system's search found it
	}
	return &Library{File: file, handle: handle}, nil
}

// Function is a C function of up to six integers or pointers.
type Function struct {
	Name    string
	address unsafe.Pointer
}

// Bind looks up functions by name.
func (l *Library) Bind(functions map[string]*Function) error {
	for name, function := range functions {
		symbol := C.CString(name)
		*function = Function{Name: name, address: C.dlsym(l.handle, symbol)}
		C.free(unsafe.Pointer(symbol))
		if function.address == nil {
			return fmt.Errorf("it lacks the function %s", name)
		}
	}
	return nil
}

// Call calls the function. A pointer must be converted to uintptr within the call expression.
//
//go:uintptrescapes
func (f Function) Call(args ...uintptr) uintptr {
	var w [6]C.word
	for i, arg := range args {
		w[i] = C.word(arg)
	}
	return uintptr(C.call(f.address, w[0], w[1], w[2], w[3], w[4], w[5]))
}

// Text copies the C string that a function returned.
func Text(address uintptr) string { return C.GoString(C.text_at(C.word(address))) }
