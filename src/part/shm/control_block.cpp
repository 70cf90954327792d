#include "part/shm/control_block.hpp"

#include "part/tuning.hpp"

namespace dunlin::part {

StagingLayout::StagingLayout(const InitMessage& message)
    : area_count_(std::max(message.staging_area_count, 1U)) {
  const PartitionLayout& layout = message.layout;
  const Bytes data_bytes = message.staging_area_count ? layout.get_total_bytes() : 0;
  alignment_ = data_bytes >= tuning::min_page_aligned_bytes ? 4_KiB : false_sharing_size;
  first_area_offset_ = round_up(sizeof(SharedControlBlock), alignment_);
  batch_flags_offset_ = round_up(layout.get_fragment_count(), false_sharing_size);
  const Bytes flags_bytes = round_up(batch_flags_offset_ + layout.get_batch_count(), alignment_);
  data_offset_ = flags_bytes + static_cast<Bytes>(message.source.address) % alignment_;
  area_bytes_ = data_bytes ? round_up(data_offset_ + data_bytes, alignment_) : flags_bytes;

  slots_offset_ = get_ring_offset();
  if (data_bytes < tuning::min_ring_message_bytes) return;
  const Bytes batch_bytes = layout.fragments_per_batch * layout.fragment_bytes;
  ring_.slot_bytes = round_up(batch_bytes, StagingRing::alignment) + StagingRing::alignment;
  ring_.slot_count = tuning::ring_bytes / batch_bytes;
  slots_offset_ += round_up(layout.get_batch_count(), StagingRing::alignment);
}

StagingRing StagingLayout::get_ring(SharedControlBlock& control_block) const {
  auto* start = reinterpret_cast<std::byte*>(&control_block);
  return {ring_.slot_count, ring_.slot_bytes,
          reinterpret_cast<StagingRing::LocationFlag*>(start + get_ring_offset()),
          start + slots_offset_};
}

std::array<StagingArea, 2> StagingLayout::get_areas(SharedControlBlock& control_block) const {
  const auto get_area = [&](std::size_t index) -> StagingArea {
    std::byte* start =
        reinterpret_cast<std::byte*>(&control_block) + first_area_offset_ + index * area_bytes_;
    auto* flags = reinterpret_cast<ReadyFlag*>(start);
    return {&control_block.notifications[index].word, flags, flags + batch_flags_offset_,
            start + data_offset_};
  };
  return {get_area(0), get_area(area_count_ - 1)};
}

}  // namespace dunlin::part
