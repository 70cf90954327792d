#include "coll/mismatch/signature.hpp"

#include <array>

#include "datatype/op.hpp"
#include "datatype/signature.hpp"

namespace dunlin::coll {
namespace {

const char* get_default_name(Kind kind) {
  static constexpr std::array names = {"no collective",
                                       "MPI_Barrier",
                                       "MPI_Bcast",
                                       "MPI_Gather",
                                       "MPI_Gatherv",
                                       "MPI_Scatter",
                                       "MPI_Scatterv",
                                       "MPI_Allgather",
                                       "MPI_Allgatherv",
                                       "MPI_Alltoall",
                                       "MPI_Alltoallv or w",
                                       "MPI_Reduce",
                                       "MPI_Allreduce",
                                       "MPI_Scan",
                                       "MPI_Exscan",
                                       "MPI_Reduce_scatter",
                                       "a neighborhood collective",
                                       "MPI_Finalize"};
  static_assert(names.size() == kind_count);
  const auto index = static_cast<std::size_t>(kind);
  return index < names.size() ? names[index] : "an unknown collective";
}

}  // namespace

std::string_view get_collective_name(Kind kind) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"none", "barrier", "bcast", "gather", "gatherv", "scatter", "scatterv", "allgather",
       "allgatherv", "alltoall", "alltoallv", "reduce", "allreduce", "scan", "exscan",
       "reduce_scatter", "neighbor", "finalize"});
  static_assert(names.size() == kind_count);
  return names[to_index(kind)];
}

Signature Signature::decode(std::uint32_t code) {
  const std::uint32_t root_code = (code >> 19) % (2 * exact_root_limit);
  const std::uint32_t size = (code >> 8) % (2 * exact_size_limit);
  return {static_cast<Kind>(code >> 26),
          root_code == 0 || root_code >= exact_root_limit ? proc_null
                                                          : static_cast<Rank>(root_code - 1),
          size < exact_size_limit ? size : unknown_bytes,
          static_cast<std::uint8_t>(code & type_mask), static_cast<OpId>((code >> 4) % 16)};
}

std::string Signature::describe(const char* name) const {
  std::string text = name && *name ? name : get_default_name(kind);
  if (root >= 0) text += format_text(" with root {}", root);
  if (bytes != unknown_bytes) {
    text += format_text(" {} {} bytes", root >= 0 ? "and" : "with", bytes);
  }
  return text;
}

Error make_mismatch_error(const RankSignature& local, const RankSignature& remote) {
  const Signature& a = local.signature;
  const Signature& b = remote.signature;
  const bool is_same_kind = a.kind == b.kind;
  const bool has_other_op = is_same_kind && a.op != b.op;
  const bool has_other_type = is_same_kind && !Signature::is_match(a.type_hash, b.type_hash);
  const auto describe_call = [&](const RankSignature& call) {
    std::string text = call.signature.describe(call.name);
    if (has_other_type) text += " of " + SignatureDigest::describe_hash(call.signature.type_hash);
    if (!has_other_op) return text;
    const OpId op = call.signature.op;
    return format_text(
        "{} and {}", text,
        op == OpId::null ? "a user-defined operation" : Op::get_named(op).get_name());
  };
  const bool is_same_root = is_same_kind && a.root == b.root;
  const bool is_size_known = b.bytes != Signature::unknown_bytes;
  const bool has_other_size =
      is_same_root && (is_size_known ? a.bytes != b.bytes : !has_other_op && !has_other_type);
  return {has_other_size && b.bytes > a.bytes ? ErrorClass::truncate : ErrorClass::not_same,
          format_text("collective mismatch: rank {} of the communicator called {}, but {} "
                      "called {}{}; all ranks must make the same calls in the same order, with the "
                      "same root, size, type signature and operation",
                      local.rank, describe_call(local),
                      remote.rank < 0 ? "another rank" : format_text("rank {}", remote.rank),
                      describe_call(remote),
                      has_other_size && !is_size_known ? " and another size" : "")};
}

}  // namespace dunlin::coll
