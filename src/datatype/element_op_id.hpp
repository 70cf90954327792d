#pragma once

#include "datatype/named_types.hpp"
#include "datatype/op_id.hpp"

namespace dunlin {

// Identifies an operation of element_ops.hpp.
struct ElementOpId {
  OpId op;
  TypeGroup group;
  ScalarType scalar_type;
  bool has_real_index;  // of a pair
};

inline ElementOpId make_element_op_id(OpId op, const NamedType& type) {
  return {op, type.group, type.scalar_type,
          type.group == TypeGroup::pair && get_named_type(type.index).group == TypeGroup::real};
}

}  // namespace dunlin
