// The functions of lowered.Func. Each turns NaN into NaN, which fmaxf would not.

enum Func { IDENTITY, RELU, RELU6, SILU, SIGMOID, SOFTPLUS, EXP, LOG, ABS, AFFINE, CLAMP };

INLINE float sigmoid(float x) { return 1 / (1 + expf(-x)); }

// SiLU would be bound by arithmetic with the exact sigmoid. This one errs by about |x| units in the last place.
INLINE float quick_sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }

INLINE float clamp(float x, float low, float high) { return x < low ? low : x > high ? high : x; }

// The functions that batch norm fuses. Any other is the identity.
INLINE Vec activate(int func, Vec x) {
    if (func == RELU) {
        EACH(v) x[v] = x[v] < 0 ? 0 : x[v];
    } else if (func == RELU6) {
        EACH(v) x[v] = clamp(x[v], 0, 6);
    } else if (func == SILU) {
        EACH(v) x[v] *= quick_sigmoid(x[v]);
    }
    return x;
}

// Returns dy times the derivative of activate at x.
INLINE Vec activate_grad(int func, Vec dy, Vec x) {
    if (func == RELU) {
        EACH(v) dy[v] = x[v] > 0 ? dy[v] : 0;
    } else if (func == RELU6) {
        EACH(v) dy[v] = x[v] > 0 && x[v] < 6 ? dy[v] : 0;
    } else if (func == SILU) {
        EACH(v) {
            float s = quick_sigmoid(x[v]);
            dy[v] *= s * (1 + x[v] * (1 - s));
        }
    }
    return dy;
}
