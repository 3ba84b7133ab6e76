// What the depthwise kernels share. A thread works on a strip of neighbouring pixels, so that each
// vector that it loads meets several taps. The strips are the rows of its Tile.

constexpr int STRIP = 4;
constexpr int SPAN = (STRIP - 1) * STRIDE + KW;  // the inputs under a strip of outputs

INLINE int strips_in(int pixels) { return (pixels + STRIP - 1) / STRIP; }

// COUNT neighbouring pixels in a line of an image, those outside it being zero.
template <int COUNT> struct Pixels {
    Packed<T> held[COUNT];

    INLINE Pixels(Tile t, const T* images, int line, int from, int width) {
        const T* start = images + line * width * t.channels + t.channel;
        UNROLL for (int i = 0; i < COUNT; i++) {
            held[i] = within(from + i, width) ? fetch(start + (from + i) * t.channels) : Packed<T>{};
        }
    }

    INLINE Vec operator[](int i) const { return unpack(held[i]); }
};

INLINE void multiply_add(Vec& sum, Vec a, Vec b) {
    EACH(v) sum[v] += a[v] * b[v];
}
