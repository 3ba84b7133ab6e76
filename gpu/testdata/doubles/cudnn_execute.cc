// The test cuDNN's arithmetic. It follows the dimensions, strides and addresses that it is given.
//
// HANDOFF_TEST_CUDNN makes it misbehave:
//
//   wrong                 every engine leaves out the filter's last tap
//   fastest-wrong         only the fastest engine does
//   faulting              the tensor-core engine faults on the device
//   crashing              it ends the process
//   unsteady              every engine's result changes from run to run
//   serial                the heuristics also suggest the serial engine
//   reversed              the tiled engine's two settings swap speeds
//   wants-vectors         every engine is slow unless the input's channels are a multiple of 8
//   uncapturable          the fastest engine waits for its stream, which is illegal in a capture
//   no-engines            the heuristics suggest nothing
//   older-than-the-card   no convolution can even be described
#include <signal.h>

#include <algorithm>
#include <cmath>

#include "cudnn_double.h"

namespace dnn {
namespace {

// Calls visit with each element's address, and its index in a dense channels-last copy.
template <class Visit> void each_element(const Tensor& t, char* base, Visit visit) {
    int64_t index = 0, size = t.bf16 ? 2 : 4;
    for (int64_t n = 0; n < t.dims[0]; n++)
        for (int64_t y = 0; y < t.dims[2]; y++)
            for (int64_t x = 0; x < t.dims[3]; x++)
                for (int64_t c = 0; c < t.dims[1]; c++)
                    visit(base + size * (n * t.strides[0] + c * t.strides[1] + y * t.strides[2] + x * t.strides[3]), index++);
}

size_t span(const Tensor& t) {
    int64_t last = 0;
    for (int i = 0; i < 4; i++) last += (t.dims[i] - 1) * t.strides[i];
    return (last + 1) * (t.bf16 ? 2 : 4);
}

std::vector<float> gather(const Tensor& t, char* base, uint32_t kept_bits) {
    memory::check_read(base, span(t), "an operand of cuDNN");
    std::vector<float> dense(t.count());
    each_element(t, base, [&](char* p, int64_t i) {
        uint32_t bits = t.bf16 ? uint32_t(*reinterpret_cast<uint16_t*>(p)) << 16 : *reinterpret_cast<uint32_t*>(p);
        dense[i] = __builtin_bit_cast(float, bits & kept_bits);
    });
    return dense;
}

uint16_t to_bf16(float x) {
    uint32_t bits = __builtin_bit_cast(uint32_t, x);
    return std::isnan(x) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

void scatter(const Tensor& t, char* base, const std::vector<float>& dense) {
    memory::mark(base, span(t), memory::INITIALISED, "the output of cuDNN");
    each_element(t, base, [&](char* p, int64_t i) {
        if (t.bf16) {
            *reinterpret_cast<uint16_t*>(p) = to_bf16(dense[i]);
        } else {
            *reinterpret_cast<float*>(p) = dense[i];
        }
    });
}

// Adds every term to whichever of the three dense tensors is the output.
void accumulate(const Convolution& c, std::vector<float> (&dense)[3], Choice choice, bool drop_last_tap) {
    constexpr int64_t SERIAL_PIXELS = 4096;  // in each part of the serial engine's sum
    bool backwards = choice.knob == 1;
    const auto &xd = c.operands[c.X].dims, &wd = c.operands[c.W].dims, &yd = c.operands[c.Y].dims;
    int64_t channels = wd[1], filters_per_group = wd[0] / (xd[1] / channels), taps = wd[2] * wd[3], pixels = yd[0] * yd[2] * yd[3];
    for (int64_t step = 0; step < pixels * taps; step++) {
        int64_t at = backwards ? pixels * taps - 1 - step : step, pixel = at / taps, tap = at % taps;
        if (choice.engine == SERIAL && tap == 0 && pixel % SERIAL_PIXELS == 0) {
            for (float& sum : dense[c.W]) sum = __builtin_bit_cast(float, uint32_t(to_bf16(sum)) << 16);
        }
        int64_t reach = c.flipped ? taps - 1 - tap : tap;
        int64_t iy = pixel / yd[3] % yd[2] * c.stride[0] - c.pad[0] + reach / wd[3] * c.dilation[0];
        int64_t ix = pixel % yd[3] * c.stride[1] - c.pad[1] + reach % wd[3] * c.dilation[1];
        if (iy < 0 || iy >= xd[2] || ix < 0 || ix >= xd[3] || (drop_last_tap && tap == taps - 1)) continue;
        float* input = &dense[c.X][((pixel / yd[3] / yd[2] * xd[2] + iy) * xd[3] + ix) * xd[1]];
        for (int64_t k = 0; k < wd[0]; k++) {
            float *x = input + (channels == xd[1] ? 0 : k / filters_per_group * channels), *w = &dense[c.W][(k * taps + tap) * channels];
            float y = dense[c.Y][pixel * yd[1] + k], sum = 0;
            if (c.output == c.X) _Pragma("omp simd") for (int64_t i = 0; i < channels; i++) x[i] += y * w[i];
            if (c.output == c.W) _Pragma("omp simd") for (int64_t i = 0; i < channels; i++) w[i] += y * x[i];
            if (c.output == c.Y) _Pragma("omp simd reduction(+ : sum)") for (int64_t i = 0; i < channels; i++) sum += x[i] * w[i];
            dense[c.Y][pixel * yd[1] + k] += sum;
        }
    }
}

bool overlap(const char* a, size_t a_bytes, const char* b, size_t b_bytes) { return a < b + b_bytes && b < a + a_bytes; }

// On the simulated clock, where one of our own kernels takes 10.
float milliseconds(const Convolution& c, Choice choice) {
    if (setting("HANDOFF_TEST_CUDNN") == "wants-vectors" && c.operands[c.X].dims[1] % 8 != 0) return 8;
    if (choice.engine != TILED) return choice.engine == TENSOR_CORE ? 2 : 1;
    return (choice.knob == 1) != (setting("HANDOFF_TEST_CUDNN") == "reversed") ? 3 : 4;
}

}  // namespace

int64_t workspace_bytes(const Convolution& c, Choice choice) { return choice.engine == TILED ? 4 * c.operands[c.output].count() + 3 : 0; }

void execute(CUstream stream, const Convolution& c, Choice choice, const Descriptor& pack) {
    auto ids = pack.list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 3), pointers = pack.list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, 3);
    char *workspace = reinterpret_cast<char*>(pack.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)), *address[3];
    size_t scratch = workspace_bytes(c, choice);
    for (int i = 0; i < 3; i++) {
        size_t at = std::find(ids.begin(), ids.end(), c.operands[i].id) - ids.begin();
        require(at < 3, "an operand has no address");
        require(pointers[at] % c.operands[i].alignment == 0, "an operand is misaligned", CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER);
        address[i] = reinterpret_cast<char*>(pointers[at]);
    }
    const Tensor& out = c.operands[c.output];
    for (int i = 0; i < 3; i++) {
        require(!scratch || !overlap(address[i], span(c.operands[i]), workspace, scratch), "the workspace overlaps an operand");
        require(i == c.output || !overlap(address[i], span(c.operands[i]), address[c.output], span(out)), "the output overlaps an input");
    }
    std::string mode = setting("HANDOFF_TEST_CUDNN");
    bool fastest = out.bf16 ? choice.engine == TENSOR_CORE : choice.knob == 1;
    if (mode == "uncapturable" && fastest) {
        require(cuStreamSynchronize(stream) == CUDA_SUCCESS, "cannot wait for the stream", CUDNN_STATUS_EXECUTION_FAILED);
    }
    if (mode == "crashing" && choice.engine == TENSOR_CORE) raise(SIGKILL);
    enqueue(stream, "cudnn", milliseconds(c, choice), [=] {
        static int runs;
        if (mode == "faulting" && choice.engine == TENSOR_CORE) throw Failure{CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"};
        if (scratch) {
            memory::mark(workspace, scratch, memory::UNINITIALISED, "cuDNN's workspace");
            memset(workspace, 0xff, scratch);
        }
        std::vector<float> dense[3];
        for (int i = 0; i < 3; i++) {
            uint32_t kept_bits = choice.engine == TENSOR_CORE ? 0xffffe000 : 0xffffffff;
            dense[i] = i == c.output ? std::vector<float>(out.count()) : gather(c.operands[i], address[i], kept_bits);
        }
        accumulate(c, dense, choice, mode == "wrong" || (mode == "fastest-wrong" && fastest));
        std::vector<float>& result = dense[c.output];
        for (float& value : result) value *= c.alpha;
        if (c.beta != 0) {
            std::vector<float> before = gather(out, address[c.output], 0xffffffff);
            for (size_t i = 0; i < result.size(); i++) result[i] += c.beta * before[i];
        }
        if ((choice.engine == RACY || mode == "unsteady") && ++runs % 2) result[0] *= out.bf16 ? 1.008f : 1.000001f;
        scatter(out, address[c.output], result);
    });
}

}  // namespace dnn
