//go:build gpu

package driver

// #include <cuda.h>
import "C"

import (
	"runtime"
	"unsafe"

	"gorgonia.org/cu"
)

// Pointer is an address in the device's memory.
type Pointer uint64

// FreeMemory returns the bytes that are free on the device, and those that it has in all.
func FreeMemory() (free, total int, err error) {
	f, t, err := cu.MemInfo()
	return int(f), int(t), explain("reading the GPU's free memory", err)
}

// Scope owns things made on the device, so that one call frees them all. Its zero value is empty.
type Scope struct{ releases []func() error }

// Add has Close call release.
func (s *Scope) Add(release func() error) { s.releases = append(s.releases, release) }

// Close frees everything, newest first, and returns the first failure. The scope can be used again.
func (s *Scope) Close() error {
	var first error
	for i := len(s.releases) - 1; i >= 0; i-- {
		if err := s.releases[i](); first == nil {
			first = err
		}
	}
	s.releases = nil
	return explain("freeing the GPU's resources", first)
}

// Alloc returns uninitialised device memory, aligned to 256 bytes. Zero bytes are at address 0.
func (s *Scope) Alloc(bytes int) (Pointer, error) {
	if bytes == 0 {
		return 0, nil
	}
	p, err := cu.MemAlloc(int64(bytes))
	if err != nil {
		return 0, explain("allocating GPU memory", err)
	}
	s.Add(func() error { return cu.MemFree(p) })
	return Pointer(p), nil
}

// AllocPinned returns page-locked host memory, which the device can copy while the host works.
func (s *Scope) AllocPinned(bytes int) ([]byte, error) {
	var p unsafe.Pointer
	if err := check("allocating pinned host memory", C.cuMemHostAlloc(&p, C.size_t(bytes), 0)); err != nil {
		return nil, err
	}
	s.Add(func() error { return cu.MemFreeHost(p) })
	return unsafe.Slice((*byte)(p), bytes), nil
}

// Bytes returns the memory of a slice of numbers.
func Bytes[T float32 | int32 | uint64](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(T(0))))
}

// StartUpload queues a copy from pinned memory, which must not change until the copy has run.
func (s Stream) StartUpload(to Pointer, pinned []byte) error {
	if len(pinned) == 0 {
		return nil
	}
	err := cu.MemcpyHtoDAsync(cu.DevicePtr(to), unsafe.Pointer(&pinned[0]), int64(len(pinned)), s.stream)
	return explain("copying to the GPU", err)
}

// Upload copies to the device after the work queued so far, and waits.
func (s Stream) Upload(to Pointer, data []byte) error {
	defer runtime.KeepAlive(data) // the driver may go on reading pageable memory until the copy has run
	if err := s.StartUpload(to, data); err != nil {
		return err
	}
	return s.Sync()
}

// StartDownload queues a copy to pinned memory, which holds the data once the copy has run.
func (s Stream) StartDownload(pinned []byte, from Pointer) error {
	if len(pinned) == 0 {
		return nil
	}
	err := cu.MemcpyDtoHAsync(unsafe.Pointer(&pinned[0]), cu.DevicePtr(from), int64(len(pinned)), s.stream)
	return explain("copying from the GPU", err)
}

// Download copies from the device after the work queued so far, and waits.
func (s Stream) Download(into []byte, from Pointer) error {
	if err := s.StartDownload(into, from); err != nil {
		return err
	}
	return s.Sync()
}

// Copy queues a copy within the device.
func (s Stream) Copy(to, from Pointer, bytes int) error {
	return explain("copying on the GPU", cu.MemcpyDtoDAsync(cu.DevicePtr(to), cu.DevicePtr(from), int64(bytes), s.stream))
}

// Fill queues the setting of every byte in a range.
func (s Stream) Fill(at Pointer, value byte, bytes int) error {
	if bytes == 0 {
		return nil
	}
	return explain("filling GPU memory", cu.MemsetD8Async(cu.DevicePtr(at), value, int64(bytes), s.stream))
}
