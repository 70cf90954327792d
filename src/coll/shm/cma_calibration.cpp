#include "coll/shm/cma_calibration.hpp"

#include <cstring>

#include "os/shared_file.hpp"
#include "transport/copy_method_tuner.hpp"

namespace dunlin::coll {

// Rank 0 writes a sample, and rank 1 times its reads of it.
Task calibrate_copy_method(CollectiveCall call, shm::LocalPeer& first_peer, CopyMethod& method) {
  constexpr Bytes sample_bytes = CopyMethodTuner::calibration_sample_bytes;
  Environment& environment = call.get_team().get_environment();
  MemoryHandle sample;  // empty if rank 0 already has a result
  if (call.get_rank() == 1) {
    co_await call.receive(0, make_byte_buffer(&sample, sizeof sample));
    if (sample.get_type() == MemoryHandle::Type::none) co_return;
    method = CopyMethodTuner::calibrate(first_peer, sample);
    co_await call.send(0, make_byte_buffer(&method, sizeof method));
  } else if (call.get_rank() == 0) {
    if (const std::optional<CopyMethod> known_method = environment.copy_tuning.get_copy_method()) {
      method = *known_method;
      co_await call.send(1, make_byte_buffer(&sample, sizeof sample));
      co_return;
    }
    shm::Heap& heap = environment.topology.get_heap();
    std::byte* memory = heap.allocate(sample_bytes, 4_KiB);
    os::populate_pages(memory, sample_bytes);
    std::memset(memory, 1, sample_bytes);
    sample = heap.get_memory_handle(memory, sample_bytes);
    co_await call.send(1, make_byte_buffer(&sample, sizeof sample));
    co_await call.receive(1, make_byte_buffer(&method, sizeof method));
    heap.free(memory);
    environment.copy_tuning.store_calibration(method);
  }
}

}  // namespace dunlin::coll
