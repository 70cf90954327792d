#include "mpiexec/rankfile.hpp"

#include <map>
#include <ranges>

#include "base/error.hpp"
#include "mpiexec/user_file.hpp"
#include "os/text_file.hpp"
#include "topo/binding.hpp"

namespace dunlin::mpiexec {
namespace {

// The union of the `objects` that `list` selects.
topo::CpuSet select_objects(const std::vector<topo::CpuSet>& objects, std::string_view list,
                            std::string_view cores) {
  topo::CpuSet cpus;
  for (const std::string& range :
       os::split_text(list == "*" ? format_text("0-{}", objects.size() - 1) : list, ",")) {
    const std::size_t dash = range.find('-');
    const int first = os::parse_int(range.substr(0, dash)).value_or(-1);
    const int last = os::parse_int(range.substr(dash + 1)).value_or(-1);
    if (first < 0 || last < first || last >= std::ssize(objects)) {
      fail(ErrorClass::arg, R"(the core list "{}" has "{}"; expected indexes from 0 to {})", cores,
           range, objects.size() - 1);
    }
    for (int index = first; index <= last; ++index) cpus |= objects[index];
  }
  if (cpus.none()) fail(ErrorClass::arg, "the core list \"{}\" selects no core", cores);
  return cpus;
}

}  // namespace

std::vector<RankfileEntry> parse_rankfile(std::string_view text, std::string_view source) {
  std::map<int, RankfileEntry> entries;
  for (const auto& [index, line] : std::views::enumerate(split_user_lines(text, source))) {
    const ArgumentList fields = os::split_text(line.substr(0, line.find('#')), " \t=");
    if (fields.empty()) continue;
    const int rank = fields.size() == 5 ? os::parse_int(fields[1]).value_or(-1) : -1;
    if (rank < 0 || fields[0] != "rank" || (fields[3] != "slot" && fields[3] != "slots")) {
      fail(ErrorClass::arg, R"({}, line {}: expected "rank N=HOST slot=CORES", not "{}")", source,
           index + 1, line);
    }
    if (!entries.try_emplace(rank, fields[2], fields[4]).second) {
      fail(ErrorClass::arg, "{}, line {}: rank {} occurs twice", source, index + 1, rank);
    }
  }
  for (int rank = 0; rank < std::max<std::ptrdiff_t>(std::ssize(entries), 1); ++rank) {
    if (!entries.contains(rank)) fail(ErrorClass::arg, "{} has no line for rank {}", source, rank);
  }
  return entries | std::views::values | std::ranges::to<std::vector>();
}

topo::CpuSet select_cores(const topo::Machine& machine, std::string_view cores) {
  const auto list_objects = [&](topo::ObjectType type, const topo::CpuSet& parent_cpus) {
    return topo::partition_by_type(machine, type, parent_cpus);
  };
  topo::CpuSet cpus;
  for (const std::string& list : os::split_text(cores.empty() ? "," : cores, ";")) {
    const std::size_t colon = list.find(':');
    const std::string packages = colon == std::string::npos ? "*" : list.substr(0, colon);
    const topo::CpuSet parent_cpus = select_objects(
        list_objects(topo::ObjectType::package, machine.get_cpus()), packages, cores);
    cpus |= select_objects(list_objects(topo::ObjectType::core, parent_cpus),
                           list.substr(colon + 1), cores);
  }
  return cpus;
}

}  // namespace dunlin::mpiexec
