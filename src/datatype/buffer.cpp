#include "datatype/buffer.hpp"

#include "datatype/description.hpp"
#include "datatype/shuffle.hpp"
#include "datatype/traversal.hpp"
#include "datatype/tuning.hpp"

namespace dunlin {
namespace {

using datatype_tuning::max_tile_bytes, datatype_tuning::tile_repetition_count;

enum class Direction { pack, unpack };

// Copy functors that need no call and no branch on the block size.
template <Bytes size>
struct FixedSizeCopy {
  void operator()(std::byte* destination, const std::byte* source) const {
    std::memcpy(destination, source, size);
  }
};

// Copies `min_size` to 2 * `min_size` bytes with two overlapping moves.
template <Bytes min_size>
struct OverlappingCopy {
  Bytes size;
  void operator()(std::byte* destination, const std::byte* source) const {
    std::memcpy(destination, source, min_size);
    std::memcpy(destination + size - min_size, source + size - min_size, min_size);
  }
};

struct VariableSizeCopy {
  Bytes size;
  void operator()(std::byte* destination, const std::byte* source) const {
    std::memcpy(destination, source, size);
  }
};

template <class Function>
[[gnu::always_inline]] inline void dispatch_copier(Bytes size, Function function) {
  if (size <= 8) {
    if (size == 8) return function(FixedSizeCopy<8>{});
    if (size == 4) return function(FixedSizeCopy<4>{});
    if (size > 4) return function(OverlappingCopy<4>{size});
    if (size == 1) return function(FixedSizeCopy<1>{});
    return function(OverlappingCopy<2>{size});
  }
  if (size < 16) return function(OverlappingCopy<8>{size});
  if (size == 16) return function(FixedSizeCopy<16>{});
  if (size <= 32) return function(OverlappingCopy<16>{size});
  if (size <= 64) return function(OverlappingCopy<32>{size});
  if (size <= 128) return function(OverlappingCopy<64>{size});
  return function(VariableSizeCopy{size});
}

// Packs all but a few of `count` strided words, with one store for several, and advances past them.
template <class Word>
[[gnu::always_inline]] inline void gather_words(Address& address, Aint stride, std::byte*& packed,
                                                Bytes& count) {
  using Vector [[gnu::vector_size(16)]] = Word;
  constexpr Bytes lane_count = sizeof(Vector) / sizeof(Word);
  const auto load_word = [&](Bytes lane) {
    Word word = 0;
    std::memcpy(&word, reinterpret_cast<const void*>(address + lane * stride), sizeof word);
    return word;
  };
#pragma GCC unroll 2
  for (; count >= lane_count;
       count -= lane_count, address += lane_count * stride, packed += sizeof(Vector)) {
    const auto words = [&]<Bytes... lanes>(std::index_sequence<lanes...>) {
      return Vector{load_word(lanes)...};
    }(std::make_index_sequence<lane_count>());
    std::memcpy(packed, &words, sizeof words);
  }
}

// The visitor of `traverse_layout` that copies between a buffer and packed bytes.
template <Direction direction>
class CopyVisitor {
 public:
  explicit CopyVisitor(const std::byte* packed) : packed_(const_cast<std::byte*>(packed)) {}

  static constexpr bool is_full() { return false; }

  void visit_block(Address address, Bytes size) {
    copy_block(address, packed_, size);
    packed_ += size;
  }

  void visit_blocks(const BlockList& block_list, Address address, std::size_t first,
                    std::size_t last) {
    const Aint* const offsets = block_list.offsets.data();
    const Bytes* const starts = block_list.packed_offsets.data();
    std::byte* packed = packed_;
    packed_ += starts[last] - starts[first];
    if (const Bytes size = block_list.common_size) {
      dispatch_copier(size, [&](auto copier) {
        for (std::size_t i = first; i < last; ++i, packed += size) {
          copy_with(copier, address + offsets[i], packed);
        }
      });
    } else {
      for (std::size_t i = first; i < last; ++i) {
        const Bytes length = starts[i + 1] - starts[i];
        copy_block(address + offsets[i], packed, length);
        packed += length;
      }
    }
  }

  void visit_repetitions(const Layout& layout, Address address, Bytes count) {
    const BlockList& block_list = *layout.block_list;
    if (const Shuffle* shuffle = layout.shuffle.get();
        shuffle && count >= shuffle->repetition_count) {
      const Bytes steps = count / shuffle->repetition_count;
      auto* window = reinterpret_cast<std::byte*>(address + block_list.bounds.low);
      if constexpr (direction == Direction::pack) {
        shuffle->pack_windows(window, packed_, steps);
      } else {
        shuffle->unpack_windows(window, packed_, steps);
      }
      address += steps * shuffle->window_step;
      packed_ += steps * shuffle->packed_step;
      count -= steps * shuffle->repetition_count;
      if (count == 0) return;
    }
    if (block_list.get_node_count() == 1) {
      copy_by_column(layout, address, count);
    } else if (block_list.get_node_count() <= tile_repetition_count &&
               block_list.size() <= max_tile_bytes / tile_repetition_count) {
      for (Bytes first = 0; first < count; first += tile_repetition_count) {
        copy_by_column(layout, address + first * layout.stride,
                       std::min(tile_repetition_count, count - first));
      }
    } else {
      for (Bytes k = 0; k < count; ++k) {
        visit_blocks(block_list, address + k * layout.stride, 0, block_list.get_node_count());
      }
    }
  }

 private:
  template <class Copier>
  [[gnu::always_inline]] static void copy_with(Copier copier, Address address, std::byte* packed) {
    if constexpr (direction == Direction::pack) {
      copier(packed, reinterpret_cast<const std::byte*>(address));
    } else {
      copier(reinterpret_cast<std::byte*>(address), packed);
    }
  }

  [[gnu::always_inline]] static void copy_block(Address address, std::byte* packed, Bytes size) {
    dispatch_copier(size, [&](auto copier) { copy_with(copier, address, packed); });
  }

  template <class Copier>
  static void copy_strided(Copier copier, Address address, Aint stride, std::byte* packed,
                           Bytes period, Bytes count) {
    if constexpr (direction == Direction::pack && std::is_same_v<Copier, FixedSizeCopy<8>>) {
      if (period == 8) gather_words<std::uint64_t>(address, stride, packed, count);
    } else if constexpr (direction == Direction::pack && std::is_same_v<Copier, FixedSizeCopy<4>>) {
      if (period == 4) gather_words<std::uint32_t>(address, stride, packed, count);
    }
    // The hardware prefetches only a few lines ahead of a stride that skips some.
    using namespace datatype_tuning;
    if (const Bytes distance = std::abs(stride);
        distance > cache_line_bytes && count > min_strided_prefetch_count) {
      // The first `prefetch_count` blocks are not prefetched.
      const Bytes prefetch_count = std::max(std::min(strided_prefetch_bytes / distance, count / 8),
                                            min_strided_prefetch_count);
#pragma GCC unroll 2
      for (; count > prefetch_count; --count, address += stride, packed += period) {
        __builtin_prefetch(reinterpret_cast<const void*>(address + prefetch_count * stride),
                           direction == Direction::unpack);
        copy_with(copier, address, packed);
      }
    }
#pragma GCC unroll 4
    for (; count; --count, address += stride, packed += period) copy_with(copier, address, packed);
  }

  void copy_by_column(const Layout& layout, Address address, Bytes count) {
    const BlockList& block_list = *layout.block_list;
    for (std::size_t i = 0; i < block_list.get_node_count(); ++i) {
      dispatch_copier(block_list.get_node_size(i), [&](auto copier) {
        copy_strided(copier, address + block_list.offsets[i], layout.stride,
                     packed_ + block_list.packed_offsets[i], block_list.size(), count);
      });
    }
    packed_ += count * block_list.size();
  }

  std::byte* packed_;
};

template <Direction direction>
void copy_range(const ConstBuffer& buffer, Bytes offset, std::span<const std::byte> fragment) {
  if (fragment.empty()) return;
  CopyVisitor<direction> visitor(fragment.data());
  const LayoutNode& root = buffer.type->get_description().get_layout(offset + fragment.size());
  traverse_layout(root.layout.get(), reinterpret_cast<Address>(buffer.base) + root.offset, offset,
                  fragment.size(), visitor);
}

}  // namespace

void pack_noncontiguous(const ConstBuffer& source, Bytes offset, std::span<std::byte> fragment) {
  if (source.is_on_device()) {
    return copy_device_range(source, offset, make_byte_buffer(fragment.data(), fragment.size()), 0,
                             fragment.size());
  }
  copy_range<Direction::pack>(source, offset, fragment);
}

void unpack_noncontiguous(const Buffer& destination, Bytes offset,
                          std::span<const std::byte> fragment) {
  if (destination.is_on_device()) {
    return copy_device_range(make_byte_buffer(fragment.data(), fragment.size()), 0, destination,
                             offset, fragment.size());
  }
  copy_range<Direction::unpack>(destination, offset, fragment);
}

void copy_packed(const ConstBuffer& source, const Buffer& destination, Bytes size) {
  if (size == 0) return;
  if (source.is_contiguous() && destination.is_contiguous()) {
    std::memmove(destination.data(), source.data(), size);
  } else if (source.is_on_device() || destination.is_on_device()) {
    copy_device_range(source, 0, destination, 0, size);
  } else if (source.is_contiguous()) {
    unpack(destination, 0, {source.data(), size});
  } else if (destination.is_contiguous()) {
    pack(source, 0, {destination.data(), size});
  } else {
    alignas(cache_line_bytes) std::array<std::byte, datatype_tuning::copy_chunk_bytes> staging;
    for (Bytes offset = 0; offset < size; offset += staging.size()) {
      const std::span fragment(staging.data(), std::min(staging.size(), size - offset));
      pack(source, offset, fragment);
      unpack(destination, offset, fragment);
    }
  }
}

}  // namespace dunlin
