#include "rma/path/shm_accumulate.hpp"

#include <algorithm>
#include <array>

#include "base/copy.hpp"
#include "rma/sync/accumulate_lock.hpp"
#include "rma/tuning.hpp"

namespace dunlin::rma {

Counter cpu_atomic_counter("rma_cpu_atomics", "Accumulates that this process did by CPU atomics");

namespace {

Counter locked_accumulate_counter("rma_locked_accumulates",
                                  "Accumulates that this process did under a lock");

template <class Word>
void update_words(const RmaOperation& operation, std::byte* words) {
  for (Bytes offset = 0; offset < operation.size; offset += sizeof(Word)) {
    auto* word = reinterpret_cast<Word*>(words + offset);
    const std::byte* operand = operation.is_write() ? operation.origin.data() + offset : nullptr;
    const Word old_value = operation.opcode == RmaOpcode::compare_and_swap
                               ? swap_word(word, operand, operation.origin.data() + sizeof(Word))
                               : update_word(word, operand, operation.op, *operation.element_type);
    if (operation.has_result()) {
      std::memcpy(operation.result.data() + offset, &old_value, sizeof old_value);
    }
  }
}

bool try_cpu_atomics(Target& owner, const RmaOperation& operation, Bytes offset) {
  const Bytes width = operation.element_type->size();
  std::byte* words = operation.target.data() + offset;
  // The standard makes only each byte atomic, but programs pass whole structs as bytes.
  const bool may_be_struct = width == 1 && operation.size > 1;
  if (operation.size > tuning::max_cpu_atomic_bytes || width > 8 || may_be_struct ||
      ((width | reinterpret_cast<Bytes>(words)) & (width - 1)) || !operation.is_contiguous()) {
    return false;
  }
  return try_run_atomic(owner, AtomicCaller::under_lock, [&] {
    if (width == 8) update_words<std::uint64_t>(operation, words);
    if (width == 4) update_words<std::uint32_t>(operation, words);
    if (width == 2) update_words<std::uint16_t>(operation, words);
    if (width == 1) update_words<std::uint8_t>(operation, words);
  });
}

void swap_under_lock(Target& owner, const RmaOperation& operation) {
  const std::byte* operands = operation.origin.data();
  std::array<std::byte, max_swap_bytes> storage{};
  const std::span old_value = std::span(storage).first(std::min(operation.size, storage.size()));
  {
    const AccumulateLock lock(owner);
    pack(operation.target, 0, old_value);
    if (std::memcmp(old_value.data(), operands + operation.size, old_value.size()) == 0) {
      unpack(operation.target, 0, {operands, old_value.size()});
    }
  }
  unpack(operation.result, 0, old_value);
}

[[gnu::noinline]] void accumulate_under_lock(Target& owner, const RmaOperation& operation,
                                             Bytes offset) {
  locked_accumulate_counter.add();
  StoreOrder::record_store();
  if (operation.opcode == RmaOpcode::compare_and_swap) return swap_under_lock(owner, operation);
  const Reduction reduction(Op::get_named(operation.op), *operation.element_type);
  // Some programs fetch into the buffer that holds their operand.
  const bool should_stage_operands =
      !operation.origin.is_contiguous() || operation.origin.base == operation.result.base;
  const bool should_stage_results = operation.has_result() && !operation.result.is_contiguous();
  const Bytes max_chunk_bytes = should_stage_operands || operation.has_result()
                                    ? tuning::staged_chunk_bytes
                                    : tuning::direct_chunk_bytes;
  const Bytes chunk_bytes =
      operation.size <= max_chunk_bytes
          ? operation.size
          : max_chunk_bytes - max_chunk_bytes % operation.element_type->size();
  alignas(cache_line_bytes) std::array<std::byte, tuning::staged_chunk_bytes> operand_buffer;
  alignas(cache_line_bytes) std::array<std::byte, tuning::staged_chunk_bytes> result_buffer;

  for (Bytes processed_bytes = 0; processed_bytes < operation.size;
       processed_bytes += chunk_bytes) {
    const Bytes size = std::min(chunk_bytes, operation.size - processed_bytes);
    const std::byte* operands = operand_buffer.data();
    if (operation.is_write() && should_stage_operands) {
      pack(operation.origin, processed_bytes, {operand_buffer.data(), size});
    } else if (operation.is_write()) {
      operands = operation.origin.data() + processed_bytes;
    }
    {
      const AccumulateLock lock(owner);
      if (operation.has_result()) {
        std::byte* old_value =
            should_stage_results ? result_buffer.data() : operation.result.data() + processed_bytes;
        pack(operation.target, offset + processed_bytes, {old_value, size});
      }
      reduction.accumulate(operation.target, offset + processed_bytes, {operands, size});
    }
    if (should_stage_results) {
      unpack(operation.result, processed_bytes, {result_buffer.data(), size});
    }
  }
}

}  // namespace

[[gnu::flatten]] void accumulate_locally(Target& owner, const RmaOperation& operation,
                                         Bytes offset) {
  const auto provider_lock = exclude_provider_atomics(owner.window);
  if (!try_cpu_atomics(owner, operation, offset)) accumulate_under_lock(owner, operation, offset);
}

}  // namespace dunlin::rma
