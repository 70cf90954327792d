#include "abi/fortran/mpich/sections.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "base/buffer_copy.hpp"

namespace dunlin::fortran {

class SectionCopy final : public BufferCopy {
 public:
  SectionCopy(const Descriptor& array, Access access) : access_(access) {
    std::memcpy(&array_, &array,
                offsetof(Descriptor, dimensions) + array.rank * sizeof(Descriptor::Dimension));
    std::size_t size = array.element_size;
    for (int i = 0; i < array.rank; ++i) size *= array.get_extent(i);
    bytes_.resize(size);
  }

  void* data() { return bytes_.data(); }

  void copy_in() override {
    copy_range(0, bytes_.size(), true);
    for (std::atomic<bool>& is_copied : is_partition_copied_) {
      is_copied.store(false, std::memory_order_relaxed);
    }
    filled_ = true;
  }
  void copy_out() override {
    if (!std::exchange(filled_, false) || access_ != Access::write) return;
    if (!is_partitioned()) copy_range(0, bytes_.size(), false);
    copy_partitions(0, static_cast<int>(is_partition_copied_.size()) - 1);
  }
  void discard_contents() {
    filled_ = false;
    for (std::atomic<bool>& is_copied : is_partition_copied_) {
      is_copied.store(true, std::memory_order_relaxed);
    }
  }

  void set_partitions(int partition_count, std::size_t size) {
    is_partition_copied_ = std::vector<std::atomic<bool>>(partition_count);
    partition_size_ = size;
  }
  bool is_partitioned() const { return !is_partition_copied_.empty(); }
  // Copies each partition once per MPI_Start: into the copy for a send, out of it for a receive.
  void copy_partitions(int first, int last) override {
    for (int i = std::max(first, 0); i <= last && i < std::ssize(is_partition_copied_); ++i) {
      if (is_partition_copied_[i].exchange(true, std::memory_order_relaxed)) continue;
      copy_range(i * partition_size_, (i + 1) * partition_size_, access_ == Access::read);
    }
  }

 private:
  // Copies bytes [begin, end) of the contiguous copy, one row of the first dimension at a time.
  void copy_range(std::size_t begin, std::size_t end, bool is_copy_in) {
    const std::size_t size = array_.element_size;
    for (end = std::min(end, bytes_.size()); begin < end;) {
      auto* element = static_cast<std::byte*>(array_.base);
      auto index = static_cast<std::ptrdiff_t>(begin / size);
      std::ptrdiff_t remaining_in_row = array_.get_extent(0) - index % array_.get_extent(0);
      for (int i = 0; i < array_.rank; index /= array_.get_extent(i++)) {
        element += index % array_.get_extent(i) * array_.get_stride_bytes(i);
      }
      for (std::size_t element_offset = begin % size; remaining_in_row-- > 0 && begin < end;
           element_offset = 0) {
        const std::size_t length = std::min(size - element_offset, end - begin);
        std::byte* copy = &bytes_[begin];
        std::memcpy(is_copy_in ? copy : element + element_offset,
                    is_copy_in ? element + element_offset : copy, length);
        begin += length;
        element += array_.get_stride_bytes(0);
      }
    }
  }

  Descriptor array_{};
  Access access_;
  bool filled_ = false;
  std::vector<std::byte> bytes_;
  std::vector<std::atomic<bool>> is_partition_copied_;  // by partition; any thread sets them
  std::size_t partition_size_ = 0;
};

namespace {

bool is_complete(MPI_Request request) {
  int complete = 0;
  PMPI_Request_get_status(request, &complete, MPI_STATUS_IGNORE);
  return complete != 0;
}

// Returns the extent of `type` if all its data lies in [0, extent), or else 0.
MPI_Aint get_enclosing_extent(MPI_Datatype type) {
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  MPI_Aint true_lower = 0;
  MPI_Aint true_extent = 0;
  PMPI_Type_get_extent(type, &lower, &extent);
  PMPI_Type_get_true_extent(type, &true_lower, &true_extent);
  return true_lower >= 0 && true_lower + true_extent <= extent ? extent : 0;
}

MPI_Datatype create_indexed_type(const Descriptor& array, MPI_Count count, MPI_Datatype type) {
  std::vector<MPI_Aint> extents(array.rank);
  std::vector<MPI_Aint> strides(array.rank);
  for (int i = 0; i < array.rank; ++i) {
    extents[i] = array.get_extent(i);
    strides[i] = array.get_stride_bytes(i);
  }
  MPI_Datatype indexed_type = MPI_DATATYPE_NULL;
  PMPIX_Fortran_type_over_section(count, type, static_cast<MPI_Aint>(array.element_size),
                                  array.rank, extents.data(), strides.data(), &indexed_type);
  return indexed_type;
}

// Returns a datatype for the first `count` items of `type` in the section, or MPI_DATATYPE_NULL if
// an item would span array elements. `count` is decomposed as a mixed-radix number over the
// section's dimensions; each digit gives one block of that many slices of the next lower dimension.
MPI_Datatype try_create_strided_type(const Descriptor& array, MPI_Count count, MPI_Datatype type) {
  const MPI_Aint extent = get_enclosing_extent(type);
  const auto element = static_cast<MPI_Aint>(array.element_size);
  if (extent == 0 || element % extent != 0) return MPI_DATATYPE_NULL;
  std::vector<MPI_Datatype> slices{type};
  std::vector<MPI_Datatype> blocks;
  std::vector<MPI_Aint> displacements;
  for (int i = -1; i < array.rank; ++i) {
    const MPI_Count length = i < 0 ? element / extent : array.get_extent(i);
    const MPI_Aint stride_bytes = i < 0 ? extent : array.get_stride_bytes(i);
    const MPI_Count digit = i == array.rank - 1 ? count : count % length;
    count /= length;
    for (MPI_Aint& start : displacements) start += digit * stride_bytes;
    displacements.insert(displacements.begin(), 0);
    const MPI_Datatype inner_slice = slices.back();
    PMPI_Type_create_hvector_c(digit, 1, stride_bytes, inner_slice,
                               &*blocks.emplace(blocks.begin()));
    PMPI_Type_create_hvector_c(length, 1, stride_bytes, inner_slice, &slices.emplace_back());
  }
  MPI_Datatype section_type = MPI_DATATYPE_NULL;
  const std::vector<int> block_lengths(blocks.size(), 1);
  PMPI_Type_create_struct(static_cast<int>(blocks.size()), block_lengths.data(),
                          displacements.data(), blocks.data(), &section_type);
  PMPI_Type_commit(&section_type);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    PMPI_Type_free(&blocks[i]);
    PMPI_Type_free(&slices[i + 1]);
  }
  return section_type;
}

}  // namespace

// gfortran describes a polymorphic array with the size of its own class container as the element
// size. The strides are right, so the elements fill the first stride, unless the call's count and
// datatype say that each of them is one smaller item.
Descriptor CDescriptor::to_descriptor(MPI_Count count, MPI_Datatype datatype) const {
  constexpr short other_type = -1;         // CFI_type_other
  constexpr signed char derived_type = 5;  // gfortran's BT_DERIVED
  Descriptor result;  // NOLINT(cppcoreguidelines-pro-type-member-init): only `rank` dimensions
  std::memset(&result, 0, offsetof(Descriptor, dimensions));
  result.base = base;
  result.rank = rank;
  result.type = derived_type;
  auto size = static_cast<std::ptrdiff_t>(element_size);
  const std::size_t container_size =
      offsetof(Descriptor, dimensions) + rank * sizeof(Descriptor::Dimension) + sizeof(void*);
  if (type == other_type && rank > 0 &&
      (element_size == container_size || element_size == container_size + sizeof(std::size_t))) {
    size = std::abs(dimensions[0].stride_bytes);
    MPI_Count element_count = 1;
    for (int i = 0; i < rank; ++i) element_count *= dimensions[i].extent;
    if (count == element_count && datatype != MPI_DATATYPE_NULL) {
      const MPI_Aint extent = get_enclosing_extent(datatype);
      if (extent > 0 && size % extent == 0) size = extent;
    }
  }
  result.element_size = size;
  for (int i = 0; i < rank; ++i) size = std::gcd(size, dimensions[i].stride_bytes);
  result.span = std::max<std::ptrdiff_t>(size, 1);
  for (int i = 0; i < rank; ++i) {
    result.dimensions[i] = {dimensions[i].stride_bytes / result.span, 1, dimensions[i].extent};
    result.offset -= result.dimensions[i].stride;
  }
  return result;
}

bool Descriptor::is_contiguous() const {
  bool is_dense = true;
  auto expected = static_cast<std::ptrdiff_t>(element_size);
  for (int i = 0; i < rank; ++i) {
    if (get_extent(i) <= 0) return true;  // empty, or of assumed size
    is_dense = is_dense && (get_extent(i) == 1 || get_stride_bytes(i) == expected);
    expected *= get_extent(i);
  }
  return is_dense || element_size == 0;
}

Section::Section(const Descriptor& array, Access access)
    : base_(convert_buffer_address(array.base)) {
  if (!array.is_contiguous()) create_copy(array, access);
}

Section::Section(const Descriptor& array, Access access, MPI_Count count, MPI_Datatype type,
                 SectionFallback fallback)
    : base_(convert_buffer_address(array.base)), count_(count), type_(type) {
  if (array.is_contiguous() || count <= 0 || type == MPI_DATATYPE_NULL) return;
  const MPI_Datatype strided_type = try_create_strided_type(array, count, type);
  if (strided_type == MPI_DATATYPE_NULL && fallback == SectionFallback::copy) {
    create_copy(array, access);
    return;
  }
  count_ = 1;
  type_ =
      strided_type == MPI_DATATYPE_NULL ? create_indexed_type(array, count, type) : strided_type;
  owns_type_ = type_ != MPI_DATATYPE_NULL;
}

Section::~Section() {
  if (owns_type_) PMPI_Type_free(&type_);
  if (copy_) copy_->copy_out();
}

void Section::create_copy(const Descriptor& array, Access access) {
  copy_ = std::make_unique<SectionCopy>(array, access);
  copy_->copy_in();
  base_ = copy_->data();
}

bool Section::try_partition(int partition_count, MPI_Count count, MPI_Datatype type) {
  if (!copy_ || partition_count <= 0 || count <= 0 || type == MPI_DATATYPE_NULL) return true;
  const MPI_Aint extent = get_enclosing_extent(type);
  copy_->set_partitions(partition_count, count * extent);
  return extent > 0;
}

void Section::attach_to_request(MPI_Request request, bool persistent) {
  // Requests that complete at once may share one handle.
  if (!copy_ || (!persistent && is_complete(request))) return;
  if (persistent) copy_->discard_contents();
  PMPIX_Fortran_request_attach_copy(request, static_cast<BufferCopy*>(copy_.release()));
}

int raise_partition_error() {
  static const int code = [] {
    int added_code = MPI_ERR_BUFFER;
    PMPI_Add_error_code(MPI_ERR_BUFFER, &added_code);
    PMPI_Add_error_string(added_code, "partitions that interleave need a contiguous array");
    return added_code;
  }();
  PMPI_Comm_call_errhandler(MPI_COMM_SELF, code);
  return code;
}

}  // namespace dunlin::fortran
