// Threads laid over an array of [outer, rows, channels], and sums down its columns.
//
// A block takes a tile of `lanes` vectors of channels, and its threads form as many rows of that
// width as fit. blockIdx.x counts tiles and then `outer`; the blocks along y share out the rows.
// So a thread keeps its channels throughout, and a warp reads whole cache lines.

constexpr int MAX_LANES = V == 8 ? 8 : 32;

struct Tile {
    int channels, outer;
    int first, width;   // the block's channels; the last tile's may reach past the end
    int height;         // the rows of threads in the block
    int lane, row;      // this thread's place in it
    int channel;        // the first of this thread's channels
    bool active;        // false for a thread that is left over

    INLINE Tile(int channels_, int lanes) : channels(channels_), width(lanes * V), height(BLOCK / lanes) {
        unsigned tiles = (channels + width - 1) / width;
        outer = blockIdx.x / tiles;
        first = blockIdx.x % tiles * width;
        lane = threadIdx.x % lanes;
        row = threadIdx.x / lanes;
        channel = first + lane * V;
        active = row < height && channel < channels;
    }

    INLINE int first_row() const { return blockIdx.y * height + row; }
    INLINE int row_step() const { return gridDim.y * height; }

    // Once columns are summed, each of the block's first threads holds the totals of one channel.
    INLINE int summed_channel() const { return first + threadIdx.x; }
    INLINE bool holds_total() const { return int(threadIdx.x) < width && summed_channel() < channels; }
};

// Calls use(i, get(i)) for the index i of this thread's vector in each of its rows, AHEAD rows at
// a time, so that their loads overlap.
template <int AHEAD, class Get, class Use> INLINE void each_row(Tile t, int rows, Get get, Use use) {
    if (!t.active) return;
    int step = t.row_step();
    auto index = [&](int row) { return (t.outer * rows + row) * t.channels + t.channel; };
    for (int row = t.first_row(); row < rows; row += AHEAD * step) {
        decltype(get(0)) held[AHEAD] = {};
        UNROLL for (int a = 0; a < AHEAD; a++) {
            if (row + a * step < rows) held[a] = get(index(row + a * step));
        }
        UNROLL for (int a = 0; a < AHEAD; a++) {
            if (row + a * step < rows) use(index(row + a * step), held[a]);
        }
    }
}

// Adds up one vector from each row of the block's threads, in a fixed order.
INLINE float block_total(Tile t, Vec sum) {
    __shared__ __align__(16) float rows[BLOCK * V];
    __shared__ float groups[BLOCK];
    int me = threadIdx.x, group_count = BLOCK / t.width;
    store(rows + me * V, sum);
    __syncthreads();
    if (me / t.width < group_count) {
        float total = 0;
        for (int row = me / t.width; row < t.height; row += group_count) total += rows[row * t.width + me % t.width];
        groups[me] = total;
    }
    __syncthreads();
    float total = 0;
    if (me < t.width) {
        for (int group = 0; group < group_count; group++) total += groups[group * t.width + me];
    }
    return total;
}

// Loads what another block of this launch wrote, which the multiprocessor's own cache may lack.
INLINE Vec load_fresh(const float* from) {
#if V == 8
    const float4* quads = reinterpret_cast<const float4*>(from);
    return unpack(Packed<float>{__ldcg(quads), __ldcg(quads + 1)});
#else
    return {{__ldcg(from)}};
#endif
}

// Sums K vectors from every thread of the blocks that share a tile. It returns true in one thread
// for each channel, which then has that channel's totals. Every thread of the block must call it.
//
// Each block leaves its share in `partials` and draws a ticket. The one that draws the last adds
// up the shares by their index, so the result does not depend on which block that is. Tickets are
// zero before and after.
template <int K> INLINE bool column_totals(Tile t, Vec (&sums)[K], float (&totals)[K], float* partials, unsigned* tickets) {
    __shared__ bool last;
    UNROLL for (int k = 0; k < K; k++) totals[k] = block_total(t, sums[k]);
    int shares = gridDim.y;
    if (shares == 1) return t.holds_total();

    auto share = [&](int y, int k) { return partials + ((t.outer * shares + y) * K + k) * t.channels; };
    if (t.holds_total()) {
        UNROLL for (int k = 0; k < K; k++) share(blockIdx.y, k)[t.summed_channel()] = totals[k];
        __threadfence();
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicInc(tickets + blockIdx.x, shares - 1) == unsigned(shares - 1);
        __threadfence();
    }
    __syncthreads();
    if (!last) return false;

    UNROLL for (int k = 0; k < K; k++) sums[k] = Vec{};
    if (t.active) {
        _Pragma("unroll 2") for (int y = t.row; y < shares; y += t.height) {
            UNROLL for (int k = 0; k < K; k++) {
                Vec part = load_fresh(share(y, k) + t.channel);
                EACH(v) sums[k][v] += part[v];
            }
        }
    }
    UNROLL for (int k = 0; k < K; k++) totals[k] = block_total(t, sums[k]);
    return t.holds_total();
}
