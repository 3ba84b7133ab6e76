// Test doubles of the CUDA driver, NVRTC and cuDNN, which run the backend's real kernels on the CPU
// and are far stricter than a GPU. They make one library, built only by tools/test-gpu.sh, and refuse
// to start unless HANDOFF_TEST_DRIVER=1.
//
// Tests steer them through the environment, which is read at each use:
//
//   HANDOFF_TEST_GPU_MIB          the size of the device's memory (2048)
//   HANDOFF_TEST_GPU_CAPABILITY   its compute capability (90)
//   HANDOFF_TEST_FAILING_KERNEL   a kernel that faults when it runs
//   HANDOFF_TEST_FAST_KERNELS     kernels that take a twentieth of the usual time, separated by commas
//   HANDOFF_TEST_NAN_KERNEL       a kernel that makes the first element of its first array NaN before it runs
//   HANDOFF_TEST_BUSY             1 if another program shares the device, and takes slices of its time
//   HANDOFF_TEST_BRANCH           a graph with a second branch is "slow", loses its work ("wrong"), or is "faulting"
//   HANDOFF_TEST_REPLAYS          a file that gains a byte at each launch of a graph
//   HANDOFF_TEST_CUDNN            how cuDNN misbehaves: see cudnn_execute.cc
#pragma once

#include <cuda.h>

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>

#include "launch.h"

__attribute__((format(printf, 1, 2))) inline std::string format(const char* pattern, ...) {
    char text[1024];
    va_list args;
    va_start(args, pattern);
    vsnprintf(text, sizeof text, pattern, args);
    va_end(args);
    return text;
}

inline std::string setting(const char* name, const char* otherwise = "") {
    const char* value = getenv(name);
    return value && *value ? value : otherwise;
}

// Thrown by an API call, or by work on a stream, to fail with a code and an explanation.
struct Failure {
    int code;
    std::string problem;
};

namespace memory {

// Each byte of the device has one of these states, or the serial number of the block that wrote it.
enum { UNALLOCATED, UNINITIALISED, INITIALISED, FIRST_BLOCK };

struct Space {
    static constexpr size_t SIZE = size_t(16) << 30;
    char* base;
    int* states;
    bool holds(const void* p) const { return uintptr_t(p) - uintptr_t(base) < SIZE; }
    int* state(const void* p) const { return states + (static_cast<const char*>(p) - base); }
};
extern Space space;

void start();
size_t total();
size_t used();
char* allocate(size_t bytes);
void release(char* p);
void release_all();

// These throw unless the range is allocated and, for a read, initialised.
void check_allocated(const void* p, size_t bytes, const char* what);
void check_read(const void* p, size_t bytes, const char* what);
void mark(void* p, size_t bytes, int state, const char* what);

}  // namespace memory

// Runs a whole grid, and throws at its first fault.
void run_grid(const Entry& kernel, Index3 grid, unsigned threads, const unsigned long long* args);

// Throws unless the calling thread has a context that has not faulted, and is not capturing.
void require_free_context();

// Queues work that takes the given time on the simulated clock, or records it during a capture.
// It throws if the calling thread has no context.
void enqueue(CUstream stream, const char* kind, float milliseconds, std::function<void()> work);
