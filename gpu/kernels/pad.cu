// Rows of fewer than V channels to whole vectors and back, since tensor cores read whole vectors.
// A thread takes a row.
#include "common.cuh"

KERNEL pad_channels(Mixed x, Out<bf16> padded, int rows, int channels) {
    int row = thread_index();
    if (row >= rows) return;
    Vec whole;
    EACH(c) whole[c] = c < channels ? x.one(row * channels + c) : 0;
    store(padded + row * V, whole);
}

KERNEL crop_channels(In<bf16> padded, Mixed x, int rows, int channels) {
    int row = thread_index();
    if (row >= rows) return;
    Vec whole = load(padded + row * V);
    EACH(c) {
        if (c < channels) x.set_one(row * channels + c, whole[c]);
    }
}
