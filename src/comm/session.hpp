#pragma once

#include <memory>
#include <string_view>

#include "base/object.hpp"
#include "comm/errhandler.hpp"
#include "comm/hints.hpp"
#include "engine/rank_map.hpp"

namespace dunlin {

class SendBuffer;

class Session : public Object<Session>, public WithErrhandler {
 public:
  // Starts the runtime. `finalize` stops it; the session's groups keep the object alive.
  Session(const Info* info, Errhandler* handler);
  void finalize();

  ErrorHandlerOwner get_owner() const { return {ErrorHandlerOwner::Kind::session, get_index()}; }
  const Hints& get_hints() const { return hints_; }

  static int get_pset_count();
  static std::string_view get_pset_name(int index);
  static RankMap get_pset_members(std::string_view name);

  std::shared_ptr<SendBuffer> send_buffer;  // reset by `finalize`

 private:
  Hints hints_{Hint::Target::session};
};

// The value of mpi_memory_alloc_kinds in `session`, or in the world model if it is null.
std::string get_memory_kinds(const Session* session);

}  // namespace dunlin
