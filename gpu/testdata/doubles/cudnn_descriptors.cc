// The graph API of the test cuDNN: it takes only what cuDNN documents, in the types that it documents.
// It is cuDNN 9.0, the oldest that a host may have. So it knows a device only through a live handle, and
// none of the attributes that later headers have added.
#include <algorithm>
#include <set>

#include "cudnn_double.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // the handle attributes, which cuDNN 9.0 needs

struct cudnnContext {
    CUstream stream = nullptr;
};

namespace dnn {
namespace {

struct Attribute {
    cudnnBackendDescriptorType_t owner;
    cudnnBackendAttributeType_t type;
};

#define ATTRIBUTE(owner, name, type) {CUDNN_ATTR_##name, {CUDNN_BACKEND_##owner##_DESCRIPTOR, CUDNN_TYPE_##type}}
#define OPERATION(owner, prefix, a, b, c)                                                                   \
    ATTRIBUTE(owner, prefix##_ALPHA, FLOAT), ATTRIBUTE(owner, prefix##_BETA, FLOAT),                        \
        ATTRIBUTE(owner, prefix##_CONV_DESC, BACKEND_DESCRIPTOR), ATTRIBUTE(owner, prefix##_##a, BACKEND_DESCRIPTOR), \
        ATTRIBUTE(owner, prefix##_##b, BACKEND_DESCRIPTOR), ATTRIBUTE(owner, prefix##_##c, BACKEND_DESCRIPTOR)

const std::map<Name, Attribute> ATTRIBUTES = {
    ATTRIBUTE(TENSOR, TENSOR_DATA_TYPE, DATA_TYPE),
    ATTRIBUTE(TENSOR, TENSOR_DIMENSIONS, INT64),
    ATTRIBUTE(TENSOR, TENSOR_STRIDES, INT64),
    ATTRIBUTE(TENSOR, TENSOR_UNIQUE_ID, INT64),
    ATTRIBUTE(TENSOR, TENSOR_BYTE_ALIGNMENT, INT64),
    ATTRIBUTE(CONVOLUTION, CONVOLUTION_COMP_TYPE, DATA_TYPE),
    ATTRIBUTE(CONVOLUTION, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE),
    ATTRIBUTE(CONVOLUTION, CONVOLUTION_SPATIAL_DIMS, INT64),
    ATTRIBUTE(CONVOLUTION, CONVOLUTION_DILATIONS, INT64),
    ATTRIBUTE(CONVOLUTION, CONVOLUTION_FILTER_STRIDES, INT64),
    ATTRIBUTE(CONVOLUTION, CONVOLUTION_PRE_PADDINGS, INT64),
    ATTRIBUTE(CONVOLUTION, CONVOLUTION_POST_PADDINGS, INT64),
    OPERATION(OPERATION_CONVOLUTION_FORWARD, OPERATION_CONVOLUTION_FORWARD, X, W, Y),
    OPERATION(OPERATION_CONVOLUTION_BACKWARD_DATA, OPERATION_CONVOLUTION_BWD_DATA, DX, W, DY),
    OPERATION(OPERATION_CONVOLUTION_BACKWARD_FILTER, OPERATION_CONVOLUTION_BWD_FILTER, X, DW, DY),
    ATTRIBUTE(OPERATIONGRAPH, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR),
    ATTRIBUTE(OPERATIONGRAPH, OPERATIONGRAPH_HANDLE, HANDLE),
    ATTRIBUTE(ENGINEHEUR, ENGINEHEUR_OPERATION_GRAPH, BACKEND_DESCRIPTOR),
    ATTRIBUTE(ENGINEHEUR, ENGINEHEUR_MODE, HEUR_MODE),
    ATTRIBUTE(ENGINEHEUR, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR),
    ATTRIBUTE(ENGINE, ENGINE_OPERATION_GRAPH, BACKEND_DESCRIPTOR),
    ATTRIBUTE(ENGINE, ENGINE_GLOBAL_INDEX, INT64),
    ATTRIBUTE(ENGINE, ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE),
    ATTRIBUTE(ENGINE, ENGINE_BEHAVIOR_NOTE, BEHAVIOR_NOTE),
    ATTRIBUTE(KNOB_CHOICE, KNOB_CHOICE_KNOB_TYPE, KNOB_TYPE),
    ATTRIBUTE(KNOB_CHOICE, KNOB_CHOICE_KNOB_VALUE, INT64),
    ATTRIBUTE(ENGINECFG, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR),
    ATTRIBUTE(ENGINECFG, ENGINECFG_KNOB_CHOICES, BACKEND_DESCRIPTOR),
    ATTRIBUTE(EXECUTION_PLAN, EXECUTION_PLAN_HANDLE, HANDLE),
    ATTRIBUTE(EXECUTION_PLAN, EXECUTION_PLAN_ENGINE_CONFIG, BACKEND_DESCRIPTOR),
    ATTRIBUTE(EXECUTION_PLAN, EXECUTION_PLAN_WORKSPACE_SIZE, INT64),
    ATTRIBUTE(VARIANT_PACK, VARIANT_PACK_UNIQUE_IDS, INT64),
    ATTRIBUTE(VARIANT_PACK, VARIANT_PACK_DATA_POINTERS, VOID_PTR),
    ATTRIBUTE(VARIANT_PACK, VARIANT_PACK_WORKSPACE, VOID_PTR),
};

thread_local std::string last_error;

std::set<cudnnHandle_t> handles;

cudnnHandle_t live(cudnnHandle_t handle) {
    require(handles.count(handle), "the handle was never made, or has been destroyed");
    return handle;
}

// Finalising a descriptor that has a handle may call the driver.
void require_handle(const Descriptor& d, Name name) {
    live(reinterpret_cast<cudnnHandle_t>(d.number(name)));
    require_free_context();
}

template <class Call> cudnnStatus_t answer(Call call) {
    try {
        call();
        return CUDNN_STATUS_SUCCESS;
    } catch (const Failure& failure) {
        last_error = failure.problem;
        return failure.code < 1000 ? CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER : cudnnStatus_t(failure.code);
    }
}

Descriptor& checked(void* descriptor, Name name, cudnnBackendAttributeType_t type, bool finalised) {
    Descriptor& d = *static_cast<Descriptor*>(descriptor);
    require(ATTRIBUTES.count(name) && ATTRIBUTES.at(name).owner == d.kind, "the descriptor has no such attribute");
    require(ATTRIBUTES.at(name).type == type, "the attribute has another type", CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE);
    require(d.finalised == finalised, "attributes are set before finalising, and read after", CUDNN_STATUS_NOT_INITIALIZED);
    return d;
}

size_t size_of(cudnnBackendAttributeType_t type) {
    return type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE ? 8 : 4;
}

Tensor read_tensor(const Descriptor& d) {
    int64_t type = d.number(CUDNN_ATTR_TENSOR_DATA_TYPE);
    require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_BFLOAT16, "an unknown data type");
    Tensor t{d.number(CUDNN_ATTR_TENSOR_UNIQUE_ID), d.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT), type == CUDNN_DATA_BFLOAT16,
             d.list(CUDNN_ATTR_TENSOR_DIMENSIONS, 4), d.list(CUDNN_ATTR_TENSOR_STRIDES, 4)};
    for (int i = 0; i < 4; i++) require(t.dims[i] > 0 && t.strides[i] > 0, "dimensions and strides must be positive");
    return t;
}

float read_float(const Descriptor& d, Name name) { return __builtin_bit_cast(float, uint32_t(d.number(name))); }

Convolution convolution_of(const Descriptor& graph) {
    require(graph.children.count(CUDNN_ATTR_OPERATIONGRAPH_OPS), "the graph has no operation");
    return Convolution(graph.children.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).at(0));
}

std::pair<Convolution, Choice> read_plan(const Descriptor& plan) {
    const Descriptor& config = plan.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    const Descriptor& engine = config.child(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    Choice choice{Engine(engine.number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)), 0};
    require(choice.engine != UNBUILDABLE, "this engine cannot be built", CUDNN_STATUS_NOT_SUPPORTED);
    if (choice.engine == TILED) {
        const Descriptor& knob = config.child(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
        require(knob.number(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE) == CUDNN_KNOB_TYPE_TILE_SIZE, "the engine has no such knob");
        choice.knob = knob.number(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
    }
    return {convolution_of(engine.child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)), choice};
}

Descriptor suggestion(Engine index, std::vector<int64_t> notes, int64_t knob = 0) {
    Descriptor engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR, true, {{CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {index}}, {CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, notes}}, {}};
    Descriptor config{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true, {}, {{CUDNN_ATTR_ENGINECFG_ENGINE, {engine}}}};
    if (index == TILED) {
        Descriptor choice{CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, true, {}, {}};
        choice.numbers = {{CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, {CUDNN_KNOB_TYPE_TILE_SIZE}}, {CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, {knob}}};
        config.children[CUDNN_ATTR_ENGINECFG_KNOB_CHOICES] = {choice};
    }
    return config;
}

void finalise(Descriptor& d) {
    switch (d.kind) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
        read_tensor(d);
        break;
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
        require_handle(d, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
        require(setting("HANDOFF_TEST_CUDNN") != "older-than-the-card", "an unknown architecture", CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH);
        convolution_of(d);
        break;
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR: {
        const Descriptor& graph = d.child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
        require_handle(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
        int64_t mode = d.number(CUDNN_ATTR_ENGINEHEUR_MODE);
        require(mode == CUDNN_HEUR_MODE_A || mode == CUDNN_HEUR_MODE_FALLBACK, "an unknown heuristic");
        std::vector<Descriptor>& results = d.children[CUDNN_ATTR_ENGINEHEUR_RESULTS];
        if (setting("HANDOFF_TEST_CUDNN") == "no-engines") break;
        if (mode == CUDNN_HEUR_MODE_A) {
            results = {suggestion(RACY, {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}), suggestion(UNBUILDABLE, {}),
                       suggestion(TENSOR_CORE, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}), suggestion(TILED, {}, 0)};
            if (setting("HANDOFF_TEST_CUDNN") == "serial" && convolution_of(graph).output == Convolution::W) {
                results.push_back(suggestion(SERIAL, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}));
            }
        } else {
            results = {suggestion(TILED, {}, 0), suggestion(TILED, {}, 1)};
        }
        break;
    }
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
        require(uint64_t(d.number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)) <= TILED, "there is no such engine");
        break;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR: {
        require_handle(d, CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
        auto [convolution, choice] = read_plan(d);
        d.numbers[CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE] = {workspace_bytes(convolution, choice)};
        break;
    }
    default:
        break;
    }
    d.finalised = true;
}

}  // namespace

Convolution::Convolution(const Descriptor& operation) {
    struct Names { Name x, w, y, geometry, alpha, beta; int output; } names;
#define NAMES(prefix, x, w, y, output) {prefix##_##x, prefix##_##w, prefix##_##y, prefix##_CONV_DESC, prefix##_ALPHA, prefix##_BETA, output}
    if (operation.kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
        names = NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD, X, W, Y, Y);
    } else if (operation.kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
        names = NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA, DX, W, DY, X);
    } else {
        names = NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER, X, DW, DY, W);
    }
    const Tensor& x = operands[X] = read_tensor(operation.child(names.x, CUDNN_BACKEND_TENSOR_DESCRIPTOR));
    const Tensor& w = operands[W] = read_tensor(operation.child(names.w, CUDNN_BACKEND_TENSOR_DESCRIPTOR));
    const Tensor& y = operands[Y] = read_tensor(operation.child(names.y, CUDNN_BACKEND_TENSOR_DESCRIPTOR));
    output = names.output;
    alpha = read_float(operation, names.alpha);
    beta = read_float(operation, names.beta);

    const Descriptor& geometry = operation.child(names.geometry, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    require(geometry.number(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == 2, "only two spatial dimensions are known");
    require(geometry.number(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT, "only float accumulation is known");
    flipped = geometry.number(CUDNN_ATTR_CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION;
    stride = geometry.list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 2);
    pad = geometry.list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 2);
    dilation = geometry.list(CUDNN_ATTR_CONVOLUTION_DILATIONS, 2);
    auto after = geometry.list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 2);

    require(x.bf16 == w.bf16 && x.bf16 == y.bf16, "the operands' types differ", CUDNN_STATUS_NOT_SUPPORTED);
    require(x.id != w.id && x.id != y.id && w.id != y.id, "the operands' IDs must differ");
    require(x.dims[0] == y.dims[0] && w.dims[0] == y.dims[1], "the batches or the filters do not match");
    require(x.dims[1] % w.dims[1] == 0 && w.dims[0] % (x.dims[1] / w.dims[1]) == 0, "the channels do not form groups");
    for (int i = 0; i < 2; i++) {
        int64_t room = x.dims[2 + i] + pad[i] + after[i] - (w.dims[2 + i] - 1) * dilation[i] - 1;
        require(room >= 0 && y.dims[2 + i] == room / stride[i] + 1, "the output has the wrong size");
    }
}

}  // namespace dnn

extern "C" {

size_t cudnnGetVersion() { return 90000; }
size_t cudnnGetCudartVersion() { return 12000; }
const char* cudnnGetErrorString(cudnnStatus_t) { return "the test cuDNN refused:"; }
void cudnnGetLastErrorString(char* message, size_t size) { snprintf(message, size, "%s", dnn::last_error.c_str()); }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
    return dnn::answer([&] { require_free_context(), dnn::handles.insert(*handle = new cudnnContext); });
}

// A handle is never deleted, so that a stale one cannot match a new one.
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    return dnn::answer([&] { dnn::handles.erase(dnn::live(handle)); });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    return dnn::answer([&] { dnn::live(handle)->stream = stream; });
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind, cudnnBackendDescriptor_t* descriptor) {
    *descriptor = new dnn::Descriptor{kind, false, {}, {}};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    delete static_cast<dnn::Descriptor*>(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
    return dnn::answer([&] { dnn::finalise(*static_cast<dnn::Descriptor*>(descriptor)); });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, dnn::Name name, cudnnBackendAttributeType_t type,
                                       int64_t count, const void* elements) {
    return dnn::answer([&] {
        dnn::Descriptor& d = dnn::checked(descriptor, name, type, false);
        for (int64_t i = 0; i < count; i++) {
            if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
                const dnn::Descriptor& child = *static_cast<dnn::Descriptor* const*>(elements)[i];
                dnn::require(child.finalised, "a descriptor is used before it is finalised", CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED);
                d.children[name].push_back(child);
            } else {
                size_t size = dnn::size_of(type);
                memcpy(&d.numbers[name].emplace_back(), static_cast<const char*>(elements) + i * size, size);
            }
        }
    });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, dnn::Name name, cudnnBackendAttributeType_t type,
                                       int64_t room, int64_t* count, void* elements) {
    return dnn::answer([&] {
        dnn::Descriptor& d = dnn::checked(descriptor, name, type, true);
        bool nested = type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
        *count = std::min<int64_t>(room, nested ? d.children[name].size() : d.numbers[name].size());
        for (int64_t i = 0; i < *count; i++) {
            if (nested) {
                dnn::Descriptor& blank = *static_cast<dnn::Descriptor**>(elements)[i];
                dnn::require(blank.kind == d.children[name][i].kind && !blank.finalised, "the reader must supply new descriptors of the right type");
                blank = d.children[name][i];
            } else {
                memcpy(static_cast<char*>(elements) + i * dnn::size_of(type), &d.numbers[name][i], dnn::size_of(type));
            }
        }
    });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
    return dnn::answer([&] {
        const dnn::Descriptor &p = *static_cast<dnn::Descriptor*>(plan), &operands = *static_cast<dnn::Descriptor*>(pack);
        dnn::require(p.finalised && operands.finalised, "not finalised", CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED);
        auto [convolution, choice] = dnn::read_plan(p);
        dnn::execute(dnn::live(handle)->stream, convolution, choice, operands);
    });
}

}
