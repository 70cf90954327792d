// RAII wrappers for MPI handles, and queries that the tests of this directory share.
#pragma once

#include <mpi.h>

#include <array>
#include <initializer_list>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "support/mpi_test.hpp"

namespace dunlin::test {

using Ints = std::vector<int>;

// `get_address()` is where a constructor stores the handle.
template <class Handle, int (*free)(Handle*)>
class UniqueHandle {
 public:
  explicit UniqueHandle(Handle null) : null_(null), handle_(null) {}
  UniqueHandle(UniqueHandle&& other) noexcept
      : null_(other.null_), handle_(std::exchange(other.handle_, null_)) {}
  ~UniqueHandle() {
    if (handle_ != null_) {
      EXPECT_EQ(free(&handle_), MPI_SUCCESS);
    }
  }
  operator Handle() const { return handle_; }
  Handle* get_address() { return &handle_; }
  bool is_null() const { return handle_ == null_; }

 private:
  Handle null_;
  Handle handle_;
};

struct Comm : UniqueHandle<MPI_Comm, MPI_Comm_free> {
  Comm() : UniqueHandle(MPI_COMM_NULL) {}
};

struct Group : UniqueHandle<MPI_Group, MPI_Group_free> {
  Group() : UniqueHandle(MPI_GROUP_NULL) {}
  // Of these ranks of the world.
  explicit Group(const Ints& ranks) : Group() {
    Group world;
    MPI_Comm_group(MPI_COMM_WORLD, world.get_address());
    EXPECT_EQ(MPI_Group_incl(world, int(ranks.size()), ranks.data(), get_address()), MPI_SUCCESS);
  }
};

struct Info : UniqueHandle<MPI_Info, MPI_Info_free> {
  Info() : UniqueHandle(MPI_INFO_NULL) {}
  Info(std::initializer_list<std::pair<const char*, std::string>> entries) : Info() {
    MPI_Info_create(get_address());
    for (const auto& [key, value] : entries) MPI_Info_set(*this, key, value.c_str());
  }
};

inline std::optional<std::string> get_info_value(MPI_Info info, const char* key) {
  std::array<char, MPI_MAX_INFO_VAL + 1> text{};
  int length = text.size(), found = 0;
  EXPECT_EQ(MPI_Info_get_string(info, key, &length, text.data(), &found), MPI_SUCCESS);
  return found ? std::optional<std::string>(text.data()) : std::nullopt;
}

inline std::optional<std::string> get_comm_hint(MPI_Comm comm, const char* key) {
  Info info;
  EXPECT_EQ(MPI_Comm_get_info(comm, info.get_address()), MPI_SUCCESS);
  return get_info_value(info, key);
}

inline int get_comm_rank(MPI_Comm comm) {
  int rank = -1;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

inline int get_comm_size(MPI_Comm comm) {
  int size = -1;
  MPI_Comm_size(comm, &size);
  return size;
}

inline Ints make_sequence(int count) {
  Ints values(count);
  std::ranges::iota(values, 0);
  return values;
}

// The ranks of the world that satisfy `predicate`.
template <class Predicate>
Ints select_ranks(Predicate predicate) {
  Ints ranks = make_sequence(get_world_size());
  std::erase_if(ranks, [&](int rank) { return !predicate(rank); });
  return ranks;
}

// The world ranks of the peers of `comm`, obtained by an allgather on it.
inline Ints gather_peer_ranks(MPI_Comm comm) {
  int inter = 0, count = get_comm_size(comm);
  MPI_Comm_test_inter(comm, &inter);
  if (inter) MPI_Comm_remote_size(comm, &count);
  Ints ranks(count, -1);
  const int own_rank = get_world_rank();
  EXPECT_OK(MPI_Allgather(&own_rank, 1, MPI_INT, ranks.data(), 1, MPI_INT, comm));
  return ranks;
}

// Between the even and the odd ranks of a world of at least two.
inline Comm create_even_odd_intercomm() {
  Comm half, inter;
  EXPECT_OK(MPI_Comm_split(MPI_COMM_WORLD, get_world_rank() % 2, 0, half.get_address()));
  EXPECT_OK(MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - get_world_rank() % 2, 7,
                                 inter.get_address()));
  return inter;
}

}  // namespace dunlin::test
