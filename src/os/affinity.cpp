#include "os/affinity.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

namespace dunlin::os {

void migrate_to_balanced_cpu(int index, int thread_count) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  const int cpu_count = CPU_COUNT(&allowed);
  if (thread_count < 2 * cpu_count) return;
  int target_cpu = -1;
  for (int skipped = 0; skipped <= index * cpu_count / thread_count;
       skipped += CPU_ISSET(target_cpu, &allowed) ? 1 : 0) {
    ++target_cpu;
  }
  if (target_cpu == sched_getcpu()) return;
  cpu_set_t target_set;
  CPU_ZERO(&target_set);
  CPU_SET(target_cpu, &target_set);
  sched_setaffinity(0, sizeof target_set, &target_set);
  sched_setaffinity(0, sizeof allowed, &allowed);
}

bool yield_and_detect_switch() {
  rusage before{};
  rusage after{};
  getrusage(RUSAGE_THREAD, &before);
  sched_yield();
  getrusage(RUSAGE_THREAD, &after);
  return after.ru_nivcsw != before.ru_nivcsw;
}

void migrate_to_idle_cpu() { usleep(1); }

}  // namespace dunlin::os
