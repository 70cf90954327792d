#pragma once

#include <functional>

#include "datatype/contents.hpp"

namespace dunlin {

// Validates a constructor's arguments and creates its uncommitted type. In a darray, the default
// distribution argument is `undefined`.
Ref<Datatype> create_derived_type(Contents contents);

const Contents& get_contents(const Datatype& type);

// The layout of `type` in a file where each basic type occupies `get_file_extent` bytes.
// Displacements in elements are scaled; displacements in bytes are unchanged.
Ref<const Datatype> rescale_type(const Datatype& type,
                                 const std::function<Aint(TypeId)>& get_file_extent);

}  // namespace dunlin
