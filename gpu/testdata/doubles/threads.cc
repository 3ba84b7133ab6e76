// Runs a kernel with one fiber for each CUDA thread, and checks each of its loads and stores.
//
// A warp runs as far as it can before the next starts, and every other launch takes the blocks
// backwards, so code that counts on any order gives different results or reads what is not there.
#include <algorithm>

#include "doubles.h"

#ifndef __x86_64__
#error "the test driver switches fibers in x86-64 assembly"
#endif

extern "C" __attribute__((visibility("hidden"))) void handoff_switch(void** save, void* resume);
asm(R"(
    .pushsection .text
    .hidden handoff_switch
    .globl handoff_switch
handoff_switch:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
    .popsection
)");

namespace threads {
namespace {

constexpr unsigned WARP = 32, MAX_THREADS = 1024;
constexpr size_t STACK = 32 * 1024 + 64;  // the odd size keeps the stacks in different cache sets

enum Waiting { READY, AT_SHUFFLE, AT_BARRIER, FINISHED };

struct Fiber {
    void* stack;
    Waiting waiting;
    int line, source;  // of the barrier; of the shuffle
    unsigned value;
};

// Every four bytes of shared memory keep a stamp of their last write and of their last read: the
// phase, which is the time between two barriers, plus the thread.
constexpr int SEVERAL = MAX_THREADS, PHASE = 2 * MAX_THREADS, SHARED_WORDS = 64 * 1024 / 4;

alignas(64) char stacks[MAX_THREADS * STACK];
Fiber fibers[MAX_THREADS];
void* scheduler;

const Entry* kernel;
const unsigned long long* arguments;
Index3 grid, block;
unsigned thread;

int block_serial = memory::FIRST_BLOCK, launch_serial;
int phase, block_phase;
uintptr_t shared_begin, shared_size;
int write_stamps[SHARED_WORDS], read_stamps[SHARED_WORDS];
Failure fault;

void yield(Waiting why) {
    fibers[thread].waiting = why;
    handoff_switch(&fibers[thread].stack, scheduler);
}

// An exception cannot cross from a fiber to the scheduler, so the fiber is abandoned instead.
__attribute__((cold, noinline)) void stop(const char* problem, int code = CUDA_ERROR_ILLEGAL_ADDRESS) {
    fault = {code, format("kernel %s, block (%u, %u), thread %u: %s", kernel->name, block.x, block.y, thread, problem)};
    yield(FINISHED);
}

void fiber_main() {
    kernel->run(arguments);
    yield(FINISHED);
}

void resume(unsigned t) {
    thread = t;
    handoff_switch(&scheduler, fibers[t].stack);
    if (fault.code) throw fault;
}

[[noreturn]] void deadlock(const char* problem) {
    throw Failure{CUDA_ERROR_LAUNCH_FAILED, format("kernel %s, block (%u, %u): %s", kernel->name, block.x, block.y, problem)};
}

void run_warp(unsigned first, unsigned count) {
    for (Fiber* lanes = fibers + first;;) {
        unsigned shuffling = 0, ballot = 0, values[WARP];
        for (unsigned lane = 0; lane < count; lane++) {
            if (lanes[lane].waiting == READY) resume(first + lane);
            shuffling += lanes[lane].waiting == AT_SHUFFLE;
            values[lane] = lanes[lane].value;
            ballot |= unsigned(values[lane] != 0) << lane;
        }
        if (shuffling == 0) return;
        if (shuffling != WARP) deadlock("only part of a warp reached a shuffle");
        for (unsigned lane = 0; lane < WARP; lane++) {
            lanes[lane].value = lanes[lane].source == BALLOT ? ballot : values[lanes[lane].source];
            lanes[lane].waiting = READY;
        }
    }
}

void run_block(unsigned count) {
    block_serial++;
    if (phase > 1 << 30) {
        phase = 0;
        memset(write_stamps, 0, sizeof write_stamps);
        memset(read_stamps, 0, sizeof read_stamps);
    }
    block_phase = phase += PHASE;
    for (unsigned t = 0; t < count; t++) {
        // Six saved registers, where to go, and the slot of a return address that is never used.
        void** top = reinterpret_cast<void**>(stacks + (t + 1) * STACK) - 8;
        top[6] = reinterpret_cast<void*>(fiber_main);
        fibers[t] = {top, READY, 0, 0, 0};
    }
    for (;; phase += PHASE) {
        for (unsigned first = 0; first < count; first += WARP) run_warp(first, std::min(WARP, count - first));
        Fiber leader = fibers[0];
        for (unsigned t = 0; t < count; t++) {
            if (fibers[t].waiting != leader.waiting || (leader.waiting == AT_BARRIER && fibers[t].line != leader.line)) {
                deadlock("only part of a block reached a barrier");
            }
            fibers[t].waiting = READY;
        }
        if (leader.waiting == FINISHED) return;
    }
}

// The checks have no branch within their loops, and so run on vectors: they are most of a test's time.
#define CHECK template <bool WRITE> __attribute__((always_inline)) inline void

CHECK access_shared(uintptr_t offset, size_t size) {
    int *written = write_stamps + offset / 4, *read = read_stamps + offset / 4;
    int now = phase, start = block_phase, mine = now + thread, after_write = 0, after_read = 0, unset = 0;
    _Pragma("omp simd reduction(| : after_write, after_read, unset)") for (size_t i = 0; i < (size + 3) / 4; i++) {
        int others_read = (read[i] >= now) & (read[i] != mine);
        after_write |= (written[i] >= now) & (written[i] != mine);
        if (WRITE) {
            after_read |= others_read;
            written[i] = mine;
        } else {
            unset |= written[i] < start;
            read[i] = others_read ? now + SEVERAL : mine;
        }
    }
    if (after_write) stop("a race in shared memory: a barrier is missing after a write");
    if (after_read) stop("a race in shared memory: a barrier is missing after a read");
    if (unset) stop("read of uninitialised shared memory");
}

CHECK access_global(const void* p, size_t size, bool coherent = false) {
    int* states = memory::space.state(p);
    int mine = block_serial, before = launch_serial, outside = 0, unset = 0, raced = 0;
    _Pragma("omp simd reduction(| : outside, unset, raced)") for (size_t i = 0; i < size; i++) {
        outside |= states[i] == memory::UNALLOCATED;
        unset |= states[i] == memory::UNINITIALISED;
        raced |= (states[i] > before) & (states[i] != mine);
    }
    if (outside) stop(WRITE ? "write out of bounds" : "read out of bounds");
    if (unset && !WRITE) stop("read of uninitialised memory");
    if (raced && !coherent) stop("a race: another block of this launch wrote here");
    if (WRITE) std::fill_n(states, size, mine);
}

CHECK access(const void* p, size_t size) {
    uintptr_t address = uintptr_t(p);
    if (address - uintptr_t(stacks) < sizeof stacks) return;
    if (address - shared_begin < shared_size) return access_shared<WRITE>(address - shared_begin, size);
    if (!memory::space.holds(p)) stop("access out of bounds: the address is not the device's");
    access_global<WRITE>(p, size);
}

void access_coherent(const void* p, size_t size) {
    if (!memory::space.holds(p)) stop("access out of bounds: the address is not the device's");
    if (uintptr_t(p) % size) stop("misaligned access", CUDA_ERROR_MISALIGNED_ADDRESS);
    access_global<false>(p, size, true);
}

}  // namespace
}  // namespace threads

void run_grid(const Entry& entry, Index3 size, unsigned count, const unsigned long long* args) {
    using namespace threads;
    static bool backwards;
    backwards = !backwards;
    kernel = &entry;
    arguments = args;
    grid = size;
    fault = {};
    launch_serial = block_serial;
    shared_begin = uintptr_t(entry.shared_begin) & ~uintptr_t(3);
    shared_size = uintptr_t(entry.shared_end) - shared_begin;
    if (shared_size / 4 + 16 > SHARED_WORDS) throw Failure{CUDA_ERROR_INVALID_VALUE, "the module has too much shared memory"};
    uint64_t blocks = uint64_t(size.x) * size.y * size.z;
    for (uint64_t i = 0; i < blocks; i++) {
        uint64_t at = backwards ? blocks - 1 - i : i;
        block = {unsigned(at % size.x), unsigned(at / size.x % size.y), unsigned(at / size.x / size.y)};
        run_block(count);
    }
}

extern "C" {

Index3 handoff_thread_index() { return {threads::thread, 0, 0}; }
Index3 handoff_block_index() { return threads::block; }
Index3 handoff_grid_size() { return threads::grid; }

void handoff_barrier(int line) {
    threads::fibers[threads::thread].line = line;
    threads::yield(threads::AT_BARRIER);
}

unsigned handoff_shuffle(unsigned mask, unsigned value, int source) {
    if (mask != 0xffffffffu) threads::stop("the test driver shuffles only whole warps", CUDA_ERROR_NOT_SUPPORTED);
    threads::Fiber& fiber = threads::fibers[threads::thread];
    fiber.value = value;
    fiber.source = source;
    threads::yield(threads::AT_SHUFFLE);
    return fiber.value;
}

void handoff_load_coherent(void* to, const void* from, unsigned size) {
    threads::access_coherent(from, size);
    memcpy(to, from, size);
}

void handoff_store_atomic(unsigned* at, unsigned value) {
    threads::access_global<true>(at, sizeof value, true);
    *at = value;
}

// What g++'s sanitisers call.
#define ACCESSORS(size)                                                      \
    void __tsan_read##size(void* p) { threads::access<false>(p, size); }     \
    void __tsan_write##size(void* p) { threads::access<true>(p, size); }
ACCESSORS(1) ACCESSORS(2) ACCESSORS(4) ACCESSORS(8) ACCESSORS(16)
void __tsan_read_range(void* p, size_t size) { threads::access<false>(p, size); }
void __tsan_write_range(void* p, size_t size) { threads::access<true>(p, size); }
void __tsan_init() {}
void __ubsan_handle_type_mismatch_v1_abort(void*, void*) { threads::stop("misaligned access", CUDA_ERROR_MISALIGNED_ADDRESS); }
void __ubsan_handle_out_of_bounds_abort(void*, void*) { threads::stop("array index out of bounds"); }

}
