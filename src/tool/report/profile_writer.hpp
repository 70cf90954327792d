// Merges the ranks' data into the report and the trace: at rank 0, or in mpiexec after a failure.
#pragma once

#include <fstream>
#include <string>
#include <string_view>

#include "tool/report/report.hpp"

namespace dunlin::tool {

class ProfileWriter {
 public:
  // If `report_path` is empty, `finish` returns the report.
  ProfileWriter(std::string report_path, std::string trace_path)
      : report_path_(std::move(report_path)), trace_path_(std::move(trace_path)) {}

  // `records` has a line for each ReportRecord, and `events` a comma before each event.
  void add_rank(Rank rank, std::string_view records, std::string_view events);
  // Returns the text for stderr.
  std::string finish();

 private:
  std::string report_path_;
  std::string trace_path_;
  Report report_;
  std::ofstream trace_;
  bool has_records_ = false;
  bool has_events_ = false;
  int trace_errno_ = 0;
};

}  // namespace dunlin::tool
