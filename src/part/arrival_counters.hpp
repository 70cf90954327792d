#pragma once

#include <algorithm>
#include <vector>

#include "memory/unpack_fragment.hpp"
#include "part/ready_flag.hpp"

namespace dunlin::part {

// The receive buffer, and the number of bytes received for each of its partitions. The counts are
// cumulative across rounds. Any threads may add disjoint ranges concurrently.
class ArrivalCounters {
 public:
  ArrivalCounters(const Buffer& destination, int partitions)
      : destination_(destination),
        type_(destination.type),
        total_bytes_(destination.size()),
        partition_bytes_(partitions ? total_bytes_ / partitions : 0),
        byte_counts_(partitions) {}

  const Buffer& get_buffer() const { return destination_; }
  Bytes get_total_bytes() const { return total_bytes_; }
  // Call it before the first arrival, if the message is shorter than the buffer.
  void set_total_bytes(Bytes total_bytes) { total_bytes_ = total_bytes; }
  std::size_t get_partition_count() const { return byte_counts_.size(); }
  Range get_byte_range(Range partitions) const {
    return {partitions.begin * partition_bytes_, partitions.end * partition_bytes_};
  }

  void unpack_range(Bytes offset, std::span<const std::byte> data) {
    unpack_fragment(destination_, offset, data);
    add_range({offset, offset + data.size()});
  }

  // Counts the nonempty range `bytes` as arrived. Only its first and last partition can have a
  // second writer.
  void add_range(Range bytes) {
    const Bytes size = partition_bytes_;
    std::atomic<Bytes>* count = &byte_counts_[bytes.begin / size];
    Bytes remaining = bytes.size();
    if (const Bytes offset_in_partition = bytes.begin % size) {
      const Bytes head_bytes = std::min(remaining, size - offset_in_partition);
      (count++)->fetch_add(head_bytes, std::memory_order_release);
      remaining -= head_bytes;
    }
    for (; remaining >= size; remaining -= size, ++count) {
      count->store(count->load(std::memory_order_relaxed) + size, std::memory_order_release);
    }
    if (remaining) count->fetch_add(remaining, std::memory_order_release);
    arrived_bytes_.fetch_add(bytes.size(), std::memory_order_release);
  }

  bool has_partitions(Range partitions, Round round) const {
    for (std::size_t i = partitions.begin; i < partitions.end; ++i) {
      if (byte_counts_[i].load(std::memory_order_acquire) != round * partition_bytes_) return false;
    }
    return true;
  }
  bool has_all_bytes(Round round) const {
    return arrived_bytes_.load(std::memory_order_acquire) == round * total_bytes_;
  }

 private:
  Buffer destination_;
  Ref<const Datatype> type_;
  Bytes total_bytes_;
  Bytes partition_bytes_;
  std::vector<std::atomic<Bytes>> byte_counts_;
  std::atomic<Bytes> arrived_bytes_ = 0;
};

}  // namespace dunlin::part
