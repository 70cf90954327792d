// Accumulates on memory that is mapped into this process.
//
// A few aligned words are updated by CPU atomics, which never block. Anything else needs the vector
// kernels and therefore a lock, which atomics would bypass. The first such operation switches its
// target to locked mode permanently. A rank stores the target in its own `active_targets` before it
// reads the mode, and the rank that switches the mode waits until no entry names that target. Where
// membarrier is available, the switching rank also supplies the fence between that store and load.
#pragma once

#include <bit>
#include <mutex>
#include <type_traits>

#include "base/counters.hpp"
#include "rma/path/rma_operation.hpp"

namespace dunlin::rma {

// The size of the largest type that compare-and-swap accepts.
constexpr Bytes max_swap_bytes = 16;

extern Counter cpu_atomic_counter;

// Applies `operation`, whose target is a local address of `owner`'s memory, atomically with respect
// to all ranks of the node. It starts at `offset` in the packed target data. Hold the VCI lock.
void accumulate_locally(Target& owner, const RmaOperation& operation, Bytes offset = 0);

// A software provider updates this rank's memory during a poll of any VCI. Hold the VCI lock.
inline std::unique_lock<transport::RdmaEndpoint> exclude_provider_atomics(
    const WindowState& window) {
  const bool is_needed = window.rdma && window.local_ranks.size() == 1 &&
                         window.rdma->get_capabilities().has_coherent_atomics;
  return is_needed ? std::unique_lock(*window.rdma) : std::unique_lock<transport::RdmaEndpoint>();
}

// The thread that holds the VCI lock, or the only application thread that calls MPI.
enum class AtomicCaller { under_lock, single_threaded };

// Runs `update` and returns true, if CPU atomics may be used on `owner`.
template <class Update>
[[gnu::always_inline]] inline bool try_run_atomic(const Target& owner, AtomicCaller caller,
                                                  Update update) {
  struct ActiveTargetGuard {
    std::atomic<Rank>& active_target;
    ~ActiveTargetGuard() { active_target.store(0, std::memory_order_release); }
  };
  std::atomic<AccumulateMode>& mode = owner.shared_state->accumulate_mode;
  if (AccumulateMode observed = mode.load(std::memory_order_relaxed);
      observed != AccumulateMode::cpu_atomics) [[unlikely]] {
    if (observed == AccumulateMode::locked) return false;
    mode.compare_exchange_strong(observed, AccumulateMode::cpu_atomics);
  }
  const WindowState& window = owner.window;
  const ActiveTargetGuard guard{window.get_shared_state().active_targets[static_cast<int>(caller)]};
  // A rank that waits for the previous update may observe only this store, so it is a release.
  guard.active_target.store(owner.rank + 1, std::memory_order_release);
  window.uses_membarrier ? std::atomic_signal_fence(std::memory_order_seq_cst)
                         : std::atomic_thread_fence(std::memory_order_seq_cst);
  if (mode.load(std::memory_order_acquire) != AccumulateMode::cpu_atomics) return false;
  update();
  cpu_atomic_counter.add();
  return true;
}

template <class Word>
Word load_word(const void* from) {
  Word word;
  std::memcpy(&word, from, sizeof word);
  return word;
}

// Whether `op` on a word of this predefined type needs no reduction kernel.
inline bool is_single_instruction(OpId op, const Datatype& element) {
  if (op != OpId::sum) return op == OpId::no_op || op == OpId::replace;
  return element.get_id() == TypeId::c_double || element.is_integer() ||
         element.get_id() == TypeId::c_float;
}

// These three return the old value.
template <class Word>
Word swap_word(Word* address, const void* operand, const void* expected) {
  Word old_value = load_word<Word>(expected);
  std::atomic_ref(*address).compare_exchange_strong(old_value, load_word<Word>(operand));
  return old_value;
}

template <class Word>
[[gnu::always_inline]] inline Word update_with_instruction(Word* address, const void* operand,
                                                           OpId op, const Datatype& element) {
  const std::atomic_ref word(*address);
  if (op == OpId::no_op) {
    StoreOrder::fence_before_read();
    return word.load();
  }
  if (op == OpId::replace) return word.exchange(load_word<Word>(operand));
  if constexpr (sizeof(Word) >= sizeof(float)) {
    constexpr bool is_double = sizeof(Word) == sizeof(double);
    using Real = std::conditional_t<is_double, double, float>;
    if (element.get_id() == (is_double ? TypeId::c_double : TypeId::c_float)) {
      const std::atomic_ref real(*reinterpret_cast<Real*>(address));
      return std::bit_cast<Word>(real.fetch_add(load_word<Real>(operand)));
    }
  }
  return word.fetch_add(load_word<Word>(operand));
}

template <class Word>
[[gnu::always_inline]] inline Word update_word(Word* address, const void* operand_bytes, OpId op,
                                               const Datatype& element) {
  if (is_single_instruction(op, element)) {
    return update_with_instruction(address, operand_bytes, op, element);
  }
  const std::atomic_ref word(*address);
  const Word operand = load_word<Word>(operand_bytes);
  const Kernel kernel = Reduction(Op::get_named(op), element).get_kernel();
  Word old_value = word.load(std::memory_order_relaxed);
  Word new_value;
  do {
    kernel(&operand, &old_value, &new_value, sizeof new_value);
  } while (!word.compare_exchange_weak(old_value, new_value));
  return old_value;
}

}  // namespace dunlin::rma
