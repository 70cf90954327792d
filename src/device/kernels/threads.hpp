// What one thread of each kernel does, in portable code. `Memory::resolve(address, size)` turns a
// device address into a pointer.
#pragma once

#include "datatype/element_ops.hpp"
#include "device/kernels/arguments.hpp"

namespace dunlin::device {

// A thread's position in its row of the grid.
struct ThreadPosition {
  Bytes index;
  Bytes count;
};

struct alignas(max_word_bytes) WideWord {
  std::uint32_t parts[max_word_bytes / 4];
};

template <class Memory, class T>
DUNLIN_HOST_DEVICE T& access_memory(Address address) {
  return *static_cast<T*>(Memory::resolve(address, sizeof(T)));
}

// Calls `visitor` with a value of the widest type whose size divides `alignment_bits`.
DUNLIN_HOST_DEVICE void visit_word_type(Bytes alignment_bits, auto visitor) {
  if (alignment_bits % 16 == 0) return visitor(WideWord{});
  if (alignment_bits % 8 == 0) return visitor(std::uint64_t{});
  if (alignment_bits % 4 == 0) return visitor(std::uint32_t{});
  alignment_bits % 2 == 0 ? visitor(std::uint16_t{}) : visitor(std::uint8_t{});
}

template <class Memory>
DUNLIN_HOST_DEVICE Address locate_byte(const View& view, Bytes offset) {
  Address address = view.address;
  for (int i = 0; i < view.level_count; ++i) {
    const Bytes repetition = offset / view.levels[i].period;
    address += repetition * view.levels[i].stride;
    offset -= repetition * view.levels[i].period;
  }
  for (Address list_address = view.table; list_address != 0;) {
    const TableList list = access_memory<Memory, TableList>(list_address);
    const auto get_node = [&](Bytes index) -> const TableNode& {
      return access_memory<Memory, TableNode>(list_address + sizeof list +
                                              index * sizeof(TableNode));
    };
    const Bytes repetition = offset / list.period;
    offset -= repetition * list.period;
    Bytes first = list.common_size ? offset / list.common_size : 0;
    for (Bytes end = list.common_size ? 0 : list.node_count; first + 1 < end;) {
      const Bytes middle = (first + end) / 2;
      (get_node(middle).packed_offset <= offset ? first : end) = middle;
    }
    const TableNode node = get_node(first);
    address += repetition * list.stride + node.offset;
    offset -= node.packed_offset;
    list_address = node.list_offset ? view.table + node.list_offset : 0;
  }
  return address + offset;
}

template <class Memory>
DUNLIN_HOST_DEVICE void run_copy_range_thread(const CopyRange range, ThreadPosition thread) {
  visit_word_type(range.source | range.destination, [&]<class Word>(Word) {
    const Bytes body_bytes = range.size / sizeof(Word) * sizeof(Word);
    for (Bytes i = thread.index * sizeof(Word); i < body_bytes; i += thread.count * sizeof(Word)) {
      access_memory<Memory, Word>(range.destination + i) =
          access_memory<Memory, Word>(range.source + i);
    }
    if (const Bytes i = body_bytes + thread.index; i < range.size) {
      access_memory<Memory, char>(range.destination + i) =
          access_memory<Memory, char>(range.source + i);
    }
  });
}

template <class Memory>
DUNLIN_HOST_DEVICE void run_copy_views_thread(const CopyViewsArguments& copy,
                                              ThreadPosition thread) {
  for (Bytes i = thread.index * copy.word_bytes; i < copy.size;
       i += thread.count * copy.word_bytes) {
    const Address source = locate_byte<Memory>(copy.source, copy.source_offset + i);
    const Address destination = locate_byte<Memory>(copy.destination, copy.destination_offset + i);
    visit_word_type(copy.word_bytes, [&]<class Word>(Word) {
      access_memory<Memory, Word>(destination) = access_memory<Memory, Word>(source);
    });
  }
}

// The loops of these two have constant bounds, so that a unit stays in registers.

template <class Memory>
DUNLIN_HOST_DEVICE WideWord load_unit(Address address, Bytes size) {
  if ((address | size) % sizeof(WideWord) == 0) return access_memory<Memory, WideWord>(address);
  WideWord unit{};
  if ((address | size) % 4 == 0) {
    DUNLIN_UNROLL
    for (Bytes i = 0; i < sizeof unit; i += 4) {
      if (i < size) unit.parts[i / 4] = access_memory<Memory, std::uint32_t>(address + i);
    }
    return unit;
  }
  DUNLIN_UNROLL
  for (Bytes i = 0; i < sizeof unit; ++i) {
    if (i < size)
      unit.parts[i / 4] |= std::uint32_t{access_memory<Memory, std::uint8_t>(address + i)}
                           << i % 4 * 8;
  }
  return unit;
}

template <class Memory>
DUNLIN_HOST_DEVICE void store_unit(Address address, Bytes size, const WideWord& unit) {
  if ((address | size) % sizeof(WideWord) == 0) {
    access_memory<Memory, WideWord>(address) = unit;
  } else if ((address | size) % 4 == 0) {
    DUNLIN_UNROLL
    for (Bytes i = 0; i < sizeof unit; i += 4) {
      if (i < size) access_memory<Memory, std::uint32_t>(address + i) = unit.parts[i / 4];
    }
  } else {
    DUNLIN_UNROLL
    for (Bytes i = 0; i < sizeof unit; ++i) {
      if (i < size)
        access_memory<Memory, std::uint8_t>(address + i) = unit.parts[i / 4] >> i % 4 * 8;
    }
  }
}

template <class Memory>
DUNLIN_HOST_DEVICE void run_reduce_thread(const ReduceArguments& reduce, ThreadPosition thread) {
  const Bytes unit_bytes = reduce.unit_bytes;
  for (Bytes offset = thread.index * unit_bytes; offset < reduce.size;
       offset += thread.count * unit_bytes) {
    const Bytes size = reduce.size - offset < unit_bytes ? reduce.size - offset : unit_bytes;
    WideWord result = load_unit<Memory>(reduce.inputs[0] + offset, size);
    for (int input = 1; input < reduce.input_count; ++input) {
      const WideWord operand = load_unit<Memory>(reduce.inputs[input] + offset, size);
      element_ops::visit_element_op(reduce.element_op, [&]<class ElementOp>(ElementOp) {
        // Copies, so that the operations do not share code that addresses the units indirectly.
        WideWord first = result;
        const WideWord second = operand;
        DUNLIN_UNROLL
        for (Bytes i = 0; i + ElementOp::size <= sizeof first; i += ElementOp::size) {
          std::byte* element = reinterpret_cast<std::byte*>(&first) + i;
          ElementOp::combine(element, reinterpret_cast<const std::byte*>(&second) + i, element);
        }
        result = first;
      });
    }
    for (int output = 0; output < reduce.output_count; ++output) {
      store_unit<Memory>(reduce.outputs[output] + offset, size, result);
    }
  }
}

}  // namespace dunlin::device
