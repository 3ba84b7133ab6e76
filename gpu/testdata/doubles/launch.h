// What a compiled kernel and the test driver know of each other.
#pragma once

struct Entry {
    const char* name;
    void (*run)(const unsigned long long* args);
    const int* sizes;  // of the parameters, ending with 0
    int max_threads;
    const char *shared_begin, *shared_end;
};

struct Index3 { unsigned x, y, z; };

constexpr int BALLOT = -1;  // as the source of a shuffle: one bit from every lane

extern "C" {
__attribute__((const)) Index3 handoff_thread_index();
__attribute__((const)) Index3 handoff_block_index();
__attribute__((const)) Index3 handoff_grid_size();
void handoff_barrier(int line);
unsigned handoff_shuffle(unsigned mask, unsigned value, int source);
void handoff_load_coherent(void* to, const void* from, unsigned size);
void handoff_store_atomic(unsigned* at, unsigned value);
}
