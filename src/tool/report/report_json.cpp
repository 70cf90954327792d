// The report for scripts, and the page that draws it. docs/debugging.md describes the fields.
#include <nlohmann/json.hpp>

#include "tool/report/report.hpp"
#include "tool/report/report_page.hpp"

namespace dunlin::tool {

std::string Report::format_json() const {
  using Json = nlohmann::ordered_json;
  using enum ReportRecord::Topic;
  constexpr std::size_t resolved_site_count = 100;
  Json report;
  const auto add_list = [&](const char* name) -> Json& { return report[name] = Json::array(); };
  for (Json& list = add_list("findings"); const auto& [problem, remedy] : list_findings()) {
    list.push_back({{"problem", problem}, {"remedy", remedy}});
  }
  for (Json& list = add_list("ranks"); const auto& [rank, summary] : ranks_) {
    list.push_back({{"rank", rank},
                    {"binding", summary.cpus},
                    {"run_ns", summary.run_time},
                    {"mpi_ns", summary.mpi_time},
                    {"collective_ns", summary.collective_time},
                    {"received", summary.senders}});
  }
  for (const auto& [list_name, topic] :
       {std::pair{"calls", call}, {"sites", site}, {"communicators", comm}}) {
    for (Json& list = add_list(list_name);
         const auto& [name, total] : list_totals(topic, resolved_site_count)) {
      list.push_back({{"name", name},
                      {"count", total.count},
                      {"total_ns", total.sum},
                      {"max_ns", total.max_sum},
                      {"max_rank", total.max_rank}});
    }
  }
  for (Json& list = add_list("sizes"); const auto& [bits, size_class] : get_size_classes()) {
    list.push_back({{"min_bytes", (1ULL << bits) / 2},
                    {"point_to_point", size_class.counts[0]},
                    {"collective", size_class.counts[1]},
                    {"one_sided", size_class.counts[2]},
                    {"bytes", size_class.bytes}});
  }
  for (Json& list = add_list("decisions"); const auto& [name, total] : get_totals(decision))
    list.push_back(name);
  for (Json& counters = report["counters"] = Json::object();
       const auto& [name, total] : get_totals(counter))
    counters[name] = total.count;
  return report.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string Report::format_page() const {
  std::string page(report_page_head);
  // Only strings contain that character, and without it no name can end the script element.
  for (const char character : format_json())
    character == '<' ? page += "\\u003c" : page += character;
  return page.append(report_page_tail);
}

}  // namespace dunlin::tool
