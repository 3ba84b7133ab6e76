// The weight gradient of a depthwise convolution with a square filter, in one pass. Where depthwise.cu
// reads both arrays once for each row of the filter, a thread here keeps the sums of every tap, and
// so needs more registers. The device's timings choose between them.
#include "common.cuh"
#include "columns.cuh"
#include "strips.cuh"

KERNEL depthwise_grad_weights_one_pass(Table<Window> window, In<T> dy, In<T> x, Out<float> dw, int lanes,
                                       float* partials, unsigned* tickets) {
    constexpr int TAPS = KW * KW;
    Window s = *window;
    Tile t(s.c, lanes);
    int across = strips_in(s.out_w);
    Vec sums[TAPS] = {};
    for (int strip = t.first_row(); t.active && strip < s.n * s.out_h * across; strip += t.row_step()) {
        Pixel at(strip, s.out_h, across);
        Pixels<STRIP> grads(t, dy, at.n * s.out_h + at.y, at.x * STRIP, s.out_w);
        UNROLL for (int ky = 0; ky < KW; ky++) {
            int iy = at.y * s.stride_h - s.pad_h + ky;
            if (!within(iy, s.h)) continue;
            Pixels<SPAN> inputs(t, x, at.n * s.h + iy, at.x * STRIP * STRIDE - s.pad_w, s.w);
            UNROLL for (int i = 0; i < STRIP; i++) {
                UNROLL for (int kx = 0; kx < KW; kx++) multiply_add(sums[ky * KW + kx], grads[i], inputs[i * STRIDE + kx]);
            }
        }
    }
    float totals[TAPS];
    if (!column_totals(t, sums, totals, partials, tickets)) return;
    UNROLL for (int tap = 0; tap < TAPS; tap++) dw[t.summed_channel() * TAPS + tap] = totals[tap];
}
