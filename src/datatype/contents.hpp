#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/pool.hpp"
#include "datatype/datatype.hpp"

namespace dunlin {

// In the order of the standard ABI.
enum class Combiner {
  named,
  dup,
  contiguous,
  vector,
  hvector,
  indexed,
  hindexed,
  indexed_block,
  hindexed_block,
  structure,
  subarray,
  darray,
  f90_real,
  f90_complex,
  f90_integer,
  resized,
  value_index,
};

enum class Order { c, fortran };
enum class Distribution { none, block, cyclic };

// One numeric parameter of a constructor: a single value or an array.
class Argument {
 public:
  enum class Kind { integer, count, address };

  Argument(Kind argument_kind, Count value) : kind(argument_kind), scalar_(value) {}
  template <class Values>
  Argument(Kind argument_kind, const Values& values)
    requires requires { values.size(); }
      : kind(argument_kind) {
    array_.reserve(values.size());
    for (const auto value : values) array_.push_back(static_cast<Count>(value));
  }

  std::span<const Count> get_values() const {
    return scalar_ ? std::span(&*scalar_, 1) : std::span(array_);
  }

  Kind kind;
  std::vector<int> abi_values;  // the ABI's constants, if the values are core enumerators

 private:
  std::optional<Count> scalar_;
  std::vector<Count> array_;
};

// The constructor call of a datatype: its numeric arguments and its types, each in the standard's
// order.
struct Contents {
  Combiner combiner = Combiner::named;
  bool is_large_count = false;  // whether it was the _c form
  PooledVector<Argument> arguments;
  PooledVector<Ref<const Datatype>> types;
  bool is_padded = false;  // its extent is rounded up for alignment, as that of a struct always is
};

}  // namespace dunlin
