// The test cuDNN's view of descriptors. It is compiled against cuDNN's real header.
#pragma once

#include <cudnn_graph.h>

#include <map>
#include <vector>

#include "doubles.h"

namespace dnn {

using Name = cudnnBackendAttributeName_t;

inline void require(bool holds, const char* problem, int status = CUDNN_STATUS_BAD_PARAM) {
    if (!holds) throw Failure{status, problem};
}

// Numbers of every type are held as int64, floats by their bits. Descriptors are held by value.
struct Descriptor {
    cudnnBackendDescriptorType_t kind;
    bool finalised = false;
    std::map<Name, std::vector<int64_t>> numbers;
    std::map<Name, std::vector<Descriptor>> children;

    const std::vector<int64_t>& list(Name name, size_t count) const {
        if (!numbers.count(name) || numbers.at(name).size() != count) {
            throw Failure{CUDNN_STATUS_BAD_PARAM, format("attribute %d needs %zu elements", name, count)};
        }
        return numbers.at(name);
    }

    int64_t number(Name name) const { return list(name, 1)[0]; }

    const Descriptor& child(Name name, cudnnBackendDescriptorType_t wanted) const {
        if (!children.count(name) || children.at(name).size() != 1 || children.at(name)[0].kind != wanted) {
            throw Failure{CUDNN_STATUS_BAD_PARAM, format("attribute %d needs one descriptor of type %d", name, wanted)};
        }
        return children.at(name)[0];
    }
};

struct Tensor {
    int64_t id, alignment;
    bool bf16;
    std::vector<int64_t> dims, strides;  // of N, C, H and W, in that order

    int64_t count() const { return dims[0] * dims[1] * dims[2] * dims[3]; }
};

// An operation, read and checked. The tensor that it computes is operands[output].
struct Convolution {
    enum { X, W, Y };
    Tensor operands[3];
    int output;
    std::vector<int64_t> stride, pad, dilation;
    bool flipped;
    float alpha, beta;

    explicit Convolution(const Descriptor& operation);
};

// The engines on offer, by their index.
enum Engine {
    RACY,         // the fastest, and noted as nondeterministic
    TENSOR_CORE,  // noted as such: it rounds float32 operands to ten bits
    UNBUILDABLE,  // suggested, but its plan is refused
    SERIAL,       // fast, for weight gradients; with no note to say so, it adds up parts of the batch in its result
    TILED,        // its one knob sets the order of its sums; it needs workspace
};

struct Choice {
    Engine engine;
    int64_t knob;
};

int64_t workspace_bytes(const Convolution& convolution, Choice choice);
void execute(CUstream stream, const Convolution& convolution, Choice choice, const Descriptor& pack);

}  // namespace dnn
