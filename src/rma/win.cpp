#include "rma/win.hpp"

#include "rma/completion.hpp"
#include "rma/sync/epoch_state.hpp"
#include "rma/window/region_lookup.hpp"
#include "rma/window/window_state.hpp"

namespace dunlin {
namespace {

constexpr Aint unified_model = 2;

Comm& check_window_arguments(Comm& parent, WinFlavor flavor, const Win::Memory& local_memory) {
  parent.check_intra();
  if (local_memory.size < 0) {
    fail(ErrorClass::size, "size is {}, and must not be negative", local_memory.size);
  }
  if (local_memory.disp_unit <= 0) {
    fail(ErrorClass::disp, "disp_unit is {}, and must be positive", local_memory.disp_unit);
  }
  if (flavor == WinFlavor::create && !local_memory.base && local_memory.size > 0) {
    fail(ErrorClass::arg, "base is null, but size is {}", local_memory.size);
  }
  return parent;
}

}  // namespace

Win::Win(WinFlavor flavor, Memory local_memory, const Info* info, Comm& parent)
    : WithErrhandler(ErrorHandlerOwner::Kind::win,
                     Errhandler::get_named(ErrhandlerId::errors_are_fatal)),
      state_(std::make_unique<rma::WindowState>(
          flavor, local_memory, info, check_window_arguments(parent, flavor, local_memory))),
      memory_(local_memory) {
  state_->owner = get_owner();
  using enum Attribute::Form;
  get_attributes().set_predefined(KeyvalId::win_base, Attribute::from_pointer(memory_.base));
  get_attributes().set_predefined(KeyvalId::win_size, {address, memory_.size});
  get_attributes().set_predefined(KeyvalId::win_disp_unit, {integer, memory_.disp_unit});
  get_attributes().set_predefined(KeyvalId::win_create_flavor,
                                  {integer, static_cast<Aint>(flavor) + 1});
  get_attributes().set_predefined(KeyvalId::win_model, {integer, unified_model});
}

Win::~Win() { get_attributes().discard_entries(); }

void Win::prepare_free() {
  // A failure leaves epochs that can never be closed.
  state_->has_member_failed() ? rma::drain_targets(*state_) : rma::check_no_epoch(*state_);
  get_attributes().clear();
  state_->close();
  state_.reset();
}

Win::Memory Win::query_shared_memory(Rank rank) {
  rma::WindowState& window = *state_;
  if (window.is_dynamic()) {
    fail(ErrorClass::rma_flavor, "win is a dynamic window, which has no memory to query");
  }
  const auto get_memory_of = [&](Rank owner) -> Memory {
    const rma::Target& target = window.get_target(owner);
    std::byte* base = rma::map_memory(target, target.descriptor.memory, target.descriptor.size);
    return {base, base ? static_cast<Aint>(target.descriptor.size) : 0,
            target.descriptor.disp_unit};
  };
  const std::scoped_lock lock(window.vci);
  window.has_direct_access = true;
  if (rank != proc_null) return get_memory_of(rank);
  for (const Rank owner : window.local_ranks) {
    if (const Memory found = get_memory_of(owner); found.size > 0) return found;
  }
  return get_memory_of(window.local_ranks.front());
}

Ref<Group> Win::get_group() const { return state_->comm->get_group(); }

std::string Win::get_name() const {
  const std::scoped_lock lock(state_->vci);
  return state_->name;
}

void Win::set_name(std::string_view name) {
  const std::scoped_lock lock(state_->vci);
  state_->name = name;
}

Ref<Info> Win::get_info() const {
  const std::scoped_lock lock(state_->vci);
  return state_->hints.to_info();
}

void Win::set_info(const Info* info) {
  state_->apply_hints(
      agree_on_hints(*state_->comm, state_->hints, info, Hints::Phase::after_creation));
}

}  // namespace dunlin
