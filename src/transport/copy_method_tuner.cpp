#include "transport/copy_method_tuner.hpp"

#include <algorithm>
#include <atomic>
#include <vector>

#include "base/path_decisions.hpp"
#include "os/shared_file.hpp"

namespace dunlin {
namespace {

constinit std::atomic<std::optional<CopyMethod>> calibrated_collective_method{std::nullopt};

CopyMethod to_copy_method(bool is_single_copy) {
  return is_single_copy ? CopyMethod::single_copy : CopyMethod::pipelined;
}

}  // namespace

ChoiceTuner& CopyMethodTuner::get_size_class(Bytes size, bool is_mapped) {
  auto& classes = size_classes_[is_mapped ? 1 : 0];
  const int index = get_size_class_index(size);
  ChoiceTuner& tuner = classes[index];
  for (int i = index; size >= copy_tuning::min_inheriting_bytes && tuner.is_unused() && i-- > 0;) {
    if (const auto choice = classes[i].is_alternative_best()) tuner.inherit_choice(*choice);
  }
  return tuner;
}

CopyMethod CopyMethodTuner::select_method(Bytes size, bool is_mapped) {
  return to_copy_method(get_size_class(size, is_mapped).selects_alternative());
}

std::optional<CopyMethod> CopyMethodTuner::get_best_method(Bytes size) {
  return get_size_class(size, false).is_alternative_best().transform(to_copy_method);
}

void CopyMethodTuner::record_transfer(Bytes size, bool is_mapped, CopyMethod method,
                                      os::Nanoseconds duration, os::Nanoseconds end_time) {
  const bool is_single_copy = method == CopyMethod::single_copy;
  const float penalty = is_single_copy ? copy_tuning::single_copy_penalty : 1;
  get_size_class(size, is_mapped)
      .record_sample({is_single_copy, size,
                      static_cast<os::Nanoseconds>(penalty * static_cast<float>(duration)),
                      end_time});
}

std::optional<CopyMethod> CopyMethodTuner::get_collective_method() {
  if (const auto forced_method = get_forced_method()) return forced_method;
  return calibrated_collective_method.load(std::memory_order_relaxed);
}

void CopyMethodTuner::set_collective_method(CopyMethod calibrated_method) {
  calibrated_collective_method.store(calibrated_method, std::memory_order_relaxed);
  record_path_decision("large collectives within a node",
                       calibrated_method == CopyMethod::single_copy ? "CMA" : "copy-in/copy-out",
                       "faster in calibration");
}

// Copy-in/copy-out takes two copies, so CMA wins if it takes less than twice the time of one.
CopyMethod CopyMethodTuner::calibrate(shm::RemoteAccess& writer, const MemoryHandle& sample) {
  if (!writer.is_cma_allowed()) return CopyMethod::pipelined;
  std::byte* mapped_sample = writer.try_map(sample, calibration_sample_bytes);
  if (!mapped_sample) return CopyMethod::pipelined;
  os::populate_pages(mapped_sample, calibration_sample_bytes);
  std::vector<std::byte> chunk(copy_tuning::calibration_chunk_bytes);
  os::Nanoseconds cma_time = os::second;
  os::Nanoseconds load_time = os::second;
  for (int index = 0; index < copy_tuning::calibration_chunk_count; ++index) {
    const bool uses_cma = index % 2 == 0;
    const MemoryHandle source =
        (uses_cma ? MemoryHandle{sample.address} : sample) + index * chunk.size();
    const os::Nanoseconds start_time = os::get_monotonic_time();
    if (!writer.read_memory(chunk.data(), source, chunk.size())) return CopyMethod::pipelined;
    os::Nanoseconds& min_time = uses_cma ? cma_time : load_time;
    min_time = std::min(min_time, os::get_monotonic_time() - start_time);
  }
  return cma_time < 2 * load_time ? CopyMethod::single_copy : CopyMethod::pipelined;
}

CopyMethodTuner::Selection CopyMethodTuner::select_partitioned_method(
    const ConstBuffer& send_buffer) {
  using namespace copy_tuning;
  using enum CopyMethod;
  if (send_buffer.is_on_device()) return {pipelined, "the sender's buffer is on a device"};
  if (!send_buffer.is_contiguous()) return {pipelined, "the sender's datatype is noncontiguous"};
  if (const auto method = get_forced_method()) {
    return {*method, *method == pipelined ? "DUNLIN_COPY=ring" : "DUNLIN_COPY=direct"};
  }
  if (send_buffer.size() <= max_staged_partitioned_bytes)
    return {pipelined, "two copies overlap with the program"};
  return {single_copy, "a staging area would take too much memory"};
}

}  // namespace dunlin
