// Ops on activations or floats alike. Except in sum, a thread makes one vector of the n elements.
#include "common.cuh"
#include "columns.cuh"
#include "functions.cuh"

enum Operator { ADD, SUB, MUL, DIV, GREATER };

KERNEL unary(Mixed x, Mixed y, int n, int func, float a, float b) {
    int i = thread_index() * V;
    if (i >= n) return;
    Vec z = x.get(i);
    switch (func) {
    case SIGMOID: EACH(v) z[v] = sigmoid(z[v]); break;
    case SOFTPLUS: EACH(v) z[v] = fmaxf(z[v], 0) + log1pf(expf(-fabsf(z[v]))); break;
    case EXP: EACH(v) z[v] = expf(z[v]); break;
    case LOG: EACH(v) z[v] = logf(z[v]); break;
    case ABS: EACH(v) z[v] = fabsf(z[v]); break;
    case AFFINE: EACH(v) z[v] = a * z[v] + b; break;
    case CLAMP: EACH(v) z[v] = clamp(z[v], a, b); break;
    default: z = activate(func, z);
    }
    y.set(i, z);
}

KERNEL unary_grad(Mixed dy, Mixed x, Mixed dx, int n, int func, float a, float b) {
    int i = thread_index() * V;
    if (i >= n) return;
    Vec grad = dy.get(i), z = x.get(i);
    switch (func) {
    case SIGMOID: EACH(v) grad[v] *= sigmoid(z[v]) * sigmoid(-z[v]); break;
    case SOFTPLUS: EACH(v) grad[v] *= sigmoid(z[v]); break;
    case EXP: EACH(v) grad[v] *= expf(z[v]); break;
    case LOG: EACH(v) grad[v] /= z[v]; break;
    case ABS: EACH(v) grad[v] *= (z[v] > 0) - (z[v] < 0); break;
    case AFFINE: EACH(v) grad[v] *= a; break;
    case CLAMP: EACH(v) grad[v] *= z[v] >= a && z[v] <= b; break;
    default: grad = activate_grad(func, grad, z);
    }
    dx.set(i, grad);
}

// Maps an index in [outer, mid, inner] to the one in [outer, inner].
INLINE int reduced(unsigned i, unsigned mid, unsigned inner) { return mid == 1 ? i : i / (mid * inner) * inner + i % inner; }

KERNEL binary(Mixed a, Mixed b, Mixed y, int n, int mid, int inner, int op) {
    int i = thread_index() * V;
    if (i >= n) return;
    Vec left = a.get(i), right = b.get(reduced(i, mid, inner));
    switch (op) {
    case ADD: EACH(v) left[v] += right[v]; break;
    case SUB: EACH(v) left[v] -= right[v]; break;
    case MUL: EACH(v) left[v] *= right[v]; break;
    case DIV: EACH(v) left[v] /= right[v]; break;
    case GREATER: EACH(v) left[v] = left[v] > right[v]; break;
    }
    y.set(i, left);
}

KERNEL broadcast(In<float> x, Mixed y, int n, int mid, int inner, float scale) {
    int i = thread_index() * V;
    if (i >= n) return;
    Vec value = load(x + reduced(i, mid, inner));
    EACH(v) value[v] *= scale;
    y.set(i, value);
}

KERNEL concat(Mixed a, Mixed b, Mixed y, int n, int a_width, int b_width) {
    int i = thread_index() * V;
    if (i >= n) return;
    int row = i / (a_width + b_width), column = i % (a_width + b_width);
    y.set(i, column < a_width ? a.get(row * a_width + column) : b.get(row * b_width + column - a_width));
}

KERNEL slice(Mixed x, Mixed y, int n, int x_width, int from, int width) {
    int i = thread_index() * V;
    if (i < n) y.set(i, x.get(i / width * x_width + from + i % width));
}

// `block` is 1 or a multiple of V.
KERNEL dropout(Mixed x, In<int> draw, Mixed y, int n, int block, u64 stream, int threshold, float scale) {
    int i = thread_index() * V;
    if (i >= n) return;
    u64 step = mix(random_at(stream, *draw));
    auto kept = [&](int index) { return int(random_at(step, index) >> 40) >= threshold; };
    bool block_kept = kept(i / block);
    Vec value = x.get(i);
    EACH(v) value[v] = (block == 1 ? kept(i + v) : block_kept) ? value[v] * scale : 0;
    y.set(i, value);
}

KERNEL sum(Mixed x, Mixed weights, Out<float> y, float scale, int mid, int inner, int lanes, float* partials,
           unsigned* tickets) {
    Tile t(inner, lanes);
    Vec sums[1] = {};
    auto add = [&](Vec term, Vec weight) { EACH(v) sums[0][v] += term[v] * weight[v]; };
    Vec ones;
    EACH(v) ones[v] = 1;
    if (x.half() && (weights.half() || !weights.present())) {
        // Pooling and squeeze-excite: the large sums, whose loads are worth overlapping.
        struct Row { Packed<bf16> x, weight; };
        auto get = [&](int i) { return Row{fetch(x.halves() + i), weights.present() ? fetch(weights.halves() + i) : Packed<bf16>{}}; };
        each_row<4>(t, mid, get, [&](int, Row row) { add(unpack(row.x), weights.present() ? unpack(row.weight) : ones); });
    } else {
        each_row<1>(t, mid, [&](int i) { return x.get(i); }, [&](int i, Vec term) { add(term, weights.present() ? weights.get(i) : ones); });
    }
    float totals[1];
    if (column_totals(t, sums, totals, partials, tickets)) y[t.outer * inner + t.summed_channel()] = scale * totals[0];
}
