//go:build gpu

package cudnn

import (
	"slices"
	"unsafe"
)

// descriptor is one of cuDNN's objects: made, given attributes, finalised, and then only read.
type descriptor uintptr

// builder makes descriptors and owns them. After a failure it does nothing, so that a sequence of
// calls needs one check of err.
type builder struct {
	library *Library
	made    []descriptor
	err     error
}

// element is a Go type that has the size of one of cuDNN's element types.
type element interface {
	byte | int32 | int64 | float32 | uintptr | descriptor
}

func (b *builder) create(kind descriptorKind) descriptor {
	if b.err != nil {
		return 0
	}
	var d descriptor
	if b.err = b.library.call(b.library.create, uintptr(kind), uintptr(unsafe.Pointer(&d))); b.err == nil {
		b.made = append(b.made, d)
	}
	return d
}

func (b *builder) finalize(d descriptor) descriptor {
	if b.err == nil {
		b.err = b.library.call(b.library.finalize, uintptr(d))
	}
	return d
}

func set[T element](b *builder, d descriptor, name attribute, kind elementType, values ...T) {
	if b.err == nil && len(values) > 0 {
		b.err = b.library.call(b.library.set, uintptr(d), uintptr(name), uintptr(kind),
			uintptr(len(values)), uintptr(unsafe.Pointer(&values[0])))
	}
}

// get reads up to len(into) elements, and returns those that there were.
func get[T element](b *builder, d descriptor, name attribute, kind elementType, into []T) []T {
	var count int64
	if b.err == nil {
		b.err = b.library.call(b.library.get, uintptr(d), uintptr(name), uintptr(kind),
			uintptr(len(into)), uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&into[0])))
	}
	if b.err != nil {
		return nil
	}
	return into[:min(int(count), len(into))]
}

func getOne[T element](b *builder, d descriptor, name attribute, kind elementType) T {
	value := make([]T, 1)
	get(b, d, name, kind, value)
	return value[0]
}

// children reads an attribute that holds up to limit descriptors, which the reader must supply.
func (b *builder) children(d descriptor, name attribute, kind descriptorKind, limit int) []descriptor {
	blank := make([]descriptor, limit)
	for i := range blank {
		blank[i] = b.create(kind)
	}
	return get(b, d, name, typeDescriptor, blank)
}

func (b *builder) close() {
	for _, d := range slices.Backward(b.made) {
		b.library.destroy.Call(uintptr(d))
	}
	b.made = nil
}
