// The ranks exchange IPC handles. The lowest rank on each GPU, its executor, then launches the work
// of all ranks on it, since processes would take turns. A copy runs on the GPU of its destination.
// A reduction is divided among the GPUs, and combines its inputs in rank order.
// Cost: three flat steps, or four with several GPUs, and one launch on each GPU.
#include "coll/device/direct.hpp"

#include <algorithm>
#include <mutex>
#include <ranges>

#include "coll/device/operands.hpp"
#include "coll/shm/algorithms.hpp"
#include "device/blocking_copy.hpp"
#include "device/context.hpp"
#include "device/reduction.hpp"
#include "engine/vci.hpp"

namespace dunlin::coll::on_device {
namespace {

enum StatusBit : std::uint8_t { uses_device = 1, declines = 2, has_failed = 4 };

Task combine_status(const CallTicket& ticket, std::uint8_t& status) {
  const Buffer buffer = make_byte_buffer(&status, sizeof status);
  return shared_memory::run_reduce_flat(ticket, buffer, buffer, make_bitwise_or(), all_ranks);
}

enum Role { input_role, output_role };

// What a rank tells all others.
struct Descriptor {
  std::array<device::ExportedView, 2> operands;  // by Role
  device::Uuid device_uuid{};
  bool is_ready = false;
};

class DirectCollective {
 public:
  DirectCollective(const CollectiveCall& call, const Arguments& arguments, const Operands& operands)
      : arguments_(arguments),
        operands_(operands),
        kind_(call.get_signature().kind),
        rank_(call.get_rank()),
        descriptors_(call.size()) {}

  Task run(const CallTicket& ticket, std::uint8_t& status);

 private:
  using Operation = std::move_only_function<void(device::Queue&)>;

  // The state of the launch, which must outlive a Task that is destroyed.
  struct Launch {
    std::array<device::PoolBuffer, 2> copies;  // of operands that cannot be exported, by Role
    std::vector<std::shared_ptr<const void>> mappings;
    std::optional<Error> error;
    std::atomic<bool> is_complete = false;
  };

  int size() const { return static_cast<int>(descriptors_.size()); }
  auto list_ranks() const { return std::views::iota(0, size()); }
  Rank get_executor(Rank rank) const {
    return std::ranges::find(descriptors_, descriptors_[rank].device_uuid,
                             &Descriptor::device_uuid) -
           descriptors_.begin();
  }
  bool try_export_operands();
  bool try_export_operand(Role role, const ConstBuffer& buffer, bool needs_copy);
  device::View map_operand(Rank rank, Role role);
  void plan_copies();
  void plan_reductions();
  void plan_reduction(int input_count, Bytes input_offset, RankRange outputs, Bytes output_offset,
                      Bytes size);
  Task run_operations(Vci& vci);

  const Arguments& arguments_;
  const Operands operands_;
  const Kind kind_;
  const Rank rank_;
  device::Context* context_ = nullptr;
  std::vector<Descriptor> descriptors_;
  std::vector<Operation> operations_;
  bool is_mapping_refused_ = false;
  const std::shared_ptr<Launch> launch_ = std::make_shared<Launch>();
};

bool DirectCollective::try_export_operand(Role role, const ConstBuffer& buffer, bool needs_copy) {
  if (buffer.size() == 0) return true;
  device::Context& context = device::get_context(buffer);
  if (context_ && context_ != &context) return false;
  context_ = &context;
  needs_copy |= arguments_.reduction && !buffer.type->is_contiguous(buffer.count);
  std::optional<device::ExportedView> exported;
  if (!needs_copy) exported = context.ipc_cache.try_export(buffer);
  if (device::PoolBuffer& copy = launch_->copies[role]; !exported) {
    if (!(copy = context.device_pool.try_allocate(buffer.size()))) return false;
    if (!(exported = context.ipc_cache.try_export(copy.get_buffer()))) return false;
    if (role == input_role) device::pack_and_wait(buffer, copy);
  }
  descriptors_[rank_].operands[role] = *exported;
  descriptors_[rank_].device_uuid = exported->device_uuid;
  return true;
}

// In place, these two collectives would overwrite input that another rank has yet to read. After an
// error, the fallback algorithm reports it.
bool DirectCollective::try_export_operands() try {
  const bool overwrites_input =
      kind_ == Kind::reduce_scatter && operands_.input.base == operands_.output.base;
  return try_export_operand(input_role, operands_.input, arguments_.is_in_place) &&
         try_export_operand(output_role, operands_.output, overwrites_input);
} catch (const Error&) {
  return false;
}

device::View DirectCollective::map_operand(Rank rank, Role role) try {
  const device::ExportedView& exported = descriptors_[rank].operands[role];
  if (rank == rank_) return exported.view;
  std::optional<device::ImportedView> imported = context_->ipc_cache.try_import(exported);
  is_mapping_refused_ |= !imported;
  if (!imported) return {};
  launch_->mappings.push_back(std::move(imported->mapping));
  return imported->view;
} catch (const Error&) {
  is_mapping_refused_ = true;
  return {};
}

void DirectCollective::plan_copies() {
  const Rank root = arguments_.root;
  const Bytes bytes = arguments_.bytes;
  const bool has_one_source = kind_ == Kind::bcast || kind_ == Kind::scatter;
  const bool has_input_blocks = kind_ == Kind::scatter || kind_ == Kind::alltoall;
  for (const Rank to : list_ranks()) {
    if (get_executor(to) != rank_ || (kind_ == Kind::gather && to != root) ||
        (kind_ == Kind::bcast && to == root)) {
      continue;
    }
    const device::View destination = map_operand(to, output_role);
    for (const Rank from : list_ranks()) {
      if (has_one_source && from != root) continue;
      operations_.emplace_back([=, source = map_operand(from, input_role)](device::Queue& queue) {
        queue.add_copy(source, has_input_blocks ? to * bytes : 0, destination,
                       has_one_source ? 0 : from * bytes, bytes);
      });
    }
  }
}

void DirectCollective::plan_reduction(int input_count, Bytes input_offset, RankRange outputs,
                                      Bytes output_offset, Bytes size) {
  if (size == 0) return;
  device::ReduceArguments reduce = *device::make_reduce_arguments(*arguments_.reduction);
  reduce.size = size;
  for (Rank from = 0; from < input_count; ++from) {
    reduce.inputs[reduce.input_count++] = map_operand(from, input_role).address + input_offset;
  }
  for (Rank to = outputs.first; to < outputs.end; ++to) {
    reduce.outputs[reduce.output_count++] = map_operand(to, output_role).address + output_offset;
  }
  operations_.emplace_back([reduce](device::Queue& queue) { queue.add_reduction(reduce); });
}

void DirectCollective::plan_reductions() {
  if (kind_ == Kind::reduce_scatter) {
    Bytes offset = 0;
    for (const Rank to : list_ranks()) {
      const Bytes bytes = arguments_.input_blocks[to].size();
      if (get_executor(to) == rank_) plan_reduction(size(), offset, {to, to + 1}, 0, bytes);
      offset += bytes;
    }
    return;
  }
  const auto is_executor = [&](Rank rank) { return get_executor(rank) == rank; };
  const Bytes total_bytes = arguments_.bytes;
  const Bytes share_bytes = round_up(
      divide_round_up(total_bytes, std::ranges::count_if(list_ranks(), is_executor)),
      device::threads_per_block * device::make_reduce_arguments(*arguments_.reduction)->unit_bytes);
  const Bytes offset = std::ranges::count_if(std::views::iota(0, rank_), is_executor) * share_bytes;
  const Bytes bytes = clip_segment(total_bytes, offset, share_bytes);
  if (kind_ == Kind::reduce || kind_ == Kind::allreduce) {
    const Rank root = arguments_.root;
    return plan_reduction(size(), offset,
                          root == all_ranks ? RankRange{0, size()} : RankRange{root, root + 1},
                          offset, bytes);
  }
  // In place, a rank's result replaces an input that only higher ranks need.
  const int excluded_count = kind_ == Kind::exscan ? 1 : 0;
  for (Rank to = size() - 1; to >= excluded_count; --to) {
    plan_reduction(to + 1 - excluded_count, offset, {to, to + 1}, offset, bytes);
  }
}

Task DirectCollective::run_operations(Vci& vci) {
  try {
    const std::scoped_lock lock(vci);
    device::Queue& queue = vci.get_device_queue(*context_);
    for (Operation& operation : operations_) operation(queue);
    queue.add_callback([launch = launch_](const Error* error) {
      if (error) launch->error = *error;
      launch->is_complete.store(true, std::memory_order_release);
    });
  } catch (const Error& error) {
    launch_->error = error;
    co_return;
  }
  co_await ConditionAwaiter{[&] { return launch_->is_complete.load(std::memory_order_acquire); }};
}

Task DirectCollective::run(const CallTicket& ticket, std::uint8_t& status) {
  descriptors_[rank_].is_ready = try_export_operands();
  const Buffer descriptor_blocks = make_byte_buffer(descriptors_.data(), sizeof(Descriptor));
  co_await shared_memory::run_gather_flat(ticket, Blocks(descriptor_blocks)[rank_],
                                          descriptor_blocks, sizeof(Descriptor), all_ranks);
  status = std::ranges::all_of(descriptors_, &Descriptor::is_ready) ? 0 : declines;
  if (status) co_return;

  if (get_executor(rank_) == rank_) arguments_.reduction ? plan_reductions() : plan_copies();
  if (is_mapping_refused_) status = declines;
  // No executor may change a buffer unless all can.
  if (std::ranges::any_of(list_ranks(), [&](Rank rank) { return get_executor(rank) != 0; })) {
    co_await combine_status(ticket, status);
  }
  if (!status && !operations_.empty())
    co_await run_operations(ticket.get_call().get_team().get_vci());
  if (launch_->error) status = has_failed;
  co_await combine_status(ticket, status);
  if (launch_->error) throw Error(*launch_->error);
  if (status & has_failed)
    fail(ErrorClass::other, "the GPU operation failed on another rank of the communicator");
  if (const device::PoolBuffer& copy = launch_->copies[output_role]; copy && !status) {
    device::unpack_and_wait(copy, operands_.output);
  }
}

bool can_take_part(const std::optional<Operands>& operands, const Arguments& arguments) {
  const auto is_usable = [](const ConstBuffer& buffer) {
    return buffer.size() == 0 || buffer.is_on_device();
  };
  return operands && is_usable(operands->input) && is_usable(operands->output) &&
         (!arguments.reduction || device::make_reduce_arguments(*arguments.reduction));
}

}  // namespace

Task try_run_direct(CallTicket ticket, const Arguments& arguments, DirectOutcome& outcome) {
  const std::optional<Operands> operands = get_operands(ticket.get_call(), arguments);
  std::uint8_t status = (has_device_buffer(arguments) ? uses_device : 0) |
                        (can_take_part(operands, arguments) ? 0 : declines);
  co_await combine_status(ticket, status);
  outcome = status & uses_device ? DirectOutcome::declined : DirectOutcome::host_buffers_only;
  if (status != uses_device) co_return;
  DirectCollective collective(ticket.get_call(), arguments, *operands);
  co_await collective.run(ticket, status);
  if (!status) outcome = DirectOutcome::done;
}

}  // namespace dunlin::coll::on_device
