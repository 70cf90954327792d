// Lookup of predefined types by their properties.
#pragma once

#include "datatype/contents.hpp"

namespace dunlin {

enum class TypeClass { integer, real, complex };

Datatype& find_type_by_size(TypeClass type_class, int size);

// The pair of these members, or null if none is predefined.
Datatype* find_pair_type(const Datatype& value, const Datatype& index);

// The type of a Fortran kind with this decimal precision and exponent range; either may be
// `undefined`. Equal requests return the same type, which is never freed.
Datatype& get_fortran_kind_type(TypeClass type_class, int precision, int range);
bool is_fortran_kind(const Datatype& type);

}  // namespace dunlin
