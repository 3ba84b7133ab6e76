// Convolution in any number of groups, as a tiled product of matrices that are never stored. It is
// the fallback without cuDNN and the check on cuDNN. A matrix product is its 1x1 case.
//
// blockIdx.x counts the groups and then the tiles of the result. The blocks along y share out the
// terms of each sum, and write to consecutive copies of the result, which add_shares adds up.
#include "common.cuh"

constexpr int TILE = 64;   // a block's square of the result
constexpr int DEPTH = 16;  // the terms that it stages at a time
constexpr int PATCH = 4;   // a thread's square
constexpr int PITCH = TILE + 4;  // spreads a column over the banks, and keeps rows aligned

// Stages element(i, k) for a tile's i and the next terms k. Neighbouring threads go along whichever
// of the two is contiguous in memory.
template <bool ALONG_K, class Element>
INLINE void stage(float* staged, int first, int size, int first_k, int end_k, Element element) {
    int fast = threadIdx.x % DEPTH, slow = threadIdx.x / DEPTH;
    int k = ALONG_K ? fast : slow;
    UNROLL for (int part = 0; part < PATCH; part++) {
        int i = (ALONG_K ? slow : fast) + part * DEPTH;
        staged[k * PITCH + i] = element(first + i, first_k + k, first + i < size && first_k + k < end_k);
    }
}

// Sets out[place(m, n)] to the sum over k of a(m, k) b(n, k). The elements are asked for even past
// the edges, with `wanted` false, so that their divisions can be moved out of the loop.
template <bool A_ALONG_K, bool B_ALONG_K, class A, class B, class Place>
INLINE void multiply(int rows, int columns, int terms, int groups, A a, B b, Mixed out, Place place) {
    __shared__ __align__(16) float staged_a[DEPTH * PITCH], staged_b[DEPTH * PITCH];
    int across = (columns + TILE - 1) / TILE, tile = blockIdx.x / groups;
    int first_m = tile / across * TILE, first_n = tile % across * TILE;
    int my_m = threadIdx.x / (TILE / PATCH) * PATCH, my_n = threadIdx.x % (TILE / PATCH) * PATCH;
    bool needed = first_m + my_m < rows && first_n + my_n < columns;

    float sums[PATCH][PATCH] = {};
    for (int first_k = blockIdx.y * DEPTH; first_k < terms; first_k += gridDim.y * DEPTH) {
        stage<A_ALONG_K>(staged_a, first_m, rows, first_k, terms, a);
        stage<B_ALONG_K>(staged_b, first_n, columns, first_k, terms, b);
        __syncthreads();
        if (needed) {
            UNROLL for (int k = 0; k < DEPTH; k++) {
                float4 p = *reinterpret_cast<float4*>(staged_a + k * PITCH + my_m);
                float4 q = *reinterpret_cast<float4*>(staged_b + k * PITCH + my_n);
                float left[] = {p.x, p.y, p.z, p.w}, right[] = {q.x, q.y, q.z, q.w};
                UNROLL for (int i = 0; i < PATCH; i++) {
                    UNROLL for (int j = 0; j < PATCH; j++) sums[i][j] += left[i] * right[j];
                }
            }
        }
        __syncthreads();
    }
    int copy = blockIdx.y * rows * columns * groups;
    UNROLL for (int i = 0; i < PATCH; i++) {
        UNROLL for (int j = 0; j < PATCH; j++) {
            int m = first_m + my_m + i, n = first_n + my_n + j;
            if (m < rows && n < columns) out.set_one(copy + place(m, n), sums[i][j]);
        }
    }
}

// The part of a convolution that belongs to this block's group.
struct Group : Window {
    int all_filters, channels, filters, first_channel, first_filter, filter_size;

    INLINE Group(Window s, int filter_count, int groups)
        : Window(s), all_filters(filter_count), channels(s.c / groups), filters(filter_count / groups),
          first_channel(blockIdx.x % groups * channels), first_filter(blockIdx.x % groups * filters),
          filter_size(s.kh * s.kw * channels) {}

    // The input that an element of a filter meets at an output pixel.
    INLINE float under(Mixed x, int pixel, int element, bool wanted) const {
        Pixel at(pixel, out_h, out_w), tap(element, kw, channels);  // a filter is [ky, kx, channel]
        int iy = at.y * stride_h - pad_h + tap.n, ix = at.x * stride_w - pad_w + tap.y;
        if (!wanted || !within(iy, h) || !within(ix, w)) return 0;
        return x.one(((at.n * h + iy) * w + ix) * c + first_channel + tap.x);
    }

    INLINE int output(int pixel, int filter) const { return pixel * all_filters + first_filter + filter; }
    INLINE int weight(int filter, int element) const { return (first_filter + filter) * filter_size + element; }
};

KERNEL conv(Table<Window> window, Mixed x, Mixed w, Mixed y, int filters, int groups) {
    Group g(*window, filters, groups);
    multiply<true, true>(
        g.n * g.out_h * g.out_w, g.filters, g.filter_size, groups,
        [&](int pixel, int element, bool wanted) { return g.under(x, pixel, element, wanted); },
        [&](int filter, int element, bool wanted) { return wanted ? w.one(g.weight(filter, element)) : 0; },
        y, [&](int pixel, int filter) { return g.output(pixel, filter); });
}

// A term is a tap and a filter: [ky, kx, filter].
KERNEL conv_grad_data(Table<Window> window, Mixed dy, Mixed w, Mixed dx, int filters, int groups) {
    Group g(*window, filters, groups);
    auto gradient = [&](int pixel, int term, bool wanted) {
        Pixel at(pixel, g.h, g.w), tap(term, g.kw, g.filters);
        int y = at.y + g.pad_h - tap.n, x = at.x + g.pad_w - tap.y;
        int oy = y / g.stride_h, ox = x / g.stride_w;
        bool reached = oy * g.stride_h == y && ox * g.stride_w == x && within(oy, g.out_h) && within(ox, g.out_w);
        return wanted && reached ? dy.one(g.output((at.n * g.out_h + oy) * g.out_w + ox, tap.x)) : 0;
    };
    auto weight = [&](int channel, int term, bool wanted) {
        return wanted ? w.one(g.weight(term % g.filters, term / g.filters * g.channels + channel)) : 0;
    };
    multiply<true, false>(g.n * g.h * g.w, g.channels, g.kh * g.kw * g.filters, groups, gradient, weight, dx,
                          [&](int pixel, int channel) { return pixel * g.c + g.first_channel + channel; });
}

KERNEL conv_grad_weights(Table<Window> window, Mixed dy, Mixed x, Mixed dw, int filters, int groups) {
    Group g(*window, filters, groups);
    multiply<false, false>(
        g.filters, g.filter_size, g.n * g.out_h * g.out_w, groups,
        [&](int filter, int pixel, bool wanted) { return wanted ? dy.one(g.output(pixel, filter)) : 0; },
        [&](int element, int pixel, bool wanted) { return g.under(x, pixel, element, wanted); },
        dw, [&](int filter, int element) { return g.weight(filter, element); });
}

KERNEL add_shares(In<float> copies, Mixed out, int n, int shares) {
    int i = thread_index();
    if (i >= n) return;
    float total = 0;
    for (int share = 0; share < shares; share++) total += copies[share * n + i];
    out.set_one(i, total);
}
