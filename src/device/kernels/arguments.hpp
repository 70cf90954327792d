// The kernels and their arguments. Addresses are those of the device that runs the kernel.
#pragma once

#include <array>
#include <cstdint>

#include "datatype/element_op_id.hpp"

namespace dunlin::device {

using Address = std::uintptr_t;

constexpr unsigned threads_per_block = 256;
constexpr Bytes max_word_bytes = 16;  // of one load or store

// Each kernel is a function of this name, whose only parameter is the arguments of the same name.
enum class KernelId { copy_ranges, copy_views, reduce };
constexpr std::array kernel_names{"copy_ranges", "copy_views", "reduce"};

// A layout table is an array of lists, each a header and then its nodes, with the outermost list
// first. It is the normal form of datatype/layout.hpp, with byte offsets in place of pointers.
struct TableList {
  Bytes period;  // packed bytes of one repetition
  Aint stride;
  Bytes common_size;  // of all the nodes, or 0 if they differ
  Bytes node_count;
};
struct TableNode {
  Bytes packed_offset;
  Aint offset;
  Bytes list_offset;  // 0 for a contiguous block
};

// Maps offsets in a buffer's packed form to addresses: through the strided levels, outermost first,
// and then through the table. Vectors and subarrays need no table.
struct View {
  struct Level {
    Bytes period;
    Aint stride;
  };

  Address address = 0;
  Address table = 0;
  std::uint8_t alignment_bits = 0;  // the low bits of all strides, periods and offsets
  std::uint8_t level_count = 0;
  bool is_in_host_memory = false;
  std::array<Level, 4> levels{};

  bool is_dense() const { return level_count == 0 && table == 0; }
};

struct CopyRange {
  Address source;
  Address destination;
  Bytes size;
};

// Row `y` of the grid copies `ranges[y]`.
struct CopyRangesArguments {
  std::array<CopyRange, 32> ranges;
};

struct CopyViewsArguments {
  View source;
  View destination;
  Bytes source_offset;
  Bytes destination_offset;
  Bytes size;
  Bytes word_bytes;  // a power of two, of which every address and block size is a multiple
};

// Combines the inputs from first to last, and stores the result in every output. An output may
// also be an input.
struct ReduceArguments {
  static constexpr int max_operand_count = 32;

  ElementOpId element_op;
  std::uint16_t input_count = 0;
  std::uint16_t output_count = 0;
  Bytes unit_bytes = 0;  // that a thread combines at a time: whole elements, within one word
  Bytes size = 0;
  std::array<Address, max_operand_count> inputs{};
  std::array<Address, max_operand_count> outputs{};
};

}  // namespace dunlin::device
