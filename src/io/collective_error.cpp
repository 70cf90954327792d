#include "io/collective_error.hpp"

#include <array>

#include "coll/agree.hpp"
#include "coll/collectives.hpp"

namespace dunlin::io {

Task CollectiveError::agree(coll::Team& team, const char* name, std::int64_t value) {
  // After the OR, the last two words share a set bit if and only if the values differ.
  const auto value_bits = static_cast<std::uint64_t>(value);
  std::array<std::uint64_t, 3> flags{has_failed(), value_bits, ~value_bits};
  co_await coll::agree(team, flags);
  if (flags[0] != 0) co_await throw_on_all_ranks(team);
  if ((flags[1] & flags[2]) != 0) {
    fail(ErrorClass::not_same, "{} must be the same on all ranks, but differs", name);
  }
}

Task CollectiveError::throw_on_all_ranks(coll::Team& team) const {
  Rank failed_rank = has_failed() ? team.get_rank() : team.size();
  const Buffer rank_buffer{reinterpret_cast<std::byte*>(&failed_rank), 1,
                           &Datatype::get_named(TypeId::int32)};
  co_await coll::allreduce(team, rank_buffer, rank_buffer, Op::get_named(OpId::min));

  struct {
    ErrorClass error_class;
    std::array<char, 400> message;
  } error_report{};
  if (team.get_rank() == failed_rank) {
    error_report.error_class = error_->error_class;
    error_->message.copy(error_report.message.data(), error_report.message.size() - 1);
  }
  co_await coll::bcast(team, make_byte_buffer(&error_report, sizeof error_report), failed_rank);
  if (has_failed()) throw Error(*error_);
  fail(error_report.error_class, "on rank {} of the file: {}", failed_rank,
       error_report.message.data());
}

}  // namespace dunlin::io
