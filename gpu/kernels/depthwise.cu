// Depthwise convolution, for the filter width KW and the horizontal stride STRIDE, which is 1 or 2.
#include "common.cuh"
#include "columns.cuh"
#include "strips.cuh"

constexpr int MAX_HEIGHT = 7;  // of a filter

// The block's filters, turned in shared memory from [channel, tap] to [tap, channel]. The halves of
// a lane's vector lie apart, so that a warp's 16-byte reads fall in different banks.
struct Filters {
    static constexpr int PITCH = MAX_LANES * V;
    float* taps;

    INLINE static int slot(int tap, int lane, int v) { return tap * PITCH + v / 4 * (PITCH / 2) + lane * min(V, 4) + v % 4; }

    INLINE Filters(Tile t, const float* w, int kh) {
        __shared__ __align__(16) float shared[MAX_HEIGHT * KW * PITCH];
        taps = shared;
        int size = kh * KW, count = min(t.width, t.channels - t.first) * size;
        for (int i = threadIdx.x; i < count; i += BLOCK) {
            int c = i / size;
            taps[slot(i % size, c / V, c % V)] = w[t.first * size + i];
        }
        __syncthreads();
    }

    INLINE Vec at(int tap, int lane) const {
        const float* low = taps + slot(tap, lane, 0);
#if V == 8
        return unpack(Packed<float>{*reinterpret_cast<const float4*>(low), *reinterpret_cast<const float4*>(low + PITCH / 2)});
#else
        return load(low);
#endif
    }
};

INLINE void store_strip(Tile t, T* images, int line, int from, int width, const Vec (&strip)[STRIP]) {
    UNROLL for (int i = 0; i < STRIP; i++) {
        if (within(from + i, width)) store(images + (line * width + from + i) * t.channels + t.channel, strip[i]);
    }
}

KERNEL depthwise(Table<Window> window, In<T> x, In<float> w, Out<T> y, int lanes) {
    Window s = *window;
    Tile t(s.c, lanes);
    Filters filters(t, w, s.kh);
    if (!t.active) return;
    int across = strips_in(s.out_w);
    for (int strip = t.first_row(); strip < s.n * s.out_h * across; strip += t.row_step()) {
        Pixel at(strip, s.out_h, across);
        Vec sums[STRIP] = {};
        for (int ky = 0; ky < s.kh; ky++) {
            int iy = at.y * s.stride_h - s.pad_h + ky;
            if (!within(iy, s.h)) continue;
            Pixels<SPAN> inputs(t, x, at.n * s.h + iy, at.x * STRIP * STRIDE - s.pad_w, s.w);
            UNROLL for (int kx = 0; kx < KW; kx++) {
                Vec tap = filters.at(ky * KW + kx, t.lane);
                UNROLL for (int i = 0; i < STRIP; i++) multiply_add(sums[i], inputs[i * STRIDE + kx], tap);
            }
        }
        store_strip(t, y, at.n * s.out_h + at.y, at.x * STRIP, s.out_w, sums);
    }
}

// Strips begin where the padded position is a multiple of the stride, so that the compiler knows
// which taps reach which pixel of a strip.
KERNEL depthwise_grad_data(Table<Window> window, In<T> dy, In<float> w, Out<T> dx, int lanes) {
    constexpr int BEHIND = (KW - 1) / STRIDE;  // the outputs to the left that reach a strip
    Window s = *window;
    Tile t(s.c, lanes);
    Filters filters(t, w, s.kh);
    if (!t.active) return;
    int early = s.pad_w % STRIDE, across = strips_in(s.w + early);
    for (int strip = t.first_row(); strip < s.n * s.h * across; strip += t.row_step()) {
        Pixel at(strip, s.h, across);
        int ix = at.x * STRIP - early, padded_y = at.y + s.pad_h;
        Vec sums[STRIP] = {};
        for (int ky = padded_y % s.stride_h, oy = padded_y / s.stride_h; ky < s.kh; ky += s.stride_h, oy--) {
            if (!within(oy, s.out_h)) continue;
            Pixels<BEHIND + STRIP / STRIDE> grads(t, dy, at.n * s.out_h + oy, (ix + s.pad_w) / STRIDE - BEHIND, s.out_w);
            UNROLL for (int kx = 0; kx < KW; kx++) {
                Vec tap = filters.at(ky * KW + kx, t.lane);
                UNROLL for (int i = 0; i < STRIP; i++) {
                    if ((i - kx) % STRIDE == 0) multiply_add(sums[i], grads[BEHIND + (i - kx) / STRIDE], tap);
                }
            }
        }
        store_strip(t, dx, at.n * s.h + at.y, ix, s.w, sums);
    }
}

// The tile's outer index is the row of the filter.
KERNEL depthwise_grad_weights(Table<Window> window, In<T> dy, In<T> x, Out<float> dw, int lanes, float* partials,
                              unsigned* tickets) {
    Window s = *window;
    Tile t(s.c, lanes);
    int ky = t.outer, across = strips_in(s.out_w);
    Vec sums[KW] = {};
    for (int strip = t.first_row(); t.active && strip < s.n * s.out_h * across; strip += t.row_step()) {
        Pixel at(strip, s.out_h, across);
        int iy = at.y * s.stride_h - s.pad_h + ky;
        if (!within(iy, s.h)) continue;
        Pixels<STRIP> grads(t, dy, at.n * s.out_h + at.y, at.x * STRIP, s.out_w);
        Pixels<SPAN> inputs(t, x, at.n * s.h + iy, at.x * STRIP * STRIDE - s.pad_w, s.w);
        UNROLL for (int i = 0; i < STRIP; i++) {
            UNROLL for (int kx = 0; kx < KW; kx++) multiply_add(sums[kx], grads[i], inputs[i * STRIDE + kx]);
        }
    }
    float totals[KW];
    if (!column_totals(t, sums, totals, partials, tickets)) return;
    UNROLL for (int kx = 0; kx < KW; kx++) dw[(t.summed_channel() * s.kh + ky) * KW + kx] = totals[kx];
}
