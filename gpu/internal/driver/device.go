//go:build gpu

// Package driver is the part of the CUDA driver API that the backend uses: gorgonia.org/cu, and
// wrappers for what it lacks. All but Open and a Device's methods must be called within Device.Do.
package driver

/*
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

// Package cu ends the process as it starts if there is no GPU, with a bare code on standard output.
// This runs before it, and says what is wrong on standard error.
__attribute__((constructor)) static void require_gpu(void) {
	CUresult result = cuInit(0);
	if (result == CUDA_SUCCESS) return;
	const char *problem = NULL, *visible = getenv("CUDA_VISIBLE_DEVICES");
	cuGetErrorString(result, &problem);
	fprintf(stderr, "handoff-cuda: no usable GPU: %s (CUDA error %d)", problem ? problem : "the driver did not start", result);
	if (visible) fprintf(stderr, ", with CUDA_VISIBLE_DEVICES=%s", visible);
	fprintf(stderr, ". Check that nvidia-smi lists one, or use --device cpu.\n");
	exit(1);
}
*/
import "C"

import (
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"unsafe"

	"gorgonia.org/cu"
)

// Error is a failed call to the driver.
type Error struct {
	Doing   string
	Code    int
	Problem string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: %s (CUDA error %d)", e.Doing, e.Problem, e.Code)
}

// IsOutOfMemory reports whether err is the driver's refusal to allocate.
func IsOutOfMemory(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Code == C.CUDA_ERROR_OUT_OF_MEMORY
}

func check(doing string, result C.CUresult) error {
	if result == C.CUDA_SUCCESS {
		return nil
	}
	problem := "unknown error"
	var text *C.char
	if C.cuGetErrorString(result, &text) == C.CUDA_SUCCESS {
		problem = C.GoString(text)
	}
	return &Error{Doing: doing, Code: int(result), Problem: problem}
}

// explain turns an error of package cu, which is a code of an unexported type, into an Error.
func explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	if code := reflect.ValueOf(err); code.CanInt() {
		return check(doing, C.CUresult(code.Int()))
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// Device is the first GPU that the process can see.
type Device struct {
	Name          string
	UUID          string // in hexadecimal
	Capability    int    // such as 90 for sm_90
	DriverVersion int    // such as 13000 for CUDA 13.0

	mu      sync.Mutex
	device  cu.Device
	context cu.CUContext
}

// Open returns the device, with its primary context, which cuDNN uses too.
func Open() (*Device, error) {
	d := &Device{DriverVersion: cu.Version()}
	if d.DriverVersion < 12000 {
		return nil, fmt.Errorf("the NVIDIA driver supports CUDA %d.%d, and CUDA 12 (driver 525) or later is needed",
			d.DriverVersion/1000, d.DriverVersion%1000/10)
	}
	var err error
	if d.device, err = cu.GetDevice(0); err != nil {
		return nil, explain("finding the GPU", err)
	}
	if d.Name, err = d.device.Name(); err != nil {
		return nil, explain("naming the GPU", err)
	}
	var uuid C.CUuuid
	if err := check("identifying the GPU", C.cuDeviceGetUuid_v2(&uuid, C.CUdevice(d.device))); err != nil {
		return nil, err
	}
	d.UUID = hex.EncodeToString(C.GoBytes(unsafe.Pointer(&uuid), C.sizeof_CUuuid))
	major, minor, err := d.device.ComputeCapability()
	if err != nil {
		return nil, explain("reading the compute capability", err)
	}
	d.Capability = 10*major + minor
	if d.context, err = d.device.RetainPrimaryCtx(); err != nil {
		return nil, explain("starting "+d.Name, err)
	}
	return d, nil
}

// Do calls f on a thread that has the device's context, and lets no other call run meanwhile.
func (d *Device) Do(f func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cu.SetCurrentContext(d.context); err != nil {
		return explain("selecting the GPU", err)
	}
	// With the context taken away again, a call outside Do fails always, and not just on some threads.
	defer func() { _ = cu.SetCurrentContext(cu.CUContext{}) }()
	return f()
}

// Close gives up the context. The last user to do so frees all that was made in it.
func (d *Device) Close() error { return explain("releasing the GPU", d.device.ReleasePrimaryCtx()) }
