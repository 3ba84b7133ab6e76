// Kernels with one mistake each, which the test driver must catch, and one with none.
constexpr int BLOCK = 64;
#define KERNEL extern "C" __global__ void

KERNEL reverse(const float* x, float* y) {
    __shared__ float held[BLOCK];
    held[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    y[threadIdx.x] = __shfl_xor_sync(0xffffffffu, held[BLOCK - 1 - threadIdx.x], 1);
}

KERNEL reads_past_the_end(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x + 1]; }
KERNEL reads_before_the_start(const float* x, float* y) { y[threadIdx.x] = x[int(threadIdx.x) - 1]; }
KERNEL writes_past_the_end(const float* x, float* y) { y[threadIdx.x + 1] = x[threadIdx.x]; }
KERNEL writes_to_the_host(const float* x, float*) { *reinterpret_cast<float*>(4096) = x[0]; }
KERNEL reads_its_output(const float* x, float* y) { y[threadIdx.x] += x[threadIdx.x]; }
KERNEL misaligns_a_vector(const float* x, float* y) { y[threadIdx.x] = reinterpret_cast<const float4*>(x + 1)->x; }
KERNEL blocks_share_an_output(const float* x, float* y) { y[threadIdx.x] = x[blockIdx.x]; }

KERNEL lacks_a_barrier_after_writing(const float* x, float* y) {
    __shared__ float held[BLOCK];
    held[threadIdx.x] = x[threadIdx.x];
    y[threadIdx.x] = held[threadIdx.x / 2];
}

KERNEL lacks_a_barrier_after_reading(const float* x, float* y) {
    __shared__ float held[BLOCK];
    held[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    held[threadIdx.x] = held[min(threadIdx.x + 1, BLOCK - 1u)];
    __syncthreads();
    y[threadIdx.x] = held[threadIdx.x];
}

KERNEL reads_unset_shared_memory(const float* x, float* y) {
    __shared__ float held[2 * BLOCK];
    held[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    y[threadIdx.x] = held[threadIdx.x + 1];
}

KERNEL overruns_shared_memory(const float* x, float* y) {
    __shared__ float held[BLOCK];
    held[threadIdx.x + 1] = x[threadIdx.x];
    __syncthreads();
    y[threadIdx.x] = held[1];
}

KERNEL splits_at_a_barrier(const float*, float*) {
    if (threadIdx.x < 5) __syncthreads();
}

KERNEL splits_at_a_shuffle(const float* x, float* y) {
    if (threadIdx.x < 5) y[threadIdx.x] = __shfl_xor_sync(0xffffffffu, x[0], 1);
}
