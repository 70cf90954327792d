#include "coll/device/operands.hpp"

#include <algorithm>

#include "coll/shm/algorithms.hpp"

namespace dunlin::coll::on_device {

std::optional<Operands> get_operands(const CollectiveCall& call, const Arguments& arguments) {
  const bool has_all_blocks = arguments.root == all_ranks || arguments.root == call.get_rank();
  const auto join = [&](const Blocks& blocks) {
    return has_all_blocks ? to_mutable_buffer(shared_memory::join_blocks(blocks[0], call.size()))
                          : Buffer{};
  };
  switch (call.get_signature().kind) {
    case Kind::bcast:
      return has_all_blocks ? Operands{arguments.output, {}} : Operands{{}, arguments.output};
    case Kind::gather:
    case Kind::allgather:
      if (arguments.input.size() != arguments.bytes) return {};
      return Operands{arguments.input, join(arguments.output_blocks)};
    case Kind::scatter:
      if (arguments.output.size() != arguments.bytes) return {};
      return Operands{join(arguments.input_blocks), arguments.output};
    case Kind::alltoall:
      return Operands{join(arguments.input_blocks), join(arguments.output_blocks)};
    case Kind::exscan:
      return Operands{arguments.input, call.get_rank() > 0 ? arguments.output : Buffer{}};
    case Kind::reduce:
    case Kind::allreduce:
    case Kind::scan:
    case Kind::reduce_scatter:
      return Operands{arguments.input,
                      has_all_blocks && arguments.output.size() > 0 ? arguments.output : Buffer{}};
    default:
      return {};
  }
}

bool has_device_buffer(const Arguments& arguments) {
  const auto is_on_device = [](const Blocks& blocks) {
    return std::ranges::any_of(blocks.get_distinct_blocks(), &Buffer::is_on_device);
  };
  return arguments.input.is_on_device() || arguments.output.is_on_device() ||
         is_on_device(arguments.input_blocks) || is_on_device(arguments.output_blocks);
}

}  // namespace dunlin::coll::on_device
