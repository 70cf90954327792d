#pragma once

#include <array>

#include "base/copy.hpp"
#include "coll/shm/shm_layout.hpp"
#include "coll/tuning.hpp"
#include "memory/shared_copy.hpp"

namespace dunlin::coll {

// The slots of all ranks of a context, and the last use of each slot of this rank.
class SlotArray {
 public:
  // `slot_count` is per rank, and a power of two.
  SlotArray(Slot* slots, int slot_count, int local_rank)
      : slots_(slots), local_slots_(slots + local_rank * slot_count), slot_count_(slot_count) {}

  const Slot& get_slot(int local_rank, SequenceNumber sequence_number) const {
    return slots_[local_rank * slot_count_ + get_index(sequence_number)];
  }
  Slot& get_local_slot(SequenceNumber sequence_number) const {
    return local_slots_[get_index(sequence_number)];
  }
  SequenceNumber get_last_use(SequenceNumber sequence_number) const {
    return last_uses_[get_index(sequence_number)];
  }

  // The flag's cache line is written last, since polling readers keep taking it.
  void write_inline(SequenceNumber sequence_number, const std::byte* data, Bytes size) const {
    std::byte* destination = get_local_slot(sequence_number).bytes.data();
    if (size > Slot::first_line_bytes) {
      for (int line = Slot::count_extra_lines(size); line >= 0; --line) {
        prefetch_for_write(destination + line * cache_line_bytes);
      }
      copy_bytes(destination + Slot::first_line_bytes, data + Slot::first_line_bytes,
                 size - Slot::first_line_bytes);
      size = Slot::first_line_bytes;
    }
    copy_bytes(destination, data, size);
  }
  void publish(SequenceNumber sequence_number, std::uint32_t signature_hash,
               std::uint32_t location) {
    const int index = get_index(sequence_number);
    Slot& slot = local_slots_[index];
    slot.signature_hash = signature_hash;
    slot.location = location;
    slot.sequence_number.store(sequence_number, std::memory_order_release);
    last_uses_[index] = sequence_number;
  }

 private:
  // A call's first slot depends only on its number, so the ranks agree again after an error. The
  // stride of 7 keeps a call of few steps off the slots of the previous call.
  int get_index(SequenceNumber sequence_number) const {
    return static_cast<int>(((sequence_number >> step_bits) * 7 + sequence_number) &
                            (slot_count_ - 1));
  }

  Slot* const slots_;
  Slot* const local_slots_;
  const int slot_count_;
  std::array<SequenceNumber, tuning::max_slot_count> last_uses_{};
};

}  // namespace dunlin::coll
