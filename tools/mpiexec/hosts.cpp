#include "mpiexec/hosts.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/error.hpp"
#include "mpiexec/cpu_plan.hpp"
#include "mpiexec/rankfile.hpp"
#include "mpiexec/user_file.hpp"
#include "os/tcp.hpp"
#include "os/text_file.hpp"

namespace dunlin::mpiexec {
namespace {

class HostMapper {
 public:
  explicit HostMapper(Options& options) : options_(options) {}

  HostMap map_job() && {
    // Other hosts are assumed to have this one's topology.
    ranks_per_host_ = options_.binding.ranks_per_object > 0 ? count_mapped_ranks(options_)
                                                            : options_.ranks_per_host;
    const std::vector<Host> job_hosts = load_job_hosts();
    const std::vector<int> job_slots = list_slots(job_hosts);
    if (options_.rankfile) {
      map_by_rankfile(job_hosts);
    } else if (std::ranges::any_of(options_.programs, [](const Program& program) {
                 return program.hosts.has_value();
               })) {
      map_each_program(job_slots);
    } else {
      const std::vector<int> slots = get_slots_or_localhost(job_slots);
      fill_slots(slots, set_rank_counts(std::ssize(slots)));
    }
    check_limits();
    if (options_.universe_size == 0) options_.universe_size = specified_slot_count_;
    return std::move(map_);
  }

 private:
  std::vector<Host> load_job_hosts() const {
    if (!options_.hostfile)
      return options_.hosts ? parse_hosts(*options_.hosts, "--hosts") : std::vector<Host>();
    const std::string source = "the hostfile " + *options_.hostfile;
    std::vector<Host> file_hosts = parse_hosts(read_user_file(*options_.hostfile, source), source);
    if (!options_.hosts) return file_hosts;
    // As in Open MPI, --hosts selects from the file.
    std::vector<Host> hosts = parse_hosts(*options_.hosts, "--hosts");
    for (Host& host : hosts) {
      const auto found = std::ranges::find(file_hosts, host.name, &Host::name);
      if (found == file_hosts.end())
        fail(ErrorClass::arg, "--hosts has {}, which {} lacks", host.name, source);
      const int slot_count = std::exchange(host, *found).slot_count;
      if (slot_count > 0) host.slot_count = slot_count;
    }
    return hosts;
  }

  // Adds the slots of `host` to the map, and returns its index there.
  int add_host(const Host& host, int slot_count) {
    const auto [entry, is_new] = index_by_name_.try_emplace(host.name, map_.hosts.size());
    if (is_new) map_.hosts.emplace_back(host).slot_count = 0;
    map_.hosts[entry->second].slot_count += slot_count;
    if ((total_slot_count_ += slot_count) > max_rank_count) {
      fail(ErrorClass::arg, "the hosts have over {} slots", max_rank_count);
    }
    return entry->second;
  }

  // The host of each slot, in the order in which ranks take them.
  std::vector<int> list_slots(const std::vector<Host>& hosts) {
    const bool has_slot_counts =
        std::ranges::any_of(hosts, [](const Host& host) { return host.slot_count > 0; });
    std::multimap<int, int> host_by_round;
    for (const Host& host : hosts) {
      if (!host.ignored_field.empty()) options_.ignored_options.push_back(host.ignored_field);
      if (has_slot_counts) specified_slot_count_ += std::max(host.slot_count, 1);
      const int slot_count = ranks_per_host_ > 0 ? ranks_per_host_ : std::max(host.slot_count, 1);
      const int index = add_host(host, slot_count);
      for (int slot = 0; slot < slot_count; ++slot)
        host_by_round.emplace(options_.is_mapped_by_node ? slot : 0, index);
    }
    return host_by_round | std::views::values | std::ranges::to<std::vector>();
  }

  std::vector<int> get_slots_or_localhost(const std::vector<int>& slots) {
    if (!slots.empty()) return slots;
    return list_slots(parse_hosts("localhost", "the default host"));
  }

  // Returns the job's size.
  int set_rank_counts(std::ptrdiff_t default_count) {
    std::int64_t size = 0;
    for (Program& program : options_.programs) {
      if (program.rank_count == 0)
        program.rank_count = options_.programs.size() == 1 ? static_cast<int>(default_count) : 1;
      size += program.rank_count;
    }
    if (size > max_rank_count)
      fail(ErrorClass::arg, "the job has {} ranks; expected at most {}", size, max_rank_count);
    return static_cast<int>(size);
  }

  // The ranks wrap around when all `slots` are used.
  void fill_slots(const std::vector<int>& slots, int rank_count) {
    std::vector<int> hosts(rank_count);
    for (int rank = 0; rank < rank_count; ++rank) hosts[rank] = slots[rank % slots.size()];
    if (options_.is_ranked_by_node.value_or(options_.is_mapped_by_node) !=
        options_.is_mapped_by_node) {
      std::ranges::sort(hosts);
      std::vector<int> rank_counts(map_.hosts.size());
      std::multimap<int, int> host_by_round;
      for (const int host : hosts)
        host_by_round.emplace(*options_.is_ranked_by_node ? rank_counts[host]++ : 0, host);
      std::ranges::copy(host_by_round | std::views::values, hosts.begin());
      map_.is_regular = false;
    }
    map_.host_by_rank.append_range(hosts);
  }

  void map_each_program(const std::vector<int>& job_slots) {
    map_.is_regular = false;
    std::vector<std::vector<int>> slots_by_program;
    for (Program& program : options_.programs) {
      const auto& slots = slots_by_program.emplace_back(
          program.hosts ? list_slots(parse_hosts(*program.hosts, "--hosts"))
                        : get_slots_or_localhost(job_slots));
      if (program.hosts && program.rank_count == 0)
        program.rank_count = static_cast<int>(slots.size());
    }
    set_rank_counts(1);
    for (const auto& [program, slots] : std::views::zip(options_.programs, slots_by_program)) {
      fill_slots(slots, program.rank_count);
    }
  }

  void map_by_rankfile(const std::vector<Host>& job_hosts) {
    map_.is_regular = false;
    const std::string source = "the rank file " + *options_.rankfile;
    const std::vector<RankfileEntry> entries =
        parse_rankfile(read_user_file(*options_.rankfile, source), source);
    const int size = set_rank_counts(std::ssize(entries));
    if (size > std::ssize(entries))
      fail(ErrorClass::arg, "{} has no line for rank {}", source, entries.size());
    for (const auto& [name, cores] : entries | std::views::take(size)) {
      Host host;
      if (name.starts_with("+n")) {
        const std::size_t index = os::parse_int(name.substr(2)).value_or(-1);
        if (index >= std::max<std::size_t>(job_hosts.size(), 1)) {
          fail(ErrorClass::arg, "{} has the host {}, but the job has no host at that index", source,
               name);
        }
        host.name = job_hosts.empty() ? "localhost" : job_hosts[index].name;
      } else {
        host = parse_hosts(name, source)[0];
      }
      map_.host_by_rank.push_back(add_host(host, 1));
      map_.cores_by_rank.push_back(cores);
    }
  }

  void check_limits() const {
    std::vector<int> rank_counts(map_.hosts.size());
    for (const int host : map_.host_by_rank) ++rank_counts[host];
    for (const auto& [host, rank_count] : std::views::zip(map_.hosts, rank_counts)) {
      const auto check_limit = [&](int limit, const char* origin) {
        if (limit == 0 || rank_count <= limit) return;
        fail(ErrorClass::arg, "{} would run {} ranks, but {} allows {}", host.name, rank_count,
             origin, limit);
      };
      check_limit(host.max_slot_count, "max_slots");
      if (options_.binding.ranks_per_object > 0) check_limit(host.slot_count, "--map-by ppr");
      if (options_.allows_oversubscription) continue;
      const bool has_slot_count = specified_slot_count_ > 0 || ranks_per_host_ > 0;
      check_limit(
          has_slot_count ? host.slot_count : static_cast<int>(topo::get_allowed_cpus().count()),
          "--nooversubscribe");
    }
  }

  Options& options_;
  HostMap map_;
  std::map<std::string, int> index_by_name_;
  int ranks_per_host_ = 0;
  int total_slot_count_ = 0;
  int specified_slot_count_ = 0;
};

}  // namespace

bool is_local_host(const std::string& name) {
  const std::string local_name = os::get_host_name();
  return name == "localhost" || name == "127.0.0.1" || name == local_name ||
         name == local_name.substr(0, local_name.find('.'));
}

HostMap map_ranks_to_hosts(Options& options) { return HostMapper(options).map_job(); }

}  // namespace dunlin::mpiexec
