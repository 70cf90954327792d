#include "tool/report/profile_writer.hpp"

#include <cerrno>
#include <cstring>

#include "base/format.hpp"
#include "os/text_file.hpp"

namespace dunlin::tool {

void ProfileWriter::add_rank(Rank rank, std::string_view records, std::string_view events) {
  for (const std::string& line : os::split_text(records, "\n")) {
    char* cursor = nullptr;
    const auto topic = std::strtoull(line.c_str(), &cursor, 10);
    const auto count = std::strtoull(cursor, &cursor, 10);
    const auto sum = std::strtoull(cursor, &cursor, 10);
    if (topic > static_cast<int>(ReportRecord::Topic::unfinished) || *cursor != ' ') continue;
    report_.add(rank, {static_cast<ReportRecord::Topic>(topic), cursor + 1, count, sum});
    has_records_ = true;
  }
  if (events.empty() || trace_errno_ != 0) return;
  if (!std::exchange(has_events_, true)) {
    trace_.open(trace_path_);
    trace_ << R"({"displayTimeUnit":"ns","traceEvents":[)";
    events.remove_prefix(1);
  }
  if (!(trace_ << events)) trace_errno_ = errno;
}

std::string ProfileWriter::finish() {
  std::string text;
  const auto add_error = [&](const char* noun, const std::string& path, int error) {
    text += format_text("dunlin: cannot write the {} {}: {}\n", noun, path, std::strerror(error));
  };
  if (has_events_ && trace_errno_ == 0 && !(trace_ << "\n]}\n" << std::flush)) trace_errno_ = errno;
  if (trace_errno_ != 0) add_error("trace", trace_path_, trace_errno_);
  if (!has_records_) return text;
  if (!report_path_.empty()) {
    // A rank's or a spawned job's suffix may follow the extension.
    const std::string name = report_path_.substr(report_path_.rfind('/') + 1) + '.';
    const std::string contents = name.contains(".json.")   ? report_.format_json()
                                 : name.contains(".html.") ? report_.format_page()
                                                           : report_.format_report();
    if (std::ofstream(report_path_) << contents << std::flush) return text;
    add_error("report", report_path_, errno);
  }
  return text + report_.format_report();
}

}  // namespace dunlin::tool
