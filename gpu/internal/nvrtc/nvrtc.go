//go:build gpu

// Package nvrtc compiles CUDA C++ with NVIDIA's run-time compiler.
package nvrtc

import (
	"bytes"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"unsafe"

	"handoff/gpu/internal/dynlib"
)

// Compiler is a loaded NVRTC. It may be used concurrently.
type Compiler struct {
	File    string // the library
	Version string
	targets []int32 // the compute capabilities that it knows, such as 90

	version, errorString, targetCount, targetList dynlib.Function
	create, compile, destroy                      dynlib.Function
	log, cubin, ptx                               product
}

// product is a pair of functions that fetch one result of a compilation.
type product struct{ size, get dynlib.Function }

// Load finds an NVRTC whose code runs on a driver for the given major version of CUDA.
func Load(path dynlib.Path, driverMajor int) (*Compiler, error) {
	var names []string
	for major := driverMajor; major >= 12; major-- {
		names = append(names, fmt.Sprintf("libnvrtc.so.%d", major))
	}
	c := &Compiler{}
	if _, err := path.Load(c.bind, names...); err != nil {
		return nil, fmt.Errorf("the GPU's kernels are compiled by NVRTC, which comes with PyTorch, "+
			"the CUDA toolkit or conda-forge's cuda-nvrtc: %w", err)
	}
	return c, nil
}

func (c *Compiler) bind(library *dynlib.Library) error {
	err := library.Bind(map[string]*dynlib.Function{
		"nvrtcVersion": &c.version, "nvrtcGetErrorString": &c.errorString,
		"nvrtcGetNumSupportedArchs": &c.targetCount, "nvrtcGetSupportedArchs": &c.targetList,
		"nvrtcCreateProgram": &c.create, "nvrtcCompileProgram": &c.compile, "nvrtcDestroyProgram": &c.destroy,
		"nvrtcGetProgramLogSize": &c.log.size, "nvrtcGetProgramLog": &c.log.get,
		"nvrtcGetCUBINSize": &c.cubin.size, "nvrtcGetCUBIN": &c.cubin.get,
		"nvrtcGetPTXSize": &c.ptx.size, "nvrtcGetPTX": &c.ptx.get,
	})
	if err != nil {
		return err
	}
	var major, minor, count int32
	if err := c.call(c.version, uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor))); err != nil {
		return err
	}
	c.File, c.Version = library.File, fmt.Sprintf("%d.%d", major, minor)

	// NVRTC opens its built-ins by name alone, which finds them in a wheel only if they are loaded.
	// If they are nowhere, it says so when it compiles.
	_, _ = dynlib.Path{filepath.Dir(library.File)}.Load(nil, "libnvrtc-builtins.so."+c.Version)

	if err := c.call(c.targetCount, uintptr(unsafe.Pointer(&count))); err != nil {
		return err
	}
	c.targets = make([]int32, count)
	return c.call(c.targetList, uintptr(unsafe.Pointer(unsafe.SliceData(c.targets))))
}

//go:uintptrescapes
func (c *Compiler) call(f dynlib.Function, args ...uintptr) error {
	if status := int32(f.Call(args...)); status != 0 {
		return fmt.Errorf("%s: %s", f.Name, dynlib.Text(c.errorString.Call(uintptr(status))))
	}
	return nil
}

// Compile returns an image that the driver can load on a card of the given compute capability, and
// the compiler's log. The image is machine code, or PTX for a card that is newer than the compiler.
func (c *Compiler) Compile(name, source string, capability int, options ...string) (image []byte, log string, err error) {
	target, result, err := c.target(capability)
	if err != nil {
		return nil, "", err
	}
	var pins runtime.Pinner
	defer pins.Unpin()
	text := func(s string) uintptr {
		first := &append([]byte(s), 0)[0]
		pins.Pin(first)
		return uintptr(unsafe.Pointer(first))
	}

	var program uintptr
	if err := c.call(c.create, uintptr(unsafe.Pointer(&program)), text(source), text(name), 0, 0, 0); err != nil {
		return nil, "", err
	}
	defer func() { c.destroy.Call(uintptr(unsafe.Pointer(&program))) }()

	argv := []uintptr{text("--gpu-architecture=" + target)}
	for _, option := range options {
		argv = append(argv, text(option))
	}
	failure := c.call(c.compile, program, uintptr(len(argv)), uintptr(unsafe.Pointer(&argv[0])))
	messages, err := c.fetch(c.log, program)
	log = string(bytes.TrimRight(messages, "\x00"))
	if failure != nil {
		return nil, log, fmt.Errorf("compiling %s for %s with %s: %w\n%s", name, target, c.File, failure, log)
	}
	if err != nil {
		return nil, "", err
	}
	image, err = c.fetch(result, program)
	return image, log, err
}

func (c *Compiler) target(capability int) (string, product, error) {
	if slices.Contains(c.targets, int32(capability)) {
		return fmt.Sprintf("sm_%d", capability), c.cubin, nil
	}
	for _, older := range slices.Backward(c.targets) {
		if int(older) < capability {
			return fmt.Sprintf("compute_%d", older), c.ptx, nil
		}
	}
	return "", product{}, fmt.Errorf("this GPU (sm_%d) is too old for NVRTC %s; set %s to the libraries of CUDA 12",
		capability, c.Version, dynlib.Setting)
}

func (c *Compiler) fetch(p product, program uintptr) ([]byte, error) {
	var size uintptr
	if err := c.call(p.size, program, uintptr(unsafe.Pointer(&size))); err != nil || size == 0 {
		return nil, err
	}
	data := make([]byte, size)
	return data, c.call(p.get, program, uintptr(unsafe.Pointer(&data[0])))
}
