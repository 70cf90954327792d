#include "coll/shm/context_registry.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/path_decisions.hpp"
#include "coll/shm/call_log.hpp"
#include "os/shared_file.hpp"

namespace dunlin::coll {
namespace {

RankSignature make_rank_signature(Rank rank, const CallLogSnapshot& snapshot) {
  return {rank, snapshot.signature, snapshot.name.data()};
}

// Unless `is_complete`, logs of different length are valid: one rank may be ahead.
CheckResult compare_histories(Rank a, const std::vector<CallLogSnapshot>& history_a, Rank b,
                              const std::vector<CallLogSnapshot>& history_b, bool is_complete) {
  const CallLogSnapshot none;
  const CallLogSnapshot& last_a = history_a.empty() ? none : history_a.back();
  const CallLogSnapshot& last_b = history_b.empty() ? none : history_b.back();
  if (last_a.call == last_b.call && last_a.history_hash == last_b.history_hash) return {};
  for (const CallLogSnapshot& x : history_a) {
    for (const CallLogSnapshot& y : history_b) {
      if (x.call != y.call || x.history_hash == y.history_hash) continue;
      if (!x.signature.matches(y.signature)) {
        return std::unexpected(
            make_mismatch_error(make_rank_signature(a, x), make_rank_signature(b, y)));
      }
      return std::unexpected(
          Error{ErrorClass::not_same,
                format_text("collective mismatch: ranks {} and {} of a communicator differed in "
                            "a call, root or size some time before they called {}",
                            a, b, x.signature.describe(x.name.data()))});
    }
  }
  if (!is_complete) return {};
  return std::unexpected(has_reached(last_a.call, last_b.call)
                             ? make_mismatch_error(make_rank_signature(a, last_a), {b})
                             : make_mismatch_error({a}, make_rank_signature(b, last_b)));
}

CheckResult compare_call_logs(std::byte* memory, const std::vector<Rank>& ranks, bool is_complete) {
  const RankControl* controls = ShmLayout::get_controls(memory);
  const std::vector<CallLogSnapshot> first = CallLog::read_history(controls[0]);
  for (std::size_t i = 1; i < ranks.size(); ++i) {
    if (auto result = compare_histories(ranks[0], first, ranks[i],
                                        CallLog::read_history(controls[i]), is_complete);
        !result) {
      return result;
    }
  }
  return {};
}

}  // namespace

std::byte* ShmContextRegistry::allocate_context(shm::Heap& heap, const ShmLayout& layout,
                                                std::vector<Rank> ranks) {
  const std::scoped_lock lock(mutex_);
  free_departed_contexts(heap);
  try {
    if (entries_.size() >= max_context_count) {
      fail(ErrorClass::no_mem, "this rank has reached the limit of {} shared-memory contexts",
           max_context_count);
    }
    Bytes total_bytes = layout.size();
    for (const Entry& entry : entries_) total_bytes += entry.size;
    if (total_bytes > os::get_address_space_limit().value_or(SIZE_MAX) / 16) {
      fail(ErrorClass::no_mem, "another context would exceed 1/16 of ulimit -v");
    }
    std::byte* memory = heap.allocate(layout.size(), 4_KiB);
    std::memset(memory, 0, layout.get_control_bytes());
    entries_.push_back({memory, layout.size(), std::move(ranks)});
    return memory;
  } catch (const Error& error) {
    record_path_decision("collectives within a node", "messages", error.message);
    return nullptr;
  }
}

void ShmContextRegistry::free_unused_context(shm::Heap& heap, std::byte* memory) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) { return entry.memory == memory; });
  heap.free(memory);
}

void ShmContextRegistry::free_departed_contexts(shm::Heap& heap) {
  std::erase_if(entries_, [&](const Entry& entry) {
    const int departed_count =
        ShmLayout::get_header(entry.memory).departed_count.load(std::memory_order_acquire);
    if (departed_count < std::ssize(entry.ranks)) return false;
    if (result_) result_ = compare_call_logs(entry.memory, entry.ranks, true);
    heap.free(entry.memory);
    return true;
  });
}

CheckResult ShmContextRegistry::check_call_logs(shm::Heap& heap) {
  const std::scoped_lock lock(mutex_);
  free_departed_contexts(heap);
  for (const Entry& entry : entries_) {
    if (result_) result_ = compare_call_logs(entry.memory, entry.ranks, false);
  }
  return std::exchange(result_, {});
}

}  // namespace dunlin::coll
