package cpu

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// allocate returns n zeros on huge pages, which spare the TLB. They lie outside Go's heap, where
// they would let the collector pile up as much garbage again.
func allocate(n int) (memory []float32, release func() error, err error) {
	bytes, err := unix.Mmap(-1, 0, max(n, 1)*floatBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, nil, err
	}
	_ = unix.Madvise(bytes, unix.MADV_HUGEPAGE) // advice, which some kernels do not take
	return unsafe.Slice((*float32)(unsafe.Pointer(&bytes[0])), n), func() error { return unix.Munmap(bytes) }, nil
}
