//go:build gpu

package driver

/*
#include <cuda.h>
#include <stdint.h>

static CUresult launch(CUfunction kernel, unsigned x, unsigned y, unsigned threads, CUstream stream, uint64_t *args, int count) {
	void *pointers[count + 1];
	for (int i = 0; i < count; i++) pointers[i] = &args[i];
	return cuLaunchKernel(kernel, x, y, 1, threads, 1, 1, 0, stream, pointers, NULL);
}
*/
import "C"

import (
	"time"
	"unsafe"

	"gorgonia.org/cu"
)

// Stream is a queue of work that the device does in order, while the host goes on.
type Stream struct{ stream cu.Stream }

// NewStream returns a stream that waits for no other.
func (s *Scope) NewStream() (Stream, error) {
	stream, err := cu.MakeStream(cu.NonBlocking)
	if err != nil {
		return Stream{}, explain("making a stream", err)
	}
	s.Add(stream.Destroy)
	return Stream{stream}, nil
}

func (s Stream) c() C.CUstream { return C.CUstream(unsafe.Pointer(s.stream.C())) }

// Handle returns the stream as other libraries take it.
func (s Stream) Handle() uintptr { return uintptr(unsafe.Pointer(s.c())) }

// Sync waits for the work queued so far, and reports any failure in it.
func (s Stream) Sync() error { return explain("waiting for the GPU", s.stream.Synchronize()) }

// Event marks a point in a stream.
type Event struct{ event cu.Event }

// NewEvent returns an event whose waiters sleep, leaving the core to the data loader.
func (s *Scope) NewEvent() (Event, error) {
	event, err := cu.MakeEvent(cu.BlockingSyncEvent)
	if err != nil {
		return Event{}, explain("making an event", err)
	}
	s.Add(func() error { return cu.DestroyEvent(&event) })
	return Event{event}, nil
}

// Record moves the event to the present end of the stream.
func (s Stream) Record(e Event) error { return explain("recording an event", e.event.Record(s.stream)) }

// Follow holds back the stream's later work until the work queued so far on another is done. It moves the event.
func (s Stream) Follow(other Stream, e Event) error {
	if err := other.Record(e); err != nil {
		return err
	}
	return explain("ordering streams", s.stream.Wait(e.event, 0))
}

// Wait waits until the device has reached the event, if it was ever recorded.
func (e Event) Wait() error { return explain("waiting for the GPU", e.event.Synchronize()) }

// Time waits for the work that queue adds to the stream, and returns how long the device took.
func (s Stream) Time(queue func() error) (time.Duration, error) {
	var scope Scope
	defer scope.Close()
	start, err := scope.NewEvent()
	if err != nil {
		return 0, err
	}
	end, err := scope.NewEvent()
	if err != nil {
		return 0, err
	}
	if err := s.Record(start); err != nil {
		return 0, err
	}
	if err := queue(); err != nil {
		return 0, err
	}
	if err := s.Record(end); err != nil {
		return 0, err
	}
	if err := s.Sync(); err != nil {
		return 0, err
	}
	milliseconds, err := start.event.Elapsed(end.event)
	return time.Duration(milliseconds * float64(time.Millisecond)), explain("timing the GPU", err)
}

// Graph is recorded work that one call queues again.
type Graph struct{ exec C.CUgraphExec }

// Capture records the work that queue adds to the stream, without running it.
func (s *Scope) Capture(stream Stream, queue func() error) (*Graph, error) {
	if err := check("starting a CUDA graph", C.cuStreamBeginCapture(stream.c(), C.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)); err != nil {
		return nil, err
	}
	failure := queue()
	var recorded C.CUgraph
	err := check("recording a CUDA graph", C.cuStreamEndCapture(stream.c(), &recorded))
	if err == nil {
		defer C.cuGraphDestroy(recorded)
	}
	if failure != nil {
		return nil, failure
	}
	if err != nil {
		return nil, err
	}
	var exec C.CUgraphExec
	if err := check("building a CUDA graph", C.cuGraphInstantiateWithFlags(&exec, recorded, 0)); err != nil {
		return nil, err
	}
	s.Add(func() error { return check("destroying a CUDA graph", C.cuGraphExecDestroy(exec)) })
	return &Graph{exec}, nil
}

// Replay queues a graph.
func (s Stream) Replay(g *Graph) error {
	return check("launching a CUDA graph", C.cuGraphLaunch(g.exec, s.c()))
}

// Module is loaded device code.
type Module struct{ module cu.Module }

// Load loads an image that NVRTC made.
func (s *Scope) Load(image []byte) (Module, error) {
	module, err := cu.LoadData(string(image))
	if err != nil {
		return Module{}, explain("loading compiled kernels", err)
	}
	s.Add(module.Unload)
	return Module{module}, nil
}

// Kernel is a function of a module.
type Kernel struct {
	name     string
	function C.CUfunction
}

// Kernel looks up a kernel.
func (m Module) Kernel(name string) (Kernel, error) {
	function, err := m.module.Function(name)
	handle := *(*C.CUfunction)(unsafe.Pointer(&function)) // its one field
	return Kernel{name, handle}, explain("finding kernel "+name, err)
}

// Launch queues a kernel on a grid of blocks. Each argument lies in the low bytes of its word.
//
// It avoids cu's Launch, which stores Go-typed pointers over uninitialised C memory: the collector
// then takes the old bytes for a pointer, and now and then ends the process.
func (s Stream) Launch(k Kernel, grid [2]int, threads int, args []uint64) error {
	words := (*C.uint64_t)(unsafe.SliceData(args))
	result := C.launch(k.function, C.uint(grid[0]), C.uint(grid[1]), C.uint(threads), s.c(), words, C.int(len(args)))
	return check("launching "+k.name, result)
}
