#pragma once

namespace dunlin::os {

// Migrates the calling thread, number `index` of `thread_count`, to its CPU in a block distribution
// over its affinity mask, and restores the mask. Does nothing with fewer than two threads per CPU.
void migrate_to_balanced_cpu(int index, int thread_count);

// Yields, and returns whether that caused a context switch.
bool yield_and_detect_switch();

// Sleeps for a microsecond: the kernel wakes a thread on an idle CPU if its previous CPU is busy.
void migrate_to_idle_cpu();

}  // namespace dunlin::os
