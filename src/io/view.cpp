#include "io/view.hpp"

#include "base/checked_arithmetic.hpp"

namespace dunlin::io {

View::View(Aint displacement, const Datatype& etype, const Datatype& filetype,
           const Representation& representation)
    : displacement_(displacement),
      etype_(etype),
      filetype_(filetype),
      representation_(&representation),
      tile_(representation.get_file_type(filetype)),
      etype_bytes_(representation.get_file_type(etype)->size()) {
  if (displacement < 0) fail(ErrorClass::arg, "disp is {}, but must not be negative", displacement);
  if (tile_->size() == 0) {
    etype_bytes_ = std::max<Bytes>(etype_bytes_, 1);
    return;
  }
  if (etype_bytes_ == 0 || tile_->size() % etype_bytes_) {
    fail(ErrorClass::type, "filetype has {} bytes, which is not a multiple of etype's {}",
         tile_->size(), etype_bytes_);
  }
  if (tile_->get_true_lower_bound() < -displacement) {
    fail(ErrorClass::io, "filetype starts at {}, which with disp {} is before the file's start",
         tile_->get_true_lower_bound(), displacement);
  }
}

void View::check_order(bool may_overlap) const {
  if (dunlin::is_ascending(*tile_, 1)) return;
  Aint previous = INT64_MIN;
  for_each_block(*tile_, 0, tile_->size(), [&](Block block) {
    if (block.offset < previous) {
      fail(ErrorClass::io, "filetype goes from displacement {} back to {}, but must not decrease",
           previous, block.offset);
    }
    previous = block.offset;
  });
  if (!may_overlap) fail(ErrorClass::io, "filetype overlaps itself, which needs MPI_MODE_RDONLY");
}

Bytes View::get_position(Count index, Bytes size) const {
  if (index < 0) fail(ErrorClass::arg, "offset is {}, but must not be negative", index);
  const Aint position = checked_multiply(index, etype_bytes_, "the offset in bytes");
  if (size == 0) return position;
  if (tile_->size() == 0) fail(ErrorClass::type, "the view's filetype holds no data");
  const Block span = compute_footprint(
      *tile_, divide_round_up(checked_add(position, size, "the end of the access"), tile_->size()));
  if (span.offset < -displacement_) {
    fail(ErrorClass::io,
         "the filetype's negative extent gives an offset before the start of the file");
  }
  checked_add(displacement_, span.offset + span.size, "the end of the access");
  return position;
}

Aint View::get_file_offset(Bytes position) const {
  if (tile_->size() == 0) return displacement_;
  Block block{};
  list_blocks(*tile_, position, 1, {&block, 1});
  return displacement_ + block.offset;
}

Bytes View::find_first_position(Aint offset, Bytes begin, Bytes end) const {
  if (begin == end || get_file_offset(end - 1) < offset) return end;
  if (get_file_offset(begin) >= offset) return begin;
  while (begin < end) {
    const Bytes middle = begin + (end - begin) / 2;
    if (get_file_offset(middle) < offset) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

Count View::get_end_index(Aint file_size) const {
  const Aint span = std::max<Aint>(file_size - displacement_ - tile_->get_true_lower_bound(), 0);
  const Count tile_count = tile_->get_extent() > 0 ? divide_round_up(span, tile_->get_extent()) : 1;
  return divide_round_up(find_first_position(file_size, 0, tile_count * tile_->size()),
                         etype_bytes_);
}

bool View::is_ascending(Bytes position, Bytes size) const {
  return size == 0 || dunlin::is_ascending(
                          *tile_, divide_round_up(position % tile_->size() + size, tile_->size()));
}

Block View::get_bounding_range(Bytes position, Bytes size) const {
  const Aint first = get_file_offset(position);
  return {first, static_cast<Bytes>(get_file_offset(position + size - 1) + 1 - first)};
}

Bytes estimate_block_bytes(const Datatype& type, Bytes offset, Bytes size) {
  std::array<Block, 64> sample;
  const std::span<const Block> blocks = list_blocks(type, offset, size, sample);
  Bytes total = 0;
  for (const Block& block : blocks) total += block.size;
  return total / blocks.size();
}

}  // namespace dunlin::io
