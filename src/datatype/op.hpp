// Reduction operations. Everywhere, `a op b` has the lower rank's value in `a`.
#pragma once

#include <span>
#include <string_view>

#include "base/object.hpp"
#include "datatype/buffer.hpp"
#include "datatype/op_id.hpp"

namespace dunlin {

// A user function and its ABI's call adapter: inout = in op inout.
struct UserFunction {
  using Pointer = void (*)();
  void (*invoke)(Pointer function, const void* in, void* inout, Count count,
                 const Datatype& type) = nullptr;
  Pointer function = nullptr;
  Count max_count = INT32_MAX;  // more elements take several calls
};

class Op : public Object<Op> {
 public:
  // The predefined operations exist from load time on.
  static Op& get_named(OpId id);

  Op(UserFunction user_function, bool is_commutative_op)
      : user_function_(user_function), is_commutative_(is_commutative_op) {}

  // Null for a user-defined operation.
  OpId get_id() const {
    return get_index() < op_id_count ? static_cast<OpId>(get_index()) : OpId::null;
  }
  std::string_view get_name() const;
  bool is_commutative() const { return is_commutative_; }
  const UserFunction& get_user_function() const { return user_function_; }
  // Only before the operation's first use.
  void set_user_function(UserFunction user_function) { user_function_ = user_function; }

 private:
  friend union NamedOps;
  explicit Op(OpId id);

  UserFunction user_function_;
  bool is_commutative_;
};

union NamedOps {
  NamedOps();
  ~NamedOps() {}  // NOLINT(modernize-use-equals-default): a default one would be deleted
  Op all[op_id_count];
};
[[gnu::visibility("hidden")]] extern NamedOps named_ops;

inline Op& Op::get_named(OpId id) { return named_ops.all[static_cast<int>(id)]; }

// out = a op b, over `size` bytes of packed elements at any alignment. `out` may be `a` or `b`.
using Kernel = void (*)(const void* a, const void* b, void* out, Bytes size);

// An operation resolved for one datatype. It owns neither, and is cheap to construct and copy.
class Reduction {
 public:
  // Fails with MPI_ERR_OP if `op` is not defined for `type`. A predefined operation takes any
  // derived type whose elements are all of one type that it is defined for.
  Reduction(const Op& op, const Datatype& type);

  const Op& get_op() const { return *op_; }
  const Datatype& get_type() const { return *type_; }
  // Null for a user-defined operation, which must not be called with a lock held.
  Kernel get_kernel() const { return kernel_; }

  // Packed data of `total_bytes` may be split only at multiples of this size, which is at least 1.
  // MPIX_EQUAL cannot be split.
  Bytes get_element_size(Bytes total_bytes) const {
    return element_size_ ? element_size_ : (total_bytes ? total_bytes : 1);
  }

  // out = a op b on packed data, for every operation and type. `out` may be `a` or `b`.
  void combine(const void* a, const void* b, void* out, Bytes size) const {
    if (kernel_) [[likely]] {
      kernel_(a, b, out, size);
    } else {
      combine_with_user_function(a, b, out, size);
    }
  }

  // inout = in op inout, on `count` elements in the datatype's layout: MPI_Reduce_local.
  void reduce_local(const void* in, void* inout, Count count) const;

  // destination = fragment op destination, on the packed range that starts at `offset`. It writes
  // only bytes in the type map. `destination` may differ from `get_type()` in layout only.
  void accumulate(const Buffer& destination, Bytes offset,
                  std::span<const std::byte> fragment) const;

 private:
  void combine_with_user_function(const void* a, const void* b, void* out, Bytes size) const;

  const Op* op_;
  const Datatype* type_;
  Kernel kernel_ = nullptr;
  Bytes element_size_ = 0;
};

// Fails with MPI_ERR_OP for MPI_REPLACE and MPI_NO_OP, which are valid only in one-sided calls.
void check_reduction_op(const Op& op);

}  // namespace dunlin
