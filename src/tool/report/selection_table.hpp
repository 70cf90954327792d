// Counts the uses of each algorithm and protocol by size, for the report.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/selection_observer.hpp"

namespace dunlin::tool {

// `count` uses of one algorithm or protocol. Both size bounds are sizes that occurred.
struct Selection {
  SelectionKind kind;
  std::string_view operation;
  std::string_view algorithm;
  Bytes min_bytes;
  Bytes max_bytes;
  std::uint64_t count;
};

// One line of text, without the newline. The names of a parsed selection point into `text`.
std::string serialize_selection(const Selection& selection);
Selection parse_selection(std::string_view text);

// Has one entry for each operation, power-of-two size class and algorithm. The names in its results
// point into the table.
class SelectionTable {
 public:
  // Both size bounds of `selection` must be in one size class.
  void add(const Selection& selection);

  // Ordered by operation, then by size.
  std::vector<Selection> get_entries() const;
  // The same, with an algorithm's entries merged across size classes. A row never spans a size
  // class in which only other algorithms were used.
  std::vector<Selection> get_merged_rows() const;

 private:
  // Kind, operation, size class and algorithm.
  using Key = std::tuple<SelectionKind, std::string, int, std::string>;
  struct Usage {
    Bytes min_bytes;
    Bytes max_bytes;
    std::uint64_t count;
  };

  std::map<Key, Usage, std::less<>> entries_;
};

// Installs `selection_observer`.
void start_selection_recording();
// The selections of all threads of this process so far.
SelectionTable get_recorded_selections();

}  // namespace dunlin::tool
