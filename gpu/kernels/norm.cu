// Batch norm, fused with the residual and the activation in both directions.
#include "common.cuh"
#include "columns.cuh"
#include "functions.cuh"

INLINE void move_running(float* running, int channels, int c, float mean, float variance, int rows, float momentum) {
    float unbiased = variance * (float(rows) / float(max(rows - 1, 1)));
    running[c] += momentum * (mean - running[c]);
    running[channels + c] += momentum * (unbiased - running[channels + c]);
}

// The moments are taken about each channel's first value, which keeps the variance accurate however
// far the mean is from zero. It also moves the running statistics, if it is given them.
KERNEL batch_stats(In<T> x, Out<float> stats, Out<float> running, float momentum, int rows, int channels, int lanes,
                   float* partials, unsigned* tickets) {
    Tile t(channels, lanes);
    Vec origin = t.active ? load(x + t.channel) : Vec{};
    Vec sums[2] = {};
    each_row<4>(t, rows, [&](int i) { return fetch(x + i); }, [&](int, Packed<T> packed) {
        Vec value = unpack(packed);
        EACH(v) {
            float offset = value[v] - origin[v];
            sums[0][v] += offset;
            sums[1][v] += offset * offset;
        }
    });
    float totals[2];
    if (!column_totals(t, sums, totals, partials, tickets)) return;
    int c = t.summed_channel();
    float offset = totals[0] / rows, spread = totals[1] / rows - offset * offset;
    float mean = widen(x[c]) + offset, variance = spread < 0 ? 0 : spread;
    stats[c] = mean;
    stats[channels + c] = variance;
    if (running) move_running(running, channels, c, mean, variance, rows, momentum);
}

KERNEL running_stats(In<float> stats, Out<float> running, float momentum, int rows, int channels) {
    int c = thread_index();
    if (c < channels) move_running(running, channels, c, stats[c], stats[channels + c], rows, momentum);
}

// The constants of one thread's channels. Both directions get z from here, and so agree on its sign.
struct Channels {
    Vec mean = {}, inverse_deviation = {}, scale = {}, shift = {};

    INLINE Channels(Tile t, const float* stats, const float* gamma, const float* beta, float eps) {
        if (!t.active) return;
        Vec variance = load(stats + t.channels + t.channel);
        mean = load(stats + t.channel);
        scale = load(gamma + t.channel);
        shift = load(beta + t.channel);
        EACH(v) {
            inverse_deviation[v] = rsqrtf(variance[v] + eps);
            scale[v] *= inverse_deviation[v];
        }
    }

    INLINE Vec centre(Packed<T> packed) const {
        Vec x = unpack(packed);
        EACH(v) x[v] -= mean[v];
        return x;
    }

    INLINE Vec z(Vec centred) const {
        EACH(v) centred[v] = fmaf(centred[v], scale[v], shift[v]);
        return centred;
    }
};

INLINE Packed<T> fetch_optional(const T* array, int i) { return array ? fetch(array + i) : Packed<T>{}; }

KERNEL batch_norm(In<T> x, In<float> stats, In<float> gamma, In<float> beta, In<T> residual, Out<T> y, float eps,
                  int func, int rows, int channels, int lanes) {
    struct Row { Packed<T> x, residual; };
    Tile t(channels, lanes);
    Channels c(t, stats, gamma, beta, eps);
    each_row<4>(t, rows, [&](int i) { return Row{fetch(x + i), fetch_optional(residual, i)}; }, [&](int i, Row row) {
        Vec z = c.z(c.centre(row.x)), added = unpack(row.residual);
        EACH(v) z[v] += added[v];
        store(y + i, activate(func, z));
    });
}

// The gradient may come in two parts, dy and more_dy, which saves the pass that would add them.
// If it stores dz, batch_norm_grad_data need read neither of them, nor y.
KERNEL batch_norm_grad_params(In<T> dy, In<T> more_dy, In<T> x, In<float> stats, In<float> gamma, In<float> beta, In<T> y,
                              Out<float> dgamma, Out<float> dbeta, Out<T> dz, float eps, int func, int rows, int channels,
                              int lanes, float* partials, unsigned* tickets) {
    struct Row { Packed<T> dy, more_dy, x, y; };
    Tile t(channels, lanes);
    Channels c(t, stats, gamma, beta, eps);
    Vec sums[2] = {};
    auto get = [&](int i) { return Row{fetch(dy + i), fetch_optional(more_dy, i), fetch(x + i), fetch_optional(y, i)}; };
    each_row<2>(t, rows, get, [&](int i, Row row) {
        Vec centred = c.centre(row.x), grad = unpack(row.dy), more = unpack(row.more_dy);
        EACH(v) grad[v] += more[v];
        grad = activate_grad(func, grad, y ? unpack(row.y) : c.z(centred));
        if (dz) store(dz + i, grad);
        EACH(v) {
            sums[0][v] += grad[v] * centred[v];
            sums[1][v] += grad[v];
        }
    });
    float totals[2];
    if (!column_totals(t, sums, totals, partials, tickets)) return;
    int channel = t.summed_channel();
    dgamma[channel] = totals[0] * rsqrtf(stats[channels + channel] + eps);
    dbeta[channel] = totals[1];
}

KERNEL batch_norm_grad_data(In<T> dy, In<T> x, In<float> stats, In<float> gamma, In<float> beta, In<T> y, In<float> dgamma,
                            In<float> dbeta, Out<T> dx, Out<T> dz, float eps, int func, int rows, int channels, int lanes) {
    struct Row { Packed<T> dy, x, y; };
    Tile t(channels, lanes);
    if (!t.active) return;
    Channels c(t, stats, gamma, beta, eps);
    Vec slope = load(dgamma + t.channel), level = load(dbeta + t.channel);
    float share = 1.0f / rows;
    EACH(v) {
        slope[v] *= share * c.inverse_deviation[v];
        level[v] *= share;
    }
    auto get = [&](int i) { return Row{fetch(dy + i), fetch(x + i), fetch_optional(y, i)}; };
    each_row<2>(t, rows, get, [&](int i, Row row) {
        Vec centred = c.centre(row.x);
        Vec grad = activate_grad(func, unpack(row.dy), y ? unpack(row.y) : c.z(centred));
        if (dz) store(dz + i, grad);
        EACH(v) grad[v] = c.scale[v] * (grad[v] - level[v] - centred[v] * slope[v]);
        store(dx + i, grad);
    });
}
