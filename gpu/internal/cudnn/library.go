//go:build gpu

package cudnn

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"unsafe"

	"handoff/gpu/internal/dynlib"
)

// ErrAbsent is wrapped by the error of a Load that found no cuDNN at all.
var ErrAbsent = errors.New("cuDNN 9 is not installed")

// Library is a loaded cuDNN.
type Library struct {
	File    string
	Version int // such as 92000 for 9.20.0

	version, cudaVersion, errorString, lastError dynlib.Function
	createHandle, setStream, destroyHandle       dynlib.Function
	create, set, finalize, get, destroy, execute dynlib.Function
}

// Load loads the first cuDNN in the path, which must work with a driver for the given major version
// of CUDA. It tries no other, since a second cuDNN in the process would be given the parts of the first.
func Load(path dynlib.Path, driverMajor int) (*Library, error) {
	library, err := path.Load(nil, "libcudnn.so.9")
	if errors.Is(err, dynlib.ErrNotFound) {
		return nil, fmt.Errorf("%w: %w", ErrAbsent, err)
	}
	if err != nil {
		return nil, err
	}
	l := &Library{}
	if err := l.bind(library, path, driverMajor); err != nil {
		return nil, fmt.Errorf("cannot use %s: %w\n%s chooses another", library.File, err, dynlib.Setting)
	}
	return l, nil
}

// loadParts loads some of the libraries that cuDNN is split into, if they lie in its folder. Left to
// itself cuDNN opens them by name alone: it then takes another release's from LD_LIBRARY_PATH, and
// aborts the process if one does not load.
func loadParts(folder string, parts ...string) error {
	for _, part := range parts {
		if _, err := (dynlib.Path{folder}).Load(nil, "libcudnn_"+part+".so.9"); err != nil && !errors.Is(err, dynlib.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (l *Library) bind(library *dynlib.Library, path dynlib.Path, driverMajor int) error {
	folder := filepath.Dir(library.File)
	if err := loadParts(folder, "graph"); err != nil { // which even the version comes from
		return err
	}
	err := library.Bind(map[string]*dynlib.Function{
		"cudnnGetVersion": &l.version, "cudnnGetCudartVersion": &l.cudaVersion,
		"cudnnGetErrorString": &l.errorString, "cudnnGetLastErrorString": &l.lastError,
		"cudnnCreate": &l.createHandle, "cudnnSetStream": &l.setStream, "cudnnDestroy": &l.destroyHandle,
		"cudnnBackendCreateDescriptor": &l.create, "cudnnBackendDestroyDescriptor": &l.destroy,
		"cudnnBackendSetAttribute": &l.set, "cudnnBackendGetAttribute": &l.get,
		"cudnnBackendFinalize": &l.finalize, "cudnnBackendExecute": &l.execute,
	})
	if err != nil {
		return err
	}
	l.File, l.Version = library.File, int(l.version.Call())
	major := int(l.cudaVersion.Call()) / 1000
	if major > driverMajor {
		return fmt.Errorf("it was built for CUDA %d, and the driver supports CUDA %d", major, driverMajor)
	}

	// cuDNN opens these by name alone, and aborts the process if it finds no cuBLASLt. Those that
	// were installed with it, in its folder or a wheel beside its own, are the ones that it expects.
	wheels, _ := filepath.Glob(filepath.Join(folder, "..", "..", "cu*", "lib")) // a bad pattern matches nothing
	nearest := append(append(dynlib.Path{folder}, wheels...), path...)
	if _, err := nearest.Load(nil, fmt.Sprintf("libcublasLt.so.%d", major)); err != nil {
		return fmt.Errorf("it needs cuBLASLt: %w", err)
	}
	_, _ = nearest.Load(nil, fmt.Sprintf("libnvrtc.so.%d", major)) // without it, some engines are not offered
	return loadParts(folder, "engines_precompiled", "engines_runtime_compiled", "heuristic")
}

// call calls a function that returns a status. cuDNN keeps its explanation by thread, so it is only
// there if the goroutine is locked to one.
//
//go:uintptrescapes
func (l *Library) call(f dynlib.Function, args ...uintptr) error {
	status := int32(f.Call(args...))
	if status == 0 {
		return nil
	}
	reason := make([]byte, 1024)
	l.lastError.Call(uintptr(unsafe.Pointer(&reason[0])), uintptr(len(reason)))
	reason, _, _ = bytes.Cut(reason, []byte{0})
	return fmt.Errorf("%s: %s %s", f.Name, dynlib.Text(l.errorString.Call(uintptr(status))), reason)
}

// Handle builds plans for one device, and runs them on one stream.
type Handle struct {
	library *Library
	handle  uintptr // 0 if the device is only described
	device  descriptor
	owned   builder
}

// NewHandle returns a handle on the current device that queues its work on stream.
func (l *Library) NewHandle(stream uintptr) (*Handle, error) {
	var handle uintptr
	if err := l.call(l.createHandle, uintptr(unsafe.Pointer(&handle))); err != nil {
		return nil, fmt.Errorf("starting cuDNN (%s): %w", l.File, err)
	}
	h := &Handle{library: l, handle: handle}
	if err := l.call(l.setStream, handle, stream); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// Another returns a second handle on the same device, which can run the first one's plans on another stream.
func (h *Handle) Another(stream uintptr) (*Handle, error) { return h.library.NewHandle(stream) }

// Describe returns a handle on a device that is known only by cuDNN's JSON description of it. Its
// plans can be built and not run.
func (l *Library) Describe(device []byte) (*Handle, error) {
	h := &Handle{library: l, owned: builder{library: l}}
	h.device = h.owned.create(kindDevice)
	set(&h.owned, h.device, deviceJSON, typeChar, device...)
	h.owned.finalize(h.device)
	if err := h.owned.err; err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// Close frees the handle. Close its convolutions first.
func (h *Handle) Close() error {
	h.owned.close()
	if h.handle == 0 {
		return nil
	}
	return h.library.call(h.library.destroyHandle, h.handle)
}
