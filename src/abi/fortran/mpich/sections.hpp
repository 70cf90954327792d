// Array sections, which mpi_f08 passes by descriptor. A call treats a section as if its elements
// were contiguous. Where possible a derived datatype describes them in place; otherwise the call
// uses a contiguous copy, which is written back when the call or its request completes.
#pragma once

#include <cstddef>
#include <memory>

#include "abi/fortran/arguments.hpp"

namespace dunlin::fortran {

// How gfortran 8 and later passes an assumed-rank array. Only `rank` dimensions exist.
struct Descriptor {
  struct Dimension {
    std::ptrdiff_t stride;  // in spans
    std::ptrdiff_t lower;
    std::ptrdiff_t upper;
  };

  void* base;
  std::size_t offset;
  std::size_t element_size;
  int version;
  signed char rank;
  signed char type;
  short attribute;
  std::ptrdiff_t span;
  Dimension dimensions[15];

  std::ptrdiff_t get_extent(int i) const { return dimensions[i].upper - dimensions[i].lower + 1; }
  std::ptrdiff_t get_stride_bytes(int i) const { return dimensions[i].stride * span; }
  bool is_contiguous() const;
};

// CFI_cdesc_t, which a BIND(C) interface gets. gfortran makes no temporary copy for that one, as it
// otherwise does for a section of components such as particles%id.
struct CDescriptor {
  struct Dimension {
    std::ptrdiff_t lower;
    std::ptrdiff_t extent;
    std::ptrdiff_t stride_bytes;  // in bytes
  };

  void* base;
  std::size_t element_size;
  int version;
  signed char rank;
  signed char attribute;
  short type;
  Dimension dimensions[15];

  // `count` and `datatype` are those of the buffer, if the call has them.
  Descriptor to_descriptor(MPI_Count count = 0, MPI_Datatype datatype = MPI_DATATYPE_NULL) const;
};

enum class Access { read, write };

// The method for a section that no strided datatype can describe.
enum class SectionFallback { copy, indexed_type };

class SectionCopy;

class Section {
 public:
  Section(const Descriptor& array, Access access);
  Section(const Descriptor& array, Access access, MPI_Count count, MPI_Datatype type,
          SectionFallback fallback);
  ~Section();

  void* get_base() const { return base_; }
  MPI_Count get_count() const { return count_; }
  MPI_Datatype get_type() const { return type_; }

  // Makes the copy, if any, transfer one partition at a time. Returns false if partitions
  // interleave.
  bool try_partition(int partition_count, MPI_Count count, MPI_Datatype type);
  // Transfers ownership of the copy, if any, to `request`.
  void attach_to_request(MPI_Request request, bool persistent);

 private:
  void create_copy(const Descriptor& array, Access access);

  void* base_;
  MPI_Count count_ = 0;
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  bool owns_type_ = false;
  std::unique_ptr<SectionCopy> copy_;
};

// Raises MPI_ERR_BUFFER for a section for which `try_partition` failed.
int raise_partition_error();

}  // namespace dunlin::fortran
