// What it takes to check cuDNN against our own kernels without moving their results to the host.
// A thread takes every element that is a whole grid from its last.
#include "common.cuh"

// Fills x with numbers that are uniform in [-1, 1).
KERNEL fill_random(Mixed x, int n, u64 stream) {
    for (int i = thread_index(); i < n; i += gridDim.x * BLOCK) {
        x.set_one(i, float(random_at(stream, i) >> 40) / (1 << 23) - 1);
    }
}

// Raises largest[0] to the largest |got - want| - rounding |want|, and largest[1] to the largest |want|.
// The bits of numbers without a sign sort as the numbers do, with NaN above all.
KERNEL compare(Mixed got, Mixed want, int n, float rounding, unsigned* largest) {
    unsigned error = 0, size = 0;
    for (int i = thread_index(); i < n; i += gridDim.x * BLOCK) {
        float wanted = want.one(i), excess = fabsf(got.one(i) - wanted) - rounding * fabsf(wanted);
        error = max(error, excess < 0 ? 0u : __float_as_uint(excess) & 0x7fffffffu);
        size = max(size, __float_as_uint(wanted) & 0x7fffffffu);
    }
    atomicMax(largest, error);
    atomicMax(largest + 1, size);
}
