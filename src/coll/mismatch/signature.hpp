// What all ranks of a collective must agree on, and the error when they do not.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/types.hpp"
#include "datatype/buffer.hpp"
#include "datatype/op_id.hpp"

namespace dunlin::coll {

enum class Kind : std::uint8_t {
  none,
  barrier,
  bcast,
  gather,
  gatherv,
  scatter,
  scatterv,
  allgather,
  allgatherv,
  alltoall,
  alltoallv,
  reduce,
  allreduce,
  scan,
  exscan,
  reduce_scatter,
  neighbor,
  finalize,
};

constexpr std::size_t to_index(Kind kind) { return static_cast<std::size_t>(kind); }
constexpr std::size_t kind_count = to_index(Kind::finalize) + 1;

// The name in DUNLIN_COLL_ALGORITHM and in the report, such as "allreduce".
std::string_view get_collective_name(Kind kind);

struct Signature {
  static constexpr Bytes unknown_bytes = ~Bytes{0};

  Signature(Kind kind = Kind::none, Rank root = proc_null, Bytes bytes = unknown_bytes,
            std::uint8_t type_hash = 0, OpId op = OpId::null)
      : kind(kind), type_hash(type_hash), op(op), root(root), bytes(bytes) {}
  Signature(Kind kind, Rank root, const ConstBuffer& data, OpId op = OpId::null)
      : Signature(kind, root, data.size(), get_type_hash(data), op) {}

  static std::uint8_t get_type_hash(const ConstBuffer& data) {
    return data.count == 0 ? 0 : data.type->get_signature_hash();
  }

  // A 31-bit code for a message's envelope. It holds small roots and sizes exactly, and a
  // hash of large ones.
  std::uint32_t get_code() const {
    const std::uint32_t size =
        bytes < exact_size_limit ? bytes : exact_size_limit | (mix_bits(bytes) >> 54);
    const std::uint32_t root_code = root < 0 ? 0
                                    : root + 1U < exact_root_limit
                                        ? root + 1
                                        : exact_root_limit | root % exact_root_limit;
    return (static_cast<std::uint32_t>(kind) << 26) | (root_code << 19) | (size << 8) |
           (static_cast<std::uint32_t>(op) << 4) | type_hash;
  }
  static Signature decode(std::uint32_t code);

  std::uint32_t get_hash() const {
    const std::uint64_t fields = (std::uint64_t{static_cast<std::uint32_t>(root)} << 16) +
                                 (std::to_underlying(op) << 8) + std::to_underlying(kind);
    return ((mix_bits(mix_bits(bytes) + fields) >> 32) & ~type_mask) | type_hash;
  }

  // Whether two codes, or two hashes, are of calls that match. Their low bits are the `type_hash`.
  static bool is_match(std::uint32_t a, std::uint32_t b) {
    if (a == b) [[likely]]
      return true;
    return (a ^ b) <= type_mask && ((a & type_mask) == 0 || (b & type_mask) == 0);
  }
  bool matches(const Signature& other) const {
    return root == other.root && bytes == other.bytes && is_match(get_code(), other.get_code());
  }

  // "MPI_Bcast with root 2 and 400 bytes". `name` is the entry point, if it is known.
  std::string describe(const char* name = nullptr) const;

  static constexpr std::uint32_t type_mask = 15;

  Kind kind;
  std::uint8_t type_hash;  // see SignatureDigest
  OpId op;                 // null for a user-defined one
  Rank root;
  Bytes bytes;  // unknown_bytes if the size may differ between ranks

 private:
  static constexpr std::uint32_t exact_size_limit = 1 << 10;
  static constexpr std::uint32_t exact_root_limit = 1 << 6;
  static_assert(op_id_count <= 16);

  static std::uint64_t mix_bits(std::uint64_t bits) { return bits * 0x9e3779b97f4a7c15; }
};

// The call that one rank made, for a mismatch error.
struct RankSignature {
  Rank rank;  // `any_source` if it is not known
  Signature signature;
  const char* name = nullptr;
};

[[gnu::cold]] Error make_mismatch_error(const RankSignature& local, const RankSignature& remote);

}  // namespace dunlin::coll
