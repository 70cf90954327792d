#include "io/shared_pointer.hpp"

#include "comm/fault_tolerance.hpp"
#include "rma/operation.hpp"
#include "rma/sync/epochs.hpp"
#include "rma/win.hpp"
#include "rma/window/window_state.hpp"

namespace dunlin::io {
namespace {

constexpr Rank owner_rank = 0;

Win::Memory get_window_part(Rank rank) {
  return {.size = rank == owner_rank ? Aint{sizeof(Count)} : 0};
}

}  // namespace

SharedPointer::SharedPointer(Comm& comm, Count start)
    : window_(make_ref<Win>(WinFlavor::allocate, get_window_part(comm.get_rank()), nullptr, comm)) {
  rma::lock_all(window_->get_state(), rma::no_check);
  if (comm.get_rank() == owner_rank) set(start);
  try {
    run_uniform_barrier(*window_->get_state().comm);
  } catch (const Error&) {
    free();
    throw;
  }
}

SharedPointer::~SharedPointer() = default;

void SharedPointer::free() {
  if (!window_->get_state().has_member_failed()) rma::unlock_all(window_->get_state());
  window_->prepare_free();
}

Count SharedPointer::fetch_add(Count etype_count) {
  return fetch_and_update(etype_count, OpId::sum);
}

void SharedPointer::set(Count position) { fetch_and_update(position, OpId::replace); }

Count SharedPointer::fetch_and_update(Count operand, OpId op) {
  Count previous = 0;
  rma::fetch_and_op(&operand, &previous, Datatype::get_named(TypeId::int64), owner_rank, 0,
                    Op::get_named(op), window_->get_state());
  rma::flush(window_->get_state(), owner_rank, rma::CompletionLevel::target);
  return previous;
}

}  // namespace dunlin::io
