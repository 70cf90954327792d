#include "coll/device/staged.hpp"

#include "coll/device/operands.hpp"
#include "device/blocking_copy.hpp"
#include "device/context.hpp"

namespace dunlin::coll::on_device {
namespace {

// A reduction needs its datatype, so the packed form must have that layout.
device::PoolBuffer try_allocate_copy(const ConstBuffer& buffer, const Arguments& arguments) {
  if (!buffer.is_on_device() || (arguments.reduction && !buffer.type->is_contiguous(buffer.count)))
    return {};
  return device::get_context(buffer).pinned_pool.try_allocate(buffer.size());
}

Buffer make_substitute(const device::PoolBuffer& copy, const ConstBuffer& original,
                       const Arguments& arguments) {
  if (!arguments.reduction) return copy.get_buffer();
  const Aint base = reinterpret_cast<Aint>(copy.data()) - original.type->get_true_lower_bound();
  return {reinterpret_cast<std::byte*>(base), original.count, original.type};
}

// The blocks of `vector` that have the counts of `blocks`.
Blocks split_like(const Buffer& vector, const Blocks& blocks) {
  PooledVector<Buffer> result;
  Count first = 0;
  for (const Buffer& block : blocks.get_distinct_blocks()) {
    result.push_back(vector.slice(std::exchange(first, first + block.count), block.count));
  }
  return result.size() == 1 ? Blocks(result[0]) : Blocks(std::move(result));
}

}  // namespace

StagedOperands::StagedOperands(const CollectiveCall& call, Arguments& arguments) {
  const std::optional<Operands> operands = get_operands(call, arguments);
  if (!operands) return;
  const Kind kind = call.get_signature().kind;
  const auto get_first_block = [&](const Buffer& bytes) { return bytes.slice(0, arguments.bytes); };

  output_ = operands->output;
  output_copy_ = try_allocate_copy(output_, arguments);
  if (output_copy_) {
    const Buffer output = make_substitute(output_copy_, output_, arguments);
    const bool has_blocks =
        kind == Kind::gather || kind == Kind::allgather || kind == Kind::alltoall;
    has_blocks ? void(arguments.output_blocks = get_first_block(output))
               : void(arguments.output = output);
  }
  if (arguments.is_in_place) {
    if (output_copy_) device::pack_and_wait(output_, output_copy_);
    arguments.input_blocks = arguments.output_blocks;
    return;
  }

  input_copy_ = try_allocate_copy(operands->input, arguments);
  if (!input_copy_) return;
  device::pack_and_wait(operands->input, input_copy_);
  const Buffer input = make_substitute(input_copy_, operands->input, arguments);
  if (kind == Kind::bcast) {
    arguments.output = input;
  } else if (kind == Kind::scatter || kind == Kind::alltoall) {
    arguments.input_blocks = get_first_block(input);
  } else {
    arguments.input = input;
    if (kind == Kind::reduce_scatter)
      arguments.input_blocks = split_like(input, arguments.input_blocks);
  }
}

Task StagedOperands::finish_after(StagedOperands staged, Task algorithm) {
  // Locals are destroyed in reverse order, so the Task is destroyed before the memory it uses.
  const StagedOperands operands = std::move(staged);
  Task running = std::move(algorithm);
  co_await running;
  if (operands.output_copy_) device::unpack_and_wait(operands.output_copy_, operands.output_);
}

}  // namespace dunlin::coll::on_device
