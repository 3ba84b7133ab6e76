// The small ops that losses are made of.
#include "common.cuh"

// The index of the first of the `mid` elements that the i-th element of [outer, inner] stands for.
INLINE int column_start(int i, int mid, int inner) { return i / inner * mid * inner + i % inner; }

INLINE int first_maximum(Mixed x, int start, int mid, int inner) {
    int best = start;
    float largest = x.one(start);
    for (int m = 1; m < mid; m++) {
        float value = x.one(start + m * inner);
        if (value > largest) best = start + m * inner, largest = value;
    }
    return best;
}

// In maximum and maximum_grad, a thread takes one of the n columns.
KERNEL maximum(Mixed x, Out<float> y, int n, int mid, int inner) {
    int i = thread_index();
    if (i < n) y[i] = x.one(first_maximum(x, column_start(i, mid, inner), mid, inner));
}

KERNEL maximum_grad(In<float> dy, Mixed x, Mixed dx, int n, int mid, int inner) {
    int i = thread_index();
    if (i >= n) return;
    int start = column_start(i, mid, inner), best = first_maximum(x, start, mid, inner);
    for (int m = 0; m < mid; m++) dx.set_one(start + m * inner, start + m * inner == best ? dy[i] : 0);
}

KERNEL rank(In<float> x, Out<float> y, int n, int mid, int inner) {
    int i = thread_index();
    if (i >= n) return;
    int start = i - i / inner % mid * inner, ahead = 0;
    float mine = x[i];
    for (int m = 0; m < mid; m++) {
        int other = start + m * inner;
        ahead += x[other] > mine || (x[other] == mine && other < i);
    }
    y[i] = ahead;
}

KERNEL choose(In<float> condition, In<float> a, In<float> b, Out<float> y, int n) {
    int i = thread_index();
    if (i < n) y[i] = condition[i] != 0 ? a[i] : b[i];
}

// Combines a value from each thread of the warp, and gives all of them the same result.
template <class Combine> INLINE float across_warp(float value, Combine combine) {
    UNROLL for (int distance = WARP / 2; distance > 0; distance /= 2) {
        value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    }
    return value;
}

INLINE float warp_sum(float value) {
    return across_warp(value, [](float a, float b) { return a + b; });
}

// In log_softmax and log_softmax_grad, a warp takes a row.
KERNEL log_softmax(In<float> x, Out<float> y, int rows, int k) {
    int row = thread_index() / WARP;
    if (row >= rows) return;
    int first = row * k + threadIdx.x % WARP, end = (row + 1) * k;
    float largest = x[row * k], total = 0;
    for (int i = first; i < end; i += WARP) largest = fmaxf(largest, x[i]);
    largest = across_warp(largest, [](float a, float b) { return fmaxf(a, b); });
    for (int i = first; i < end; i += WARP) total += expf(x[i] - largest);
    float log_total = logf(warp_sum(total));
    for (int i = first; i < end; i += WARP) y[i] = x[i] - largest - log_total;
}

KERNEL log_softmax_grad(In<float> dy, In<float> y, Out<float> dx, int rows, int k) {
    int row = thread_index() / WARP;
    if (row >= rows) return;
    int first = row * k + threadIdx.x % WARP, end = (row + 1) * k;
    float total = 0;
    for (int i = first; i < end; i += WARP) total += dy[i];
    total = warp_sum(total);
    for (int i = first; i < end; i += WARP) dx[i] = dy[i] - expf(y[i]) * total;
}

KERNEL gather(In<float> x, In<int> index, Out<float> y, int rows, int k) {
    int row = thread_index();
    if (row < rows) y[row] = within(index[row], k) ? x[row * k + index[row]] : 0;
}

KERNEL scatter(In<float> x, In<int> index, Out<float> y, int rows, int k) {
    int i = thread_index();
    if (i < rows * k) y[i] = index[i / k] == i % k ? x[i / k] : 0;
}

KERNEL track(In<float> loss, In<int> step, Out<float> meter, float weight) {
    enum { SUM, WEIGHT, BAD_STEP };
    if (thread_index() > 0) return;
    meter[SUM] += weight * *loss;
    meter[WEIGHT] += weight;
    bool finite = fabsf(*loss) <= 3.4028234e38f;
    if (!finite && meter[BAD_STEP] == 0) meter[BAD_STEP] = *step;
}
