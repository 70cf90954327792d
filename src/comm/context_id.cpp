#include "comm/context_id.hpp"

#include <bit>
#include <cstring>

#include "base/hash.hpp"
#include "boot/job.hpp"
#include "engine/runtime.hpp"

namespace dunlin {
namespace {

constexpr int id_bits = 59;
constexpr std::uint64_t predefined_id_count = 3;
constexpr Context bootstrap_context_bit = Context{1} << 63;

constinit std::atomic<std::uint64_t> used_id_count = 0;
constinit std::atomic<std::uint32_t> next_vci_index = 1;

}  // namespace

ContextId ContextId::advance_by(std::uint32_t offset) const {
  return {context + offset * contexts_per_comm, (vci_index + offset * vci_stride) % shm::vci_count,
          vci_stride};
}

// Each rank of a job owns an equal range of the 2^59 ids. The job's random key offsets all ranges,
// so two jobs that use n ids collide with a probability of about n / 2^59.
ContextId reserve_context_ids(std::uint32_t count) {
  const boot::Placement& placement = boot::get_job().get_placement();
  const int rank_range_bits =
      id_bits - static_cast<int>(std::bit_width(static_cast<unsigned>(placement.size - 1)));
  const std::uint64_t used_count = used_id_count.fetch_add(count, std::memory_order_relaxed);
  if ((used_count + count) >> rank_range_bits) {
    fail(ErrorClass::intern, "this process has used all its 2^{} context ids", rank_range_bits);
  }
  const std::uint64_t job_offset = predefined_id_count + (placement.key >> (64 - id_bits));
  ContextId context_id{
      (job_offset + (static_cast<std::uint64_t>(placement.rank) << rank_range_bits) + used_count) *
      contexts_per_comm};
  if (get_runtime().get_thread_level() == ThreadLevel::multiple) {
    context_id.vci_index = next_vci_index.fetch_add(1, std::memory_order_relaxed) % shm::vci_count;
    context_id.vci_stride = 1;
  }
  return context_id;
}

void propose_context_id(std::span<std::uint64_t, context_id_word_count> words) {
  const ContextId context_id = reserve_context_ids();
  std::memcpy(words.data(), &context_id, sizeof context_id);
}

ContextId read_context_id(std::span<const std::uint64_t, context_id_word_count> words) {
  ContextId context_id;
  std::memcpy(static_cast<void*>(&context_id), words.data(), sizeof context_id);
  return context_id;
}

Context get_bootstrap_context(std::string_view tag) {
  return bootstrap_context_bit | hash_text(tag) * contexts_per_comm;
}

}  // namespace dunlin
