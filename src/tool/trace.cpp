#include "tool/trace.hpp"

#include <algorithm>
#include <utility>

#include "base/format.hpp"
#include "boot/job.hpp"
#include "tool/call_log.hpp"

namespace dunlin::tool {

std::string format_trace_events(os::Nanoseconds origin) {
  const Rank rank = boot::get_job().get_placement().rank;
  const os::Nanoseconds clock_offset = os::get_realtime_offset() - origin;
  const auto format_microseconds = [](os::Nanoseconds time) {
    time = std::max<os::Nanoseconds>(time, 0);
    return format_text("{}.{:03}", time / 1000, time % 1000);
  };
  // Perfetto takes ids as Linux gives them: 0 is the idle task, no two threads have the same, and
  // a process has that of its first thread. Here each ends in the digits of its rank.
  std::size_t ids_per_thread = 100;
  while (std::cmp_less(ids_per_thread, boot::get_job().get_placement().size)) ids_per_thread *= 10;
  const auto get_trace_id = [&](std::size_t thread) {
    return (thread + 1) * ids_per_thread + rank;
  };
  std::string text;
  const std::vector<CallLog*> logs = list_call_logs();
  for (std::size_t thread = 0; thread < logs.size(); ++thread) {
    CallLog& log = *logs[thread];
    const std::scoped_lock lock(log.mutex);
    const std::string dropped_suffix =
        log.dropped_span_count ? format_text(" ({} later calls dropped)", log.dropped_span_count)
                               : "";
    const std::string id_fields =
        format_text(R"("pid":{},"tid":{})", get_trace_id(0), get_trace_id(thread));
    text += format_text(R"(,{}{{"ph":"M",{},"name":"process_name","args":{{"name":"rank {}"}}}})",
                        '\n', id_fields, rank);
    text +=
        format_text(R"(,{}{{"ph":"M",{},"name":"thread_name","args":{{"name":"thread {}{}"}}}})",
                    '\n', id_fields, thread, dropped_suffix);
    const auto append_span = [&](const Span& span) {
      text += format_text(R"(,{}{{"ph":"X",{},"name":"{}","ts":{},"dur":{})", '\n', id_fields,
                          span.name, format_microseconds(span.begin + clock_offset),
                          format_microseconds(span.end - span.begin));
      std::string details;
      if (span.peer != any_proc) details += format_text(R"(,"peer":{})", to_index(span.peer));
      if (span.bytes != 0) details += format_text(R"(,"bytes":{})", span.bytes);
      if (span.call_count > 1) details += format_text(R"(,"calls":{})", span.call_count);
      if (!details.empty()) text += format_text(R"(,"args":{{{}}})", details.substr(1));
      text += '}';
    };
    std::ranges::for_each(log.spans, append_span);
    if (log.depth > 0)
      append_span(
          {log.call_name, log.entry_time, os::get_monotonic_time(), 1, log.peer, log.bytes});
    for (const FlowEnd& end : log.flow_ends) {
      text += format_text(R"(,{}{{"ph":{},{},"cat":"mpi","name":"message","id":"{:#x}","ts":{}}})",
                          '\n', end.is_send ? R"("s")" : R"("f","bp":"e")", id_fields, end.id,
                          format_microseconds(end.time + clock_offset));
    }
  }
  return text;
}

}  // namespace dunlin::tool
