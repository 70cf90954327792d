#include "tool/report/selection_table.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <mutex>
#include <utility>

#include "base/format.hpp"
#include "base/no_destructor.hpp"
#include "base/per_thread.hpp"

namespace dunlin::tool {
namespace {

// Only `get_recorded_selections` contends for the mutex: the progress thread may still be running.
struct ThreadSelections {
  ThreadSelections();

  std::mutex mutex;
  SelectionTable table;
};

constinit std::mutex thread_selections_mutex;
constinit NoDestructor<std::vector<ThreadSelections*>> thread_selections;

ThreadSelections::ThreadSelections() {
  const std::scoped_lock lock(thread_selections_mutex);
  thread_selections->push_back(this);
}

void record_selection(SelectionKind kind, std::string_view operation, std::string_view algorithm,
                      Bytes size) noexcept {
  ThreadSelections& selections = PerThread<ThreadSelections>::get();
  const std::scoped_lock lock(selections.mutex);
  selections.table.add({kind, operation, algorithm, size, size, 1});
}

int get_size_class(const Selection& selection) { return std::bit_width(selection.min_bytes); }

bool have_same_operation(const Selection& a, const Selection& b) {
  return a.kind == b.kind && a.operation == b.operation;
}

}  // namespace

std::string serialize_selection(const Selection& selection) {
  return format_text("{}\t{}\t{}\t{}\t{}\t{}", std::to_underlying(selection.kind),
                     selection.operation, selection.algorithm, selection.min_bytes,
                     selection.max_bytes, selection.count);
}

Selection parse_selection(std::string_view text) {
  const auto consume_field = [&] {
    const std::string_view field = text.substr(0, text.find('\t'));
    text.remove_prefix(std::min(field.size() + 1, text.size()));
    return field;
  };
  const auto consume_number = [&] {
    const std::string_view field = consume_field();
    std::uint64_t number = 0;
    std::from_chars(field.data(), field.data() + field.size(), number);
    return number;
  };
  return {.kind = static_cast<SelectionKind>(consume_number()),
          .operation = consume_field(),
          .algorithm = consume_field(),
          .min_bytes = consume_number(),
          .max_bytes = consume_number(),
          .count = consume_number()};
}

void SelectionTable::add(const Selection& selection) {
  const std::tuple key(selection.kind, selection.operation, get_size_class(selection),
                       selection.algorithm);
  const auto entry = entries_.find(key);
  if (entry == entries_.end()) {
    entries_.emplace(Key(key), Usage{selection.min_bytes, selection.max_bytes, selection.count});
    return;
  }
  Usage& usage = entry->second;
  usage.min_bytes = std::min(usage.min_bytes, selection.min_bytes);
  usage.max_bytes = std::max(usage.max_bytes, selection.max_bytes);
  usage.count += selection.count;
}

std::vector<Selection> SelectionTable::get_entries() const {
  std::vector<Selection> entries;
  entries.reserve(entries_.size());
  for (const auto& [key, usage] : entries_) {
    const auto& [kind, operation, size_class, algorithm] = key;
    entries.push_back({kind, operation, algorithm, usage.min_bytes, usage.max_bytes, usage.count});
  }
  std::ranges::stable_sort(entries, {}, [](const Selection& entry) {
    return std::tie(entry.kind, entry.operation, entry.min_bytes);
  });
  return entries;
}

std::vector<Selection> SelectionTable::get_merged_rows() const {
  std::vector<Selection> rows;
  int size_class = -1;
  int previous_size_class = -1;  // the last smaller one that the operation has used
  for (const Selection& entry : get_entries()) {
    if (rows.empty() || !have_same_operation(rows.back(), entry)) size_class = -1;
    if (get_size_class(entry) != size_class) {
      previous_size_class = std::exchange(size_class, get_size_class(entry));
    }
    const auto row = std::ranges::find_if(rows, [&](const Selection& candidate) {
      return have_same_operation(candidate, entry) && candidate.algorithm == entry.algorithm &&
             std::bit_width(candidate.max_bytes) == previous_size_class;
    });
    if (row == rows.end()) {
      rows.push_back(entry);
    } else {
      row->max_bytes = entry.max_bytes;
      row->count += entry.count;
    }
  }
  return rows;
}

void start_selection_recording() { selection_observer = record_selection; }

SelectionTable get_recorded_selections() {
  SelectionTable merged;
  const std::scoped_lock lock(thread_selections_mutex);
  for (ThreadSelections* selections : *thread_selections) {
    const std::scoped_lock table_lock(selections->mutex);
    for (const Selection& entry : selections->table.get_entries()) merged.add(entry);
  }
  return merged;
}

}  // namespace dunlin::tool
