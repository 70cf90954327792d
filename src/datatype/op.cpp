#include "datatype/op.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/pooled_buffer.hpp"
#include "datatype/element_buffer.hpp"
#include "datatype/kernels.hpp"
#include "datatype/tuning.hpp"

namespace dunlin {
namespace {

constexpr std::array<std::string_view, op_id_count> op_names{
    "MPI_OP_NULL", "MPI_MAX",     "MPI_MIN",   "MPI_SUM",   "MPI_PROD", "MPI_LAND",
    "MPI_BAND",    "MPI_LOR",     "MPI_BOR",   "MPI_LXOR",  "MPI_BXOR", "MPI_MINLOC",
    "MPI_MAXLOC",  "MPI_REPLACE", "MPI_NO_OP", "MPIX_EQUAL"};

// A cache of kernel lookups. Races are benign: all threads store the same value.
constinit std::array<std::array<std::atomic<Kernel>, op_id_count>, type_id_count> kernels{};

void copy_first_operand(const void* a, const void* /*b*/, void* out, Bytes size) {
  if (out != a && size) std::memmove(out, a, size);
}

void copy_second_operand(const void* a, const void* b, void* out, Bytes size) {
  copy_first_operand(b, a, out, size);
}

// A 64-bit flag, then data. The flag stays 1 while both flags are 1 and the data are the same.
void compare_operands(const void* a, const void* b, void* out, Bytes size) {
  constexpr std::uint64_t equal = 1;
  if (size < sizeof equal) return copy_second_operand(a, b, out, size);
  const std::uint64_t flag =
      std::memcmp(a, &equal, sizeof equal) == 0 && std::memcmp(a, b, size) == 0;
  copy_second_operand(a, b, out, size);
  std::memcpy(out, &flag, sizeof flag);
}

bool is_op_defined_for(OpId op, TypeGroup group) {
  switch (op) {
    case OpId::sum:
    case OpId::prod:
      if (group == TypeGroup::complex) return true;
      [[fallthrough]];
    case OpId::max:
    case OpId::min:
      return group == TypeGroup::integer || group == TypeGroup::real;
    case OpId::land:
    case OpId::lor:
    case OpId::lxor:
      return group == TypeGroup::integer || group == TypeGroup::logical;
    case OpId::band:
    case OpId::bor:
    case OpId::bxor:
      return group == TypeGroup::integer || group == TypeGroup::byte;
    case OpId::equal:
      return group == TypeGroup::byte;
    default:
      return group == TypeGroup::pair;
  }
}

[[gnu::noinline]] Kernel find_kernel(const Op& op, const Datatype& type) {
  if (op.get_id() == OpId::replace) return copy_first_operand;
  if (op.get_id() == OpId::no_op || type.size() == 0) return copy_second_operand;
  if (!type.get_element_type()) {
    fail(ErrorClass::op, "{} needs a datatype whose elements are all of one predefined type",
         op.get_name());
  }
  const NamedType& element = get_named_type(type.get_element_type()->get_id());
  if (!is_op_defined_for(op.get_id(), element.group)) {
    fail(ErrorClass::op, "{} is not defined for {}", op.get_name(), element.name);
  }
  Kernel kernel = op.get_id() == OpId::equal ? compare_operands : nullptr;
  const bool has_independent_scalars =
      element.group != TypeGroup::pair &&
      (element.group != TypeGroup::complex || op.get_id() == OpId::sum);
  if (!kernel && has_independent_scalars) {
    kernel = get_vector_kernel_lookups().front()(op.get_id(), element.scalar_type);
  }
  if (!kernel) kernel = find_scalar_kernel(op.get_id(), element);
  kernels[type.get_element_type()->get_index()][op.get_index()].store(kernel,
                                                                      std::memory_order_relaxed);
  return kernel;
}

// The largest multiple of `element_size` within the chunk size, and at least one element.
Bytes get_chunk_size(Bytes element_size) {
  return std::max(element_size,
                  datatype_tuning::reduction_chunk_bytes / element_size * element_size);
}

}  // namespace

[[gnu::init_priority(101)]] NamedOps named_ops;

NamedOps::NamedOps() {
  for (std::uint32_t i = 1; i < op_id_count; ++i) new (&all[i]) Op(static_cast<OpId>(i));
}

Op::Op(OpId id)
    : Object(static_cast<std::uint32_t>(id)),
      is_commutative_(id != OpId::replace && id != OpId::no_op) {}

std::string_view Op::get_name() const {
  return is_predefined() ? op_names[get_index()] : "a user operation";
}

void check_reduction_op(const Op& op) {
  if (&op == &Op::get_named(OpId::replace) || &op == &Op::get_named(OpId::no_op)) {
    fail(ErrorClass::op, "{} is valid only in one-sided accumulate operations, not in reductions",
         op.get_name());
  }
}

Reduction::Reduction(const Op& op, const Datatype& type) : op_(&op), type_(&type) {
  if (!op.is_predefined()) {
    element_size_ = type.size();
    return;
  }
  element_size_ = 1;
  if (const Datatype* element = type.get_element_type()) {
    kernel_ = kernels[element->get_index()][op.get_index()].load(std::memory_order_relaxed);
    element_size_ = op.get_id() == OpId::equal ? 0 : element->size();
  }
  if (!kernel_) kernel_ = find_kernel(op, type);
}

void Reduction::reduce_local(const void* in, void* inout, Count count) const {
  const ConstBuffer source{static_cast<const std::byte*>(in), count, type_};
  const Buffer destination{static_cast<std::byte*>(inout), count, type_};
  if (!kernel_) {
    const UserFunction& user_function = op_->get_user_function();
    for (Count first_element = 0, batch_count = 0; first_element < count;
         first_element += batch_count) {
      batch_count = std::min(user_function.max_count, count - first_element);
      user_function.invoke(user_function.function, source.slice(first_element, batch_count).base,
                           destination.slice(first_element, batch_count).base, batch_count, *type_);
    }
  } else if (source.is_contiguous()) {
    kernel_(source.data(), destination.data(), destination.data(), destination.size());
  } else {
    const Bytes chunk_bytes = get_chunk_size(get_element_size(source.size()));
    PooledBuffer staging;
    for (Bytes offset = 0; offset < source.size(); offset += chunk_bytes) {
      const std::span fragment(staging.reserve(chunk_bytes),
                               std::min(chunk_bytes, source.size() - offset));
      pack(source, offset, fragment);
      accumulate(destination, offset, fragment);
    }
  }
}

void Reduction::accumulate(const Buffer& destination, Bytes offset,
                           std::span<const std::byte> fragment) const {
  if (kernel_ == copy_first_operand) return unpack(destination, offset, fragment);
  if (kernel_ == copy_second_operand || fragment.empty()) return;
  if (destination.is_contiguous()) {
    return combine(fragment.data(), destination.data() + offset, destination.data() + offset,
                   fragment.size());
  }
  const Bytes chunk_bytes = destination.is_on_device()
                                ? fragment.size()
                                : get_chunk_size(get_element_size(fragment.size()));
  PooledBuffer staging;
  for (Bytes processed_bytes = 0; processed_bytes < fragment.size();
       processed_bytes += chunk_bytes) {
    const std::span current(staging.reserve(chunk_bytes),
                            std::min(chunk_bytes, fragment.size() - processed_bytes));
    pack(destination, offset + processed_bytes, current);
    combine(fragment.data() + processed_bytes, current.data(), current.data(), current.size());
    unpack(destination, offset + processed_bytes, current);
  }
}

// A user function expects the datatype's layout, and overwrites its second operand. Packed data
// that has this layout is used in place; other data is unpacked in batches.
void Reduction::combine_with_user_function(const void* a, const void* b, void* out,
                                           Bytes size) const {
  if (size == 0) return;
  const Count count = size / element_size_;
  const bool is_packed_layout = type_->is_contiguous(2) && type_->get_true_lower_bound() == 0;
  if (is_packed_layout && out != a) {
    copy_second_operand(a, b, out, size);
    return reduce_local(a, out, count);
  }
  const Bytes spacing = std::max<Bytes>(std::abs(type_->get_extent()), element_size_);
  const Count max_batch_count =
      std::clamp<Count>(datatype_tuning::user_op_batch_bytes / spacing, 1, count);
  const ElementBuffer first(*type_, max_batch_count);
  const ElementBuffer second(*type_, max_batch_count);
  for (Count first_element = 0; first_element < count; first_element += max_batch_count) {
    const Count batch_count = std::min(max_batch_count, count - first_element);
    const Bytes byte_offset = first_element * element_size_;
    unpack(first.get_buffer(), 0,
           {static_cast<const std::byte*>(a) + byte_offset, batch_count * element_size_});
    unpack(second.get_buffer(), 0,
           {static_cast<const std::byte*>(b) + byte_offset, batch_count * element_size_});
    reduce_local(first.get_buffer().base, second.get_buffer().base, batch_count);
    pack(second.get_buffer(), 0,
         {static_cast<std::byte*>(out) + byte_offset, batch_count * element_size_});
  }
}

}  // namespace dunlin
