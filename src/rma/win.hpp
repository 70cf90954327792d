#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "base/object.hpp"
#include "comm/comm.hpp"

namespace dunlin {

namespace rma {
class WindowState;
}

// Numbered as MPI_WIN_FLAVOR_CREATE and the others follow each other in both ABIs.
enum class WinFlavor : std::uint8_t { create, allocate, dynamic, shared };

// The object behind MPI_Win. Its operations are in operation.hpp, sync/epochs.hpp and
// window/attachments.hpp.
class Win : public Object<Win>, public WithErrhandler {
 public:
  // One rank's memory in a window.
  struct Memory {
    void* base = nullptr;
    Aint size = 0;
    Aint disp_unit = 1;
  };

  // Collective. Only `create` reads `local_memory.base`; `allocate` and `shared` set it.
  Win(WinFlavor flavor, Memory local_memory, const Info* info, Comm& parent);
  ~Win();

  // What MPI_Win_free does before it drops the handle. Collective.
  void prepare_free();

  const Memory& get_memory() const { return memory_; }
  // Returns the local mapping of `rank`'s memory, which is empty if it cannot be mapped.
  Memory query_shared_memory(Rank rank);

  Ref<Group> get_group() const;
  ErrorHandlerOwner get_owner() const { return {ErrorHandlerOwner::Kind::win, get_index()}; }
  AttributeAccessor get_attributes() { return {Keyval::Target::win, get_index(), attributes_}; }

  std::string get_name() const;
  void set_name(std::string_view name);
  Ref<Info> get_info() const;
  // Collective.
  void set_info(const Info* info);

  rma::WindowState& get_state() const { return *state_; }

 private:
  std::unique_ptr<rma::WindowState> state_;
  Memory memory_;
  std::atomic<AttributeList*> attributes_ = nullptr;
};

}  // namespace dunlin
