// What every kernel shares. No CUDA header is included, since a GPU host may have none.
//
// The host compiles each file with the macros that it uses: T, the type of activations (float or
// bf16), and V, the elements that a thread moves at once (8 where sizes allow, or 1). Arrays begin
// on 16-byte boundaries and have fewer than 2^31 elements. The host reads each KERNEL's parameters
// from this source, and checks its arguments against them.

#ifndef V
#define V 1
#endif

typedef unsigned char u8;
typedef unsigned long long u64;

constexpr int BLOCK = 256;  // the threads of every block
constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffu;

#define KERNEL extern "C" __global__ void __launch_bounds__(BLOCK)
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define EACH(v) UNROLL for (int v = 0; v < V; v++)

template <class E> using In = const E* __restrict__;
template <class E> using Out = E* __restrict__;
template <class E> using Table = const E* __restrict__;  // structs that the host packed

INLINE int thread_index() { return blockIdx.x * BLOCK + threadIdx.x; }

struct bf16 {
    unsigned short bits;
};

// Rounds two numbers to bfloat16, with ties to even, and puts the first in the low half.
INLINE unsigned round_pair(float first, float second) {
#if __CUDA_ARCH__ >= 800
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    return pair;
#else
    auto round = [](float x) {
        unsigned bits = __float_as_uint(x);
        return x != x ? 0x7fffu : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    };
    return round(first) | round(second) << 16;
#endif
}

INLINE float widen(float x) { return x; }
INLINE float widen(bf16 x) { return __uint_as_float(unsigned(x.bits) << 16); }
INLINE void put(float* to, float x) { *to = x; }
INLINE void put(bf16* to, float x) { to->bits = (unsigned short)round_pair(x, 0); }

// V consecutive elements, as they are computed with. Vec{} is zeros.
struct Vec {
    float at[V];
    INLINE float& operator[](int v) { return at[v]; }
    INLINE float operator[](int v) const { return at[v]; }
};

// V consecutive elements, as they lie in memory. A thread that fetches several before it unpacks
// any has all those loads in flight at once.
template <class E> struct Packed;

#if V == 8
template <> struct Packed<float> { float4 low, high; };
template <> struct Packed<bf16> { uint4 pairs; };

INLINE Vec unpack(Packed<float> p) {
    return {{p.low.x, p.low.y, p.low.z, p.low.w, p.high.x, p.high.y, p.high.z, p.high.w}};
}

INLINE Vec unpack(Packed<bf16> p) {
    auto low = [](unsigned pair) { return __uint_as_float(pair << 16); };
    auto high = [](unsigned pair) { return __uint_as_float(pair & 0xffff0000u); };
    uint4 q = p.pairs;
    return {{low(q.x), high(q.x), low(q.y), high(q.y), low(q.z), high(q.z), low(q.w), high(q.w)}};
}

INLINE void store(float* to, Vec x) {
    reinterpret_cast<float4*>(to)[0] = {x[0], x[1], x[2], x[3]};
    reinterpret_cast<float4*>(to)[1] = {x[4], x[5], x[6], x[7]};
}

INLINE void store(bf16* to, Vec x) {
    *reinterpret_cast<uint4*>(to) = {round_pair(x[0], x[1]), round_pair(x[2], x[3]), round_pair(x[4], x[5]),
                                     round_pair(x[6], x[7])};
}
#else
template <class E> struct Packed { E one; };
template <class E> INLINE Vec unpack(Packed<E> p) { return {{widen(p.one)}}; }
template <class E> INLINE void store(E* to, Vec x) { put(to, x[0]); }
#endif

template <class E> INLINE Packed<E> fetch(const E* from) { return *reinterpret_cast<const Packed<E>*>(from); }
template <class E> INLINE Vec load(const E* from) { return unpack(fetch(from)); }

// An array of either float or bf16. The lowest bit of its address is set for bf16.
struct Mixed {
    u64 tagged;

    INLINE bool present() const { return tagged != 0; }
    INLINE bool half() const { return tagged & 1; }
    INLINE float* floats() const { return reinterpret_cast<float*>(tagged); }
    INLINE bf16* halves() const { return reinterpret_cast<bf16*>(tagged - 1); }

    INLINE float one(int i) const { return half() ? widen(halves()[i]) : floats()[i]; }
    INLINE void set_one(int i, float x) const { half() ? put(halves() + i, x) : put(floats() + i, x); }
    INLINE Vec get(int i) const { return half() ? load(halves() + i) : load(floats() + i); }
    INLINE void set(int i, Vec x) const { half() ? store(halves() + i, x) : store(floats() + i, x); }
};

// lowered.Window, with the size of its output.
struct alignas(16) Window {
    int n, h, w, c, kh, kw, stride_h, stride_w, pad_h, pad_w, out_h, out_w;
};

// A position in an array of [n, h, w].
struct Pixel {
    int n, y, x;
    INLINE Pixel(unsigned index, unsigned h, unsigned w) : n(index / w / h), y(index / w % h), x(index % w) {}
};

INLINE bool within(int i, int size) { return unsigned(i) < unsigned(size); }

INLINE u64 mix(u64 z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
    z = (z ^ z >> 27) * 0x94d049bb133111ebull;
    return z ^ z >> 31;
}

// The i-th number of rng.Stream(stream).
INLINE u64 random_at(u64 stream, u64 i) { return mix(stream + (i + 1) * 0x9e3779b97f4a7c15ull); }
