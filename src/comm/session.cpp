#include "comm/session.hpp"

#include <strings.h>

#include <algorithm>
#include <array>

#include "base/config.hpp"
#include "boot/job.hpp"
#include "comm/init.hpp"
#include "engine/runtime.hpp"

namespace dunlin {
namespace {

constexpr std::array pset_names = {"mpi://WORLD", "mpi://SELF", "dunlin://NODE"};

// Unlike other hints, an invalid level is an error: the program would assume missing thread
// support.
ThreadLevel parse_thread_level(std::string_view name) {
  constexpr std::array names = {"MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED",
                                "MPI_THREAD_MULTIPLE"};
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) {
    fail(ErrorClass::info_value, "thread_level is \"{}\", expected {}, {}, {} or {}", name,
         names[0], names[1], names[2], names[3]);
  }
  return static_cast<ThreadLevel>(found - names.begin());
}

}  // namespace

Session::Session(const Info* info, Errhandler* handler)
    : WithErrhandler(ErrorHandlerOwner::Kind::session,
                     handler ? *handler : Errhandler::get_initial()) {
  hints_.update_from_info(info, Hints::Phase::creation);
  const auto requested = get_info_value(info, memory_kinds_key);
  hints_.set(memory_kinds_key,
             requested ? get_supported_memory_kinds(*requested) : get_memory_kinds(nullptr));

  acquire_mpi_instance(parse_thread_level(
      get_info_value(info, "thread_level").value_or(hints_.get_text("thread_level"))));
}

void Session::finalize() {
  send_buffer.reset();
  release_mpi_instance(nullptr);
}

int Session::get_pset_count() { return pset_names.size(); }

std::string_view Session::get_pset_name(int index) {
  if (index < 0 || index >= get_pset_count()) {
    fail(ErrorClass::arg, "n is {}, but there are {} process sets", index, get_pset_count());
  }
  return pset_names[index];
}

RankMap Session::get_pset_members(std::string_view name) {
  const auto has_name = [text = std::string(name)](int index) {
    return strcasecmp(text.c_str(), pset_names[index]) == 0;
  };
  const boot::Placement& placement = boot::get_job().get_placement();
  if (has_name(0)) return {Proc{0}, placement.size};
  if (has_name(1)) return {get_runtime().get_self(), 1};
  if (!has_name(2)) {
    fail(ErrorClass::arg, "pset_name is \"{}\", expected {}, {} or {}", name, pset_names[0],
         pset_names[1], pset_names[2]);
  }
  std::vector<Proc> procs;
  for (const int rank : placement.local_ranks) procs.push_back(static_cast<Proc>(rank));
  return RankMap(std::move(procs));
}

std::string get_memory_kinds(const Session* session) {
  return session ? session->get_hints().get_text(memory_kinds_key)
                 : get_supported_memory_kinds(get_config().memory_alloc_kinds);
}

}  // namespace dunlin
