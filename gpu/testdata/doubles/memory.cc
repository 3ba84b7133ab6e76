// Device memory: host memory with a state for every byte, and a gap around every allocation.
#include <sys/mman.h>

#include <algorithm>
#include <map>

#include "doubles.h"

namespace memory {

Space space;

namespace {

constexpr size_t PAGE = 4096, GAP = 16 * PAGE;
constexpr size_t SKEW = 256;  // CUDA promises no more alignment than this, so give no more

std::map<char*, size_t> allocations;
size_t in_use, next_offset;

size_t extent(size_t bytes) { return (SKEW + bytes + PAGE - 1) / PAGE * PAGE; }

void* reserve(size_t bytes) {
    void* p = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (p == MAP_FAILED) throw Failure{CUDA_ERROR_OUT_OF_MEMORY, "cannot reserve addresses for the test device"};
    return p;
}

}  // namespace

void start() {
    if (space.base) return;
    space.states = static_cast<int*>(reserve((Space::SIZE + GAP) * sizeof(int)));
    space.base = static_cast<char*>(reserve(Space::SIZE));
}

size_t total() { return std::stoul(setting("HANDOFF_TEST_GPU_MIB", "2048")) << 20; }
size_t used() { return in_use; }

// Addresses are reused as late as possible, so that a use after free is caught.
char* allocate(size_t bytes) {
    if (bytes == 0) throw Failure{CUDA_ERROR_INVALID_VALUE, "an allocation of 0 bytes"};
    if (in_use + bytes > total()) throw Failure{CUDA_ERROR_OUT_OF_MEMORY, "out of memory"};
    size_t needed = GAP + extent(bytes) + GAP;
    for (;;) {
        if (next_offset + needed > Space::SIZE) next_offset = 0;
        auto ahead = allocations.lower_bound(space.base + next_offset);
        if (ahead == allocations.end() || ahead->first >= space.base + next_offset + needed) break;
        next_offset = ahead->first - SKEW - space.base + extent(ahead->second);
    }
    char* p = space.base + next_offset + GAP + SKEW;
    next_offset += GAP + extent(bytes);
    allocations[p] = bytes;
    in_use += bytes;
    std::fill_n(space.state(p), bytes, UNINITIALISED);
    return p;
}

void release(char* p) {
    auto found = allocations.find(p);
    if (found == allocations.end()) throw Failure{CUDA_ERROR_INVALID_VALUE, "freeing what was not allocated"};
    madvise(p - SKEW, extent(found->second), MADV_DONTNEED);
    madvise(space.state(p - SKEW), extent(found->second) * sizeof(int), MADV_DONTNEED);
    in_use -= found->second;
    allocations.erase(found);
}

void release_all() {
    while (!allocations.empty()) release(allocations.begin()->first);
}

void check_allocated(const void* p, size_t bytes, const char* what) {
    auto after = allocations.upper_bound(static_cast<char*>(const_cast<void*>(p)));
    if (after != allocations.begin()) {
        auto [start, size] = *--after;
        if (static_cast<const char*>(p) + bytes <= start + size) return;
    }
    throw Failure{CUDA_ERROR_ILLEGAL_ADDRESS, format("%s: %zu bytes at %p are out of bounds", what, bytes, p)};
}

void check_read(const void* p, size_t bytes, const char* what) {
    check_allocated(p, bytes, what);
    int *first = space.state(p), *unset = std::find(first, first + bytes, UNINITIALISED);
    if (unset != first + bytes) {
        throw Failure{CUDA_ERROR_ILLEGAL_ADDRESS, format("%s: byte %td of %zu is uninitialised", what, unset - first, bytes)};
    }
}

void mark(void* p, size_t bytes, int state, const char* what) {
    check_allocated(p, bytes, what);
    std::fill_n(space.state(p), bytes, state);
}

}  // namespace memory
