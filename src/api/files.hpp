// Helper functions for the file entry points.
#pragma once

#include "datatype/constructors.hpp"
#include "datatype/lookup.hpp"
#include "io/file.hpp"

namespace dunlin::api {

using io::make_read_access;
using io::make_write_access;

inline WithErrhandler& get_errhandler_holder(File* file) {
  return file ? *file : File::get_null_file();
}

// Returns `type` if it is predefined, or else a new committed type with the same constructor.
inline Ref<Datatype> clone_datatype(const Datatype& type) {
  if (type.is_predefined() || is_fortran_kind(type)) return const_cast<Datatype&>(type);
  Ref<Datatype> clone = create_derived_type(get_contents(type));
  clone->commit();
  return clone;
}

}  // namespace dunlin::api
