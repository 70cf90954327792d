// A rank under prterun or srun --mpi=pmix.
#include <pmix.h>

#include <array>
#include <cstdlib>
#include <deque>
#include "os/threads.hpp"

#include "base/error.hpp"
#include "base/path_decisions.hpp"
#include "boot/launchers.hpp"
#include "boot/node_map.hpp"
#include "boot/process_manager_job.hpp"
#include "os/shared_library.hpp"
#include "os/signal_blocked_thread.hpp"
#include "os/text_file.hpp"

namespace dunlin::boot {
namespace {

constexpr const char* parent_variable = "DUNLIN_JOB_PARENT";

struct Functions {
  os::SharedLibrary library{"libpmix.so.2"};
#define DUNLIN_PMIX(name) \
  decltype(&PMIx_##name) name = library.get_function<decltype(PMIx_##name)>("PMIx_" #name)
  // NOLINTBEGIN(readability-identifier-naming): the members have PMIx's names
  DUNLIN_PMIX(Init);
  DUNLIN_PMIX(Finalize);
  DUNLIN_PMIX(Abort);
  DUNLIN_PMIX(Put);
  DUNLIN_PMIX(Commit);
  DUNLIN_PMIX(Fence);
  DUNLIN_PMIX(Get);
  DUNLIN_PMIX(Spawn);
  DUNLIN_PMIX(Publish);
  DUNLIN_PMIX(Lookup);
  DUNLIN_PMIX(Unpublish);
  DUNLIN_PMIX(Error_string);
  // NOLINTEND(readability-identifier-naming)
#undef DUNLIN_PMIX
};

// PMIx's own macros for these would link its library. Neither copies its argument's data.
pmix_info_t make_info(std::string_view key, const pmix_value_t& value) {
  pmix_info_t info{.value = value};
  key.copy(info.key, PMIX_MAX_KEYLEN);
  return info;
}
pmix_value_t make_value(const std::string& text) {
  return {.type = PMIX_STRING, .data = {.string = const_cast<char*>(text.c_str())}};
}

std::string make_key(std::string_view key) { return format_text("dunlin.{}", key); }

class PmixJob final : public ProcessManagerJob {
 public:
  PmixJob() {
    {
      const os::SignalBlockGuard blocked;  // for PMIx's thread
      const int thread_count = os::count_threads();
      check_status(pmix_.Init(&self_, nullptr, 0), "PMIx_Init");
      placement_.launcher_thread_count = std::max(0, os::count_threads() - thread_count);
    }
    placement_.rank = static_cast<int>(self_.rank);
    placement_.size = try_get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE).value_or(0);
    if (placement_.rank >= placement_.size) {
      fail(ErrorClass::other, "PMIx does not know the job's size");
    }
    placement_.appnum = try_get_number(self_.rank, PMIX_APPNUM).value_or(0);
    placement_.universe_size = try_get_number(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE).value_or(0);
    if (const char* port = std::getenv(parent_variable)) placement_.parent_port = port;
    // Hosts may have different versions of the library. So whether or not this rank finds a node
    // map, it takes part in the exchange that the others would then need.
    publish_host_name();
    std::vector<int> host_by_rank = read_node_map();
    record_path_decision(
        "hosts of the ranks", host_by_rank.empty() ? "a key for each rank" : "PMIx's node map",
        host_by_rank.empty() ? "PMIx has no complete node map" : "it takes one read for each host");
    set_up_local_peers(host_by_rank.empty() ? read_host_names() : std::move(host_by_rank));
  }

  void put_value(std::string_view key, std::string_view value) override {
    pmix_value_t bytes{.type = PMIX_BYTE_OBJECT,
                       .data = {.bo = {const_cast<char*>(value.data()), value.size()}}};
    check_status(pmix_.Put(PMIX_GLOBAL, make_key(key).c_str(), &bytes), "PMIx_Put");
  }

  void fence() override {
    check_status(pmix_.Commit(), "PMIx_Commit");
    const pmix_proc_t all = make_process(PMIX_RANK_WILDCARD);
    const pmix_info_t collect = make_info(PMIX_COLLECT_DATA, true_value);
    check_status(pmix_.Fence(&all, 1, &collect, 1), "PMIx_Fence");
  }

  std::string get_value(int rank, std::string_view key) override {
    const Value value = try_get_value(rank, make_key(key).c_str());
    if (!value || value->type != PMIX_BYTE_OBJECT) {
      fail(ErrorClass::other, "rank {} has not published {}", rank, key);
    }
    std::string bytes(std::string_view(value->data.bo.bytes, value->data.bo.size));
    std::free(value->data.bo.bytes);
    return bytes;
  }

  void spawn_job(std::span<const Command> commands, const std::string& port) override {
    std::deque<std::vector<std::string>> variables;
    std::deque<std::vector<char*>> lists;
    std::deque<pmix_info_t> hosts;
    std::vector<pmix_app_t> apps;
    for (const Command& command : commands) {
      variables.push_back(command.variables);
      variables.back().push_back(format_text("{}={}", parent_variable, port));

      apps.push_back({.cmd = const_cast<char*>(command.arguments[0].c_str()),
                      .argv = lists.emplace_back(os::to_c_strings(command.arguments)).data(),
                      .env = lists.emplace_back(os::to_c_strings(variables.back())).data(),
                      .cwd = const_cast<char*>(command.directory.c_str()),
                      .maxprocs = command.rank_count});
      if (command.host.empty()) continue;
      apps.back().info = &hosts.emplace_back(make_info(PMIX_HOST, make_value(command.host)));
      apps.back().ninfo = 1;
    }
    pmix_nspace_t spawned{};
    const pmix_status_t status = pmix_.Spawn(nullptr, 0, apps.data(), apps.size(), spawned);
    if (status == PMIX_ERR_NOT_SUPPORTED) {
      fail(ErrorClass::spawn,
           "this launcher's PMIx server cannot spawn; under Slurm, use srun --mpi=pmi2 with "
           "SLURM_OVERLAP=1");
    }
    check_status(status, "PMIx_Spawn of " + commands[0].arguments[0], ErrorClass::spawn);
  }

  bool publish_name(const std::string& name, const std::string& port) override {
    const pmix_info_t entry = make_info(make_key(name), make_value(port));
    return pmix_.Publish(&entry, 1) == PMIX_SUCCESS;
  }
  bool unpublish_name(const std::string& name) override {
    const std::vector<std::string> keys{make_key(name)};
    return pmix_.Unpublish(os::to_c_strings(keys).data(), nullptr, 0) == PMIX_SUCCESS;
  }
  std::optional<std::string> lookup_name(const std::string& name) override {
    pmix_pdata_t entry{};
    make_key(name).copy(entry.key, PMIX_MAX_KEYLEN);
    if (pmix_.Lookup(&entry, 1, nullptr, 0) != PMIX_SUCCESS || entry.value.type != PMIX_STRING) {
      return std::nullopt;
    }
    std::string port = entry.value.data.string;
    std::free(entry.value.data.string);
    return port;
  }

 private:
  using Value = std::unique_ptr<pmix_value_t, void (*)(void*)>;
  static constexpr pmix_value_t true_value{.type = PMIX_BOOL, .data = {.flag = true}};

  void check_status(pmix_status_t status, std::string_view call,
                    ErrorClass error_class = ErrorClass::other) const {
    if (status != PMIX_SUCCESS) {
      fail(error_class, "{} failed: {}", call, pmix_.Error_string(status));
    }
  }

  pmix_proc_t make_process(pmix_rank_t rank) const {
    pmix_proc_t process = self_;
    process.rank = rank;
    return process;
  }

  Value try_get_value(pmix_rank_t rank, const char* key,
                      std::span<const pmix_info_t> directives = {}) const {
    const pmix_proc_t owner = make_process(rank);
    pmix_value_t* value = nullptr;
    const pmix_status_t status = pmix_.Get(
        &owner, key, directives.empty() ? nullptr : directives.data(), directives.size(), &value);
    return {status == PMIX_SUCCESS ? value : nullptr, std::free};
  }

  // Reads a value that the launcher provided at startup, without blocking.
  std::optional<int> try_get_number(pmix_rank_t rank, const char* key) const {
    const pmix_info_t optional = make_info(PMIX_OPTIONAL, true_value);
    const Value value = try_get_value(rank, key, {&optional, 1});
    if (!value || (value->type != PMIX_UINT32 && value->type != PMIX_INT)) return std::nullopt;
    return static_cast<int>(value->data.uint32);
  }

  // The same for a string of the job or, with `host`, of one of its hosts. Empty if there is none.
  std::string get_job_text(const char* key, const std::string& host = {}) const {
    const std::array directives{make_info(PMIX_OPTIONAL, true_value),
                                make_info(PMIX_NODE_INFO, true_value),
                                make_info(PMIX_HOSTNAME, make_value(host))};
    const Value value = host.empty()
                            ? try_get_value(PMIX_RANK_WILDCARD, key, std::span(directives).first(1))
                            : try_get_value(PMIX_RANK_UNDEF, key, directives);
    if (!value || value->type != PMIX_STRING || !value->data.string) return {};
    std::string text = value->data.string;
    std::free(value->data.string);
    return text;
  }

  // Clients do not get PMIX_NODE_MAP and PMIX_PROC_MAP, but the lists that the library derives from
  // them. Hosts go by name, since only some of its versions know PMIX_NODEID.
  std::vector<int> read_node_map() const {
    return parse_node_map(
        get_job_text(PMIX_NODE_LIST), placement_.size,
        [&](const std::string& host) { return get_job_text(PMIX_LOCAL_PEERS, host); });
  }

  void finalize_client() override { pmix_.Finalize(nullptr, 0); }
  void request_abort(int status) override { pmix_.Abort(status, "aborted", nullptr, 0); }

  const Functions pmix_;
  pmix_proc_t self_{};
};

}  // namespace

std::unique_ptr<Job> join_pmix() {
  if (!std::getenv("PMIX_NAMESPACE") || !std::getenv("PMIX_RANK")) return nullptr;
  if (is_child_of_rank({"PMIX_NAMESPACE", "PMIX_RANK"})) return create_singleton_job();
  return std::make_unique<PmixJob>();
}

}  // namespace dunlin::boot
