// Ops over every parameter in one launch. The host cuts the parameters into chunks of BLOCK vectors,
// and a block takes one.
#include "common.cuh"

enum Method { SGD, ADAM, ADAMW };

struct Chunk {
    Mixed target, source, m, v;  // for the optimiser: the parameter, its gradient and its moments
    int first, length;           // where the chunk starts, and the length of the whole arrays
    float decay;
};

// This thread's elements of a chunk: a whole vector, except at the end of an array.
struct Share : Chunk {
    int at, count;

    INLINE Share(const Chunk* chunks) : Chunk(chunks[blockIdx.x]), at(first + threadIdx.x * V), count(length - at) {}

    INLINE Vec get(Mixed array) const {
        if (count >= V) return array.get(at);
        Vec x;
        EACH(i) x[i] = i < count ? array.one(at + i) : 0;
        return x;
    }

    INLINE void set(Mixed array, Vec x) const {
        if (count >= V) return array.set(at, x);
        EACH(i) {
            if (i < count) array.set_one(at + i, x[i]);
        }
    }
};

KERNEL convert(Table<Chunk> chunks) {
    Share s(chunks);
    if (s.count > 0) s.set(s.target, s.get(s.source));
}

KERNEL accumulate(Table<Chunk> chunks, In<float> scalars) {
    Share s(chunks);
    if (s.count <= 0) return;
    float scale = scalars[0];
    Vec grad = s.get(s.source), sum = scalars[1] != 0 ? s.get(s.target) : Vec{};
    EACH(i) sum[i] += scale * grad[i];
    s.set(s.target, sum);
}

KERNEL sgd(Table<Chunk> chunks, In<float> scalars, float momentum, int nesterov) {
    Share s(chunks);
    if (s.count <= 0) return;
    float lr = scalars[0];
    Vec p = s.get(s.target), grad = s.get(s.source);
    EACH(i) grad[i] += s.decay * p[i];
    if (s.m.present()) {
        Vec m = s.get(s.m);
        EACH(i) {
            m[i] = momentum * m[i] + grad[i];
            grad[i] = nesterov ? grad[i] + momentum * m[i] : m[i];
        }
        s.set(s.m, m);
    }
    EACH(i) p[i] -= lr * grad[i];
    s.set(s.target, p);
}

KERNEL adam(Table<Chunk> chunks, In<float> scalars, int method, float beta1, float beta2, float eps) {
    Share s(chunks);
    if (s.count <= 0) return;
    float lr = scalars[0], step = lr / scalars[1], inverse_root_c2 = 1 / sqrtf(scalars[2]);
    Vec p = s.get(s.target), grad = s.get(s.source), m = s.get(s.m), v = s.get(s.v);
    EACH(i) {
        if (method == ADAMW) {
            p[i] *= 1 - lr * s.decay;
        } else {
            grad[i] += s.decay * p[i];
        }
        m[i] = beta1 * m[i] + (1 - beta1) * grad[i];
        v[i] = beta2 * v[i] + (1 - beta2) * grad[i] * grad[i];
    }
    s.set(s.m, m);
    s.set(s.v, v);
    EACH(i) p[i] -= step * m[i] / (sqrtf(v[i]) * inverse_root_c2 + eps);
    s.set(s.target, p);
}
