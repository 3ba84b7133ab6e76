// Lets g++ compile CUDA kernels for the test driver, which runs each CUDA thread as a fiber.
// The test NVRTC puts this before a kernel's source, and compiles with g++'s thread sanitiser,
// whose calls before every load and store go to the driver.
#pragma once

#include "launch.h"

#define __global__
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static  // blocks run one at a time, and a module has no other writable data

struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) uint4 { unsigned x, y, z, w; };

#define threadIdx handoff_thread_index()
#define blockIdx handoff_block_index()
#define gridDim handoff_grid_size()
#define __syncthreads() handoff_barrier(__LINE__)

__forceinline__ void __threadfence() { asm volatile("" ::: "memory"); }
__forceinline__ unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
__forceinline__ float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
__forceinline__ int __ffs(unsigned x) { return __builtin_ffs(x); }
template <class N> __forceinline__ N min(N a, N b) { return a < b ? a : b; }
template <class N> __forceinline__ N max(N a, N b) { return a > b ? a : b; }

extern "C" {
float expf(float), exp2f(float), logf(float), log1pf(float), sqrtf(float), fabsf(float), floorf(float);
float fmaxf(float, float), fminf(float, float), fmaf(float, float, float);
}
#define __expf(x) exp2f((x) * 1.442695f)  // as a GPU does it, with the rounding of that product
__forceinline__ float __fdividef(float a, float b) { return a / b; }
__forceinline__ float rsqrtf(float x) { return 1 / sqrtf(x); }

__forceinline__ float __shfl_xor_sync(unsigned mask, float value, int distance) {
    return __uint_as_float(handoff_shuffle(mask, __float_as_uint(value), threadIdx.x % 32 ^ distance));
}

__forceinline__ unsigned __ballot_sync(unsigned mask, bool vote) { return handoff_shuffle(mask, vote, BALLOT); }

template <class E> __forceinline__ E __ldcg(const E* from) {
    E value;
    handoff_load_coherent(&value, from, sizeof(E));
    return value;
}

__forceinline__ unsigned atomicInc(unsigned* at, unsigned limit) {
    unsigned old = __ldcg(at);
    handoff_store_atomic(at, old >= limit ? 0 : old + 1);
    return old;
}

__forceinline__ unsigned atomicMax(unsigned* at, unsigned value) {
    unsigned old = __ldcg(at);
    handoff_store_atomic(at, max(old, value));
    return old;
}

template <auto kernel> struct Exporter;
template <class... Parameter, void (*kernel)(Parameter...)> struct Exporter<kernel> {
    static constexpr int sizes[] = {sizeof(Parameter)..., 0};

    template <class P> __attribute__((no_sanitize("thread"))) static P take(const unsigned long long* word) {
        P value;
        __builtin_memcpy(&value, word, sizeof(P));
        return value;
    }

    template <int... index> static void call(const unsigned long long* args) { kernel(take<Parameter>(args + index)...); }
    static void run(const unsigned long long* args) { call<__integer_pack(sizeof...(Parameter))...>(args); }
};

extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

// The test NVRTC adds one of these for each kernel.
#define HANDOFF_EXPORT(name)                                                                    \
    extern "C" __attribute__((visibility("default"))) const Entry handoff_entry_##name = {      \
        #name, Exporter<name>::run, Exporter<name>::sizes, BLOCK, __bss_start, _end};
