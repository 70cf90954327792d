// Windows of every kind over the same number of bytes, so that one test serves them all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "support/mpi_test.hpp"
#include "support/test_memory.hpp"

namespace dunlin::test {

struct WindowKind {
  const char* name;
  int flavor;
  bool uses_alloc_mem = false;   // from MPI_Alloc_mem
  bool is_multi_region = false;  // adjacent regions, some of which end inside an element
  bool collective_attach = false;
};

std::vector<WindowKind> get_window_kinds();

class ForEachWindow : public testing::TestWithParam<WindowKind> {};

inline std::string get_kind_name(const testing::TestParamInfo<WindowKind>& kind) {
  return kind.param.name;
}

class Hints {
 public:
  Hints(std::initializer_list<std::pair<const char*, const char*>> entries = {});
  Hints(const Hints&) = delete;
  Hints& operator=(const Hints&) = delete;
  ~Hints() { MPI_Info_free(&info_); }

  operator MPI_Info() const { return info_; }

 private:
  MPI_Info info_ = MPI_INFO_NULL;
};

// A zero-initialized window on MPI_COMM_WORLD, with disp_unit 1 and MPI_ERRORS_RETURN.
class TestWindow {
 public:
  TestWindow(const WindowKind& kind, MPI_Aint size, const Hints& hints = {});
  TestWindow(const TestWindow&) = delete;
  TestWindow& operator=(const TestWindow&) = delete;
  ~TestWindow();

  operator MPI_Win() const { return win_; }
  MPI_Aint get_displacement(int rank, MPI_Aint offset = 0) const { return starts_[rank] + offset; }
  template <class T>
  T* get_local_memory() const {
    return reinterpret_cast<T*>(memory_);
  }

  // Makes all ranks' completed operations visible to this rank. No epoch may be open.
  void synchronize() const;

 private:
  WindowKind kind_;
  MPI_Win win_ = MPI_WIN_NULL;
  std::byte* memory_ = nullptr;
  std::vector<std::byte> own_memory_;
  Mirror mirror_;  // of `own_memory_`, if the window exposes that; `synchronize` downloads it
  std::vector<MPI_Aint> region_offsets_;
  std::vector<MPI_Aint> starts_;
};

inline int get_next_rank() { return (get_world_rank() + 1) % get_world_size(); }
inline int get_previous_rank() {
  return (get_world_rank() + get_world_size() - 1) % get_world_size();
}

// How many ranks share memory with this one, itself included.
int get_node_size();
bool is_local_peer(int rank);

MPI_Group make_group(std::vector<int> ranks);

}  // namespace dunlin::test
