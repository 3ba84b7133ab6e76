// Pooling. A thread makes one vector of the result, and so a gradient gathers where it might scatter.
#include "common.cuh"

// The vector that this thread makes, in an array of [n, h, w, c].
struct Place : Pixel {
    int index, channel;
    bool exists;

    INLINE Place(Window s, int h, int w)
        : Pixel(thread_index() * V / s.c, h, w), index(thread_index() * V), channel(index % s.c), exists(n < s.n) {}
};

// Calls visit with the index of each input under an output's window, in row-major order.
template <class Visit> INLINE void each_input(Window s, int n, int oy, int ox, int channel, Visit visit) {
    int top = oy * s.stride_h - s.pad_h, left = ox * s.stride_w - s.pad_w;
    for (int y = max(top, 0); y < min(top + s.kh, s.h); y++) {
        for (int x = max(left, 0); x < min(left + s.kw, s.w); x++) visit(((n * s.h + y) * s.w + x) * s.c + channel);
    }
}

// Calls visit with the position and the index of each output whose window covers an input.
template <class Visit> INLINE void each_output(Window s, Place at, Visit visit) {
    int y = at.y + s.pad_h, x = at.x + s.pad_w;
    int top = max(y - s.kh + s.stride_h, 0) / s.stride_h, left = max(x - s.kw + s.stride_w, 0) / s.stride_w;
    for (int oy = top; oy <= min(y / s.stride_h, s.out_h - 1); oy++) {
        for (int ox = left; ox <= min(x / s.stride_w, s.out_w - 1); ox++) {
            visit(oy, ox, ((at.n * s.out_h + oy) * s.out_w + ox) * s.c + at.channel);
        }
    }
}

// A window's first maximum in each channel, and the index of the vector that holds it.
struct Winners {
    Vec value = {};
    int index[V];

    INLINE Winners(Window s, const T* x, int n, int oy, int ox, int channel) {
        EACH(v) index[v] = -1;
        each_input(s, n, oy, ox, channel, [&](int i) {
            Vec candidate = load(x + i);
            EACH(v) {
                bool wins = index[v] < 0 || candidate[v] > value[v];
                value[v] = wins ? candidate[v] : value[v];
                index[v] = wins ? i : index[v];
            }
        });
    }
};

KERNEL max_pool(Table<Window> window, In<T> x, Out<T> y) {
    Window s = *window;
    Place at(s, s.out_h, s.out_w);
    if (at.exists) store(y + at.index, Winners(s, x, at.n, at.y, at.x, at.channel).value);
}

KERNEL max_pool_grad(Table<Window> window, In<T> dy, In<T> x, Out<T> dx) {
    Window s = *window;
    Place at(s, s.h, s.w);
    if (!at.exists) return;
    Vec sum = {};
    each_output(s, at, [&](int oy, int ox, int i) {
        Vec grad = load(dy + i);
        Winners winners(s, x, at.n, oy, ox, at.channel);
        EACH(v) sum[v] += winners.index[v] == at.index ? grad[v] : 0;
    });
    store(dx + at.index, sum);
}

INLINE void add_share(Vec& sum, Window s, Vec term) {
    EACH(v) sum[v] += term[v] * (1.0f / (s.kh * s.kw));
}

KERNEL avg_pool(Table<Window> window, In<T> x, Out<T> y) {
    Window s = *window;
    Place at(s, s.out_h, s.out_w);
    if (!at.exists) return;
    Vec sum = {};
    each_input(s, at.n, at.y, at.x, at.channel, [&](int i) { add_share(sum, s, load(x + i)); });
    store(y + at.index, sum);
}

KERNEL avg_pool_grad(Table<Window> window, In<T> dy, Out<T> dx) {
    Window s = *window;
    Place at(s, s.h, s.w);
    if (!at.exists) return;
    Vec sum = {};
    each_output(s, at, [&](int, int, int i) { add_share(sum, s, load(dy + i)); });
    store(dx + at.index, sum);
}
