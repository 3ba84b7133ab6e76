// The driver API. A stream does its work as late as it may, when something waits for it, so a
// missing wait shows as wrong data. A fault is sticky, as on a GPU, until the context is released.
#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "doubles.h"

using Work = std::function<void()>;

// A node of a graph. The first that it comes after is the one before it on its own stream.
struct Node {
    Work work;
    float milliseconds;
    std::vector<int> after;
};

struct Graph {
    std::vector<Node> nodes;
    std::vector<int> ends;
    std::vector<CUstream> streams;  // the first began the capture
    bool spoilt = false;            // by a call that is illegal during the capture
};

using Recording = std::shared_ptr<Graph>;

struct CUctx_st {};
struct CUgraph_st { Recording work; };
struct CUgraphExec_st { Recording work; };
struct CUmod_st { int file; void* library; };

struct CUstream_st {
    std::deque<Work> queue;
    uint64_t done = 0;
    Recording capture;
    std::vector<int> ends;  // the nodes that its next captured work comes after
};

struct CUevent_st {
    CUstream stream = nullptr;
    uint64_t position = 0;
    std::shared_ptr<double> time;
    Recording capture;  // if it was recorded during one
    std::vector<int> ends;
};

namespace driver {
namespace {

std::recursive_mutex lock;
CUctx_st primary;
int retained;
bool started;
Failure sticky;
double clock_milliseconds;
std::set<CUstream> streams;
std::map<const char*, size_t> pinned;
std::map<std::string, long> counts;

thread_local CUcontext current;
thread_local CUstream capturing;
thread_local Failure last_failure;

void require(bool holds, int code, const char* problem) {
    if (!holds) throw Failure{code, problem};
}

template <class Call> CUresult guarded(Call call) {
    std::lock_guard<std::recursive_mutex> held(lock);
    try {
        call();
        return CUDA_SUCCESS;
    } catch (const Failure& failure) {
        last_failure = failure;
        return CUresult(failure.code);
    }
}

void require_context() {
    require(current && retained, CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    if (sticky.code) throw sticky;
}

template <class Call> CUresult in_context(Call call) {
    return guarded([&] { require_context(), call(); });
}

// For the calls that are illegal on a thread that is capturing.
template <class Call> CUresult outside_capture(Call call) {
    return in_context([&] {
        if (capturing) capturing->capture->spoilt = true;
        require(!capturing, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this call is illegal during a capture");
        call();
    });
}

CUstream known(CUstream stream) {
    require(streams.count(stream), CUDA_ERROR_INVALID_HANDLE, "the stream is the default one, or destroyed");
    return stream;
}

uint64_t end_of(CUstream stream) { return stream->done + stream->queue.size(); }

void drain(CUstream stream, uint64_t position) {
    while (streams.count(stream) && stream->done < position) {
        Work work = std::move(stream->queue.front());
        stream->queue.pop_front();
        stream->done++;
        try {
            if (!sticky.code) work();
        } catch (const Failure& failure) {
            sticky = failure;
        }
    }
    if (sticky.code) throw sticky;
}

void drain_all() {
    for (CUstream stream : streams) drain(stream, end_of(stream));
}

// Gives a busy device's other user its slices, which are of uneven length.
double slice_of_another() {
    static int slices;
    return setting("HANDOFF_TEST_BUSY") == "1" ? 2 + 3 * (slices++ % 7) : 0;
}

// Visits a node's ancestors and then the node, and returns when it ends if branches run side by side.
// A second branch is visited as late as it may be, at its join, so memory that is reused too soon shows.
template <class Visit> double walk(const Graph& graph, const std::vector<int>& nodes, std::vector<double>& ended, Visit visit) {
    double latest = 0;
    for (int i : nodes) {
        if (ended[i] < 0) ended[i] = walk(graph, graph.nodes[i].after, ended, visit) + graph.nodes[i].milliseconds, visit(i);
        latest = std::max(latest, ended[i]);
    }
    return latest;
}

void replay(const Graph& graph) {
    std::string mode = graph.streams.size() > 1 ? setting("HANDOFF_TEST_BRANCH") : "";
    require(mode != "faulting", CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered");
    std::vector<double> ended(graph.nodes.size(), -1);
    double took = walk(graph, graph.ends, ended, [&](int i) {
        if (mode != "wrong" || size_t(i) + 1 < graph.nodes.size()) graph.nodes[i].work();
    });
    clock_milliseconds += mode == "slow" ? 2 * took : took;
    if (graph.streams.size() > 1) counts["branched replay"]++;
}

bool is_pinned(const void* p, size_t bytes) {
    auto after = pinned.upper_bound(static_cast<const char*>(p));
    if (after == pinned.begin()) return false;
    auto [start, size] = *--after;
    return static_cast<const char*>(p) + bytes <= start + size;
}

char* at(CUdeviceptr p) { return reinterpret_cast<char*>(p); }

void copy_to_device(CUdeviceptr to, const void* from, size_t bytes) {
    memory::mark(at(to), bytes, memory::INITIALISED, "a copy to the device");
    memcpy(at(to), from, bytes);
}

}  // namespace
}  // namespace driver

void enqueue(CUstream stream, const char* kind, float milliseconds, Work work) {
    using namespace driver;
    std::lock_guard<std::recursive_mutex> held(lock);
    require_context();
    counts[kind]++;
    if (Recording graph = known(stream)->capture) {
        require(!graph->spoilt, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an illegal call has spoilt the capture");
        graph->nodes.push_back({work, milliseconds, stream->ends});
        stream->ends = {int(graph->nodes.size()) - 1};
    } else {
        stream->queue.push_back([=] { work(), clock_milliseconds += milliseconds; });
    }
}

void require_free_context() {
    using namespace driver;
    if (outside_capture([] {}) != CUDA_SUCCESS) throw last_failure;
}

using namespace driver;

extern "C" {

// For tests: the "bytes" allocated, or how often the host has made one kind of call.
long handoff_test_count(const char* kind) {
    std::lock_guard<std::recursive_mutex> held(lock);
    return strcmp(kind, "bytes") == 0 ? memory::used() : counts[kind];
}

CUresult cuGetErrorString(CUresult code, const char** text) {
    *text = code == last_failure.code ? last_failure.problem.c_str() : "an error of the test driver";
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
    return guarded([] {
        require(setting("HANDOFF_TEST_DRIVER") == "1", CUDA_ERROR_NO_DEVICE, "this libcuda is Handoff's test double, not a GPU's driver");
        const char* visible = getenv("CUDA_VISIBLE_DEVICES");
        require(!visible || (*visible && *visible != '-'), CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected");
        memory::start();
        started = true;
    });
}

CUresult cuDriverGetVersion(int* version) { return *version = 12090, CUDA_SUCCESS; }

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    return guarded([&] { require(started && ordinal == 0, CUDA_ERROR_INVALID_DEVICE, "there is no such device"), *device = 0; });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice) { return snprintf(name, size, "Handoff test driver (not a GPU)"), CUDA_SUCCESS; }

// Each program has a device of its own, so that the tests of one do not wait for those of another.
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice) {
    return *uuid = {}, snprintf(uuid->bytes, sizeof uuid->bytes, "%s", program_invocation_short_name), CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    return guarded([&] {
        int capability = std::stoi(setting("HANDOFF_TEST_GPU_CAPABILITY", "90"));
        bool major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
        require(major || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, CUDA_ERROR_NOT_SUPPORTED, "an unknown attribute");
        *value = major ? capability / 10 : capability % 10;
    });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
    return guarded([&] { retained++, *context = &primary; });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
    return guarded([] {
        require(retained > 0, CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
        if (--retained > 0) return;
        streams.clear();
        memory::release_all();
        sticky = {};
    });
}

CUresult cuCtxSetCurrent(CUcontext context) { return current = context, CUDA_SUCCESS; }

CUresult cuMemGetInfo(size_t* free, size_t* total) {
    return in_context([&] { *total = memory::total(), *free = *total - std::min(*total, memory::used()); });
}

CUresult cuMemAlloc(CUdeviceptr* p, size_t bytes) {
    return outside_capture([&] { counts["allocation"]++, *p = CUdeviceptr(memory::allocate(bytes)); });
}

CUresult cuMemFree(CUdeviceptr p) {
    return outside_capture([&] { drain_all(), memory::release(at(p)); });
}

CUresult cuMemHostAlloc(void** p, size_t bytes, unsigned) {
    return outside_capture([&] {
        require(bytes > 0, CUDA_ERROR_INVALID_VALUE, "an allocation of 0 bytes");
        counts["allocation"]++;
        pinned[static_cast<char*>(*p = malloc(bytes))] = bytes;
    });
}

CUresult cuMemFreeHost(void* p) {
    return outside_capture([&] {
        drain_all();
        require(pinned.erase(static_cast<char*>(p)), CUDA_ERROR_INVALID_VALUE, "freeing what was not pinned");
        free(p);
    });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
    std::lock_guard<std::recursive_mutex> held(lock);
    if (is_pinned(from, bytes)) return guarded([=] { enqueue(stream, "upload", 0, [=] { copy_to_device(to, from, bytes); }); });
    return outside_capture([&] {
        auto staged = std::make_shared<std::string>(static_cast<const char*>(from), bytes);
        enqueue(stream, "pageable upload", 0, [=] { copy_to_device(to, staged->data(), bytes); });
    });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return outside_capture([&] {
        enqueue(stream, "download", 0, [=] { memory::check_read(at(from), bytes, "a copy to the host"), memcpy(to, at(from), bytes); });
        if (!is_pinned(to, bytes)) drain(stream, end_of(stream));
    });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return guarded([=] {
        enqueue(stream, "copy", 0, [=] { memory::check_read(at(from), bytes, "a copy on the device"), copy_to_device(to, at(from), bytes); });
    });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    return guarded([=] {
        enqueue(stream, "fill", 0, [=] { memory::mark(at(to), bytes, memory::INITIALISED, "a fill"), memset(at(to), value, bytes); });
    });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
    return in_context([&] {
        require(flags == CU_STREAM_NON_BLOCKING, CUDA_ERROR_NOT_SUPPORTED, "the test driver has only non-blocking streams");
        streams.insert(*stream = new CUstream_st);
    });
}

// A stream is never deleted, so that a stale handle cannot match a new one.
CUresult cuStreamDestroy(CUstream stream) {
    return outside_capture([&] { drain(known(stream), end_of(stream)), streams.erase(stream); });
}

CUresult cuStreamSynchronize(CUstream stream) {
    return outside_capture([&] { counts["sync"]++, drain(known(stream), end_of(stream)), clock_milliseconds += slice_of_another(); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    if (!event->capture) return outside_capture([&] { enqueue(stream, "wait", 0, [e = *event] { drain(e.stream, e.position); }); });
    return in_context([&] {
        require(capturing && capturing->capture == event->capture, CUDA_ERROR_CAPTURED_EVENT, "the event belongs to a capture that has ended");
        if (!known(stream)->capture) stream->capture = event->capture, stream->capture->streams.push_back(stream);
        stream->ends.insert(stream->ends.end(), event->ends.begin(), event->ends.end());
    });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
    return in_context([&] {
        require(flags == CU_EVENT_BLOCKING_SYNC, CUDA_ERROR_NOT_SUPPORTED, "the test driver has only blocking events with timing");
        *event = new CUevent_st;
    });
}

CUresult cuEventDestroy(CUevent event) {
    return in_context([&] { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    if (capturing && stream->capture) return in_context([&] { *event = {nullptr, 0, nullptr, stream->capture, stream->ends}; });
    return outside_capture([&] {
        auto time = std::make_shared<double>(-1);
        enqueue(stream, "record", 0, [=] { *time = clock_milliseconds; });
        *event = {stream, end_of(stream), time, nullptr, {}};
    });
}

CUresult cuEventSynchronize(CUevent event) {
    return outside_capture([&] { drain(event->stream, event->position); });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
    return in_context([&] {
        require(start->time && end->time, CUDA_ERROR_INVALID_HANDLE, "an event was never recorded");
        require(*start->time >= 0 && *end->time >= 0, CUDA_ERROR_NOT_READY, "an event has not been reached");
        *milliseconds = *end->time - *start->time;
    });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    return outside_capture([&] { known(stream)->capture = std::make_shared<Graph>(), stream->capture->streams = {stream}, capturing = stream; });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
    return guarded([&] {
        require(capturing == stream, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "this thread is not capturing the stream");
        capturing = nullptr;
        Recording work = stream->capture;
        work->ends = stream->ends;
        for (CUstream each : work->streams) each->capture = nullptr, each->ends = {};
        require(!work->spoilt, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an illegal call has spoilt the capture");
        std::vector<double> ended(work->nodes.size(), -1);
        size_t reached = 0;
        walk(*work, work->ends, ended, [&](int) { reached++; });
        require(reached == work->nodes.size(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a second stream has not joined the first");
        *graph = new CUgraph_st{work};
    });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* exec, CUgraph graph, unsigned long long) {
    return outside_capture([&] { *exec = new CUgraphExec_st{graph->work}; });
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) {
    return outside_capture([&] {
        if (FILE* tally = fopen(setting("HANDOFF_TEST_REPLAYS").c_str(), "a")) fputc('.', tally), fclose(tally);
        enqueue(stream, "replay", 0, [recorded = exec->work] { replay(*recorded), clock_milliseconds += slice_of_another(); });
    });
}

CUresult cuGraphDestroy(CUgraph graph) { return delete graph, CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec exec) { return delete exec, CUDA_SUCCESS; }

// An image is a shared library that the test NVRTC made, after a line that gives its size.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    return outside_capture([&] {
        const char* text = static_cast<const char*>(image);
        ssize_t size;
        require(sscanf(text, "handoff test image %zd", &size) == 1, CUDA_ERROR_INVALID_IMAGE, "the test NVRTC did not make this image");
        int file = memfd_create("kernels", MFD_CLOEXEC);
        require(write(file, strchr(text, '\n') + 1, size) == size, CUDA_ERROR_OPERATING_SYSTEM, "cannot store the image");
        void* library = dlopen(format("/proc/self/fd/%d", file).c_str(), RTLD_NOW);
        if (!library) throw Failure{CUDA_ERROR_INVALID_IMAGE, dlerror()};
        *module = new CUmod_st{file, library};
    });
}

CUresult cuModuleUnload(CUmodule module) {
    return outside_capture([&] { drain_all(), dlclose(module->library), close(module->file), delete module; });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    return in_context([&] {
        *function = static_cast<CUfunction>(dlsym(module->library, format("handoff_entry_%s", name).c_str()));
        require(*function, CUDA_ERROR_NOT_FOUND, "named symbol not found");
    });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned block_y,
                        unsigned block_z, unsigned shared_bytes, CUstream stream, void** parameters, void**) {
    return in_context([&] {
        const Entry* kernel = reinterpret_cast<const Entry*>(function);
        auto between = [](unsigned n, unsigned most) { return n >= 1 && n <= most; };
        require(between(grid_x, 0x7fffffff) && between(grid_y, 65535) && between(grid_z, 65535), CUDA_ERROR_INVALID_VALUE, "invalid grid size");
        require(between(threads, std::min(kernel->max_threads, 1024)), CUDA_ERROR_INVALID_VALUE, "invalid block size");
        require(block_y == 1 && block_z == 1 && shared_bytes == 0, CUDA_ERROR_NOT_SUPPORTED, "the test driver lacks this kind of launch");
        std::vector<unsigned long long> args;
        for (int i = 0; kernel->sizes[i]; i++) {
            require(kernel->sizes[i] <= 8, CUDA_ERROR_INVALID_VALUE, "the backend passes only 8 bytes of an argument");
            memcpy(&args.emplace_back(), parameters[i], kernel->sizes[i]);
        }
        bool fast = ("," + setting("HANDOFF_TEST_FAST_KERNELS") + ",").find(format(",%s,", kernel->name)) != std::string::npos;
        enqueue(stream, "launch", fast ? 0.5 : 10, [=] {
            require(setting("HANDOFF_TEST_FAILING_KERNEL") != kernel->name, CUDA_ERROR_LAUNCH_FAILED, "unspecified launch failure");
            if (setting("HANDOFF_TEST_NAN_KERNEL") == kernel->name) *reinterpret_cast<float*>(args[0]) = NAN;
            run_grid(*kernel, {grid_x, grid_y, grid_z}, threads, args.data());
        });
    });
}

}
