// From rows of a data set to activations: augmented images, and embedded tokens.
#include "common.cuh"

// A thread makes one pixel. The table, unlike other arrays, may have more than 2^31 elements.
KERNEL images(In<u8> table, In<int> rows, In<float> affine, In<float> mean, In<float> deviation, Mixed y, int n, int h,
              int w, int channels, int source_h, int source_w) {
    int i = thread_index();
    Pixel at(i, h, w);
    if (at.n >= n) return;
    const float* m = affine + 6 * at.n;
    // Far outside the image every sample is 0, and the clamp keeps positions within an int.
    float sx = fminf(fmaxf(m[0] * at.x + m[1] * at.y + m[2], -2), source_w);
    float sy = fminf(fmaxf(m[3] * at.x + m[4] * at.y + m[5], -2), source_h);
    int left = floorf(sx), top = floorf(sy);
    float across = sx - left, down = sy - top;
    const u8* image = table + u64(rows[at.n]) * (source_h * source_w * channels);
    for (int c = 0; c < channels; c++) {
        auto pixel = [&](int row, int column) -> float {
            return within(row, source_h) && within(column, source_w) ? image[(row * source_w + column) * channels + c] : 0;
        };
        float upper = (1 - across) * pixel(top, left) + across * pixel(top, left + 1);
        float lower = (1 - across) * pixel(top + 1, left) + across * pixel(top + 1, left + 1);
        y.set_one(i * channels + c, (((1 - down) * upper + down * lower) / 255 - mean[c]) / deviation[c]);
    }
}

KERNEL embedding(In<float> table, In<int> ids, Mixed y, int n, int dim) {
    int i = thread_index();
    if (i < n * dim) y.set_one(i, table[ids[i / dim] * dim + i % dim]);
}

// A warp takes a word, and adds up its occurrences in their order. The blocks along y share out the
// columns.
KERNEL embedding_grad(Mixed dy, In<int> ids, Out<float> dtable, int n, int vocabulary, int dim, int padding) {
    constexpr int PARTS = 4;
    int word = thread_index() / WARP, lane = threadIdx.x % WARP;
    if (word >= vocabulary) return;
    auto column = [&](int part) -> int { return (blockIdx.y * PARTS + part) * WARP + lane; };
    float sums[PARTS] = {};
    for (int first = 0; first < n && word != padding; first += WARP) {
        unsigned found = __ballot_sync(WHOLE_WARP, first + lane < n && ids[first + lane] == word);
        for (; found != 0; found &= found - 1) {
            int i = first + __ffs(found) - 1;
            UNROLL for (int part = 0; part < PARTS; part++) {
                if (column(part) < dim) sums[part] += dy.one(i * dim + column(part));
            }
        }
    }
    UNROLL for (int part = 0; part < PARTS; part++) {
        if (column(part) < dim) dtable[word * dim + column(part)] = sums[part];
    }
}
