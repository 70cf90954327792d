#include "datatype/element_ops.hpp"
#include "datatype/kernels.hpp"

namespace dunlin {
namespace {

template <class ElementOp>
void reduce_elementwise(const void* a, const void* b, void* out, Bytes size) {
  for (Bytes offset = 0; offset < size; offset += ElementOp::size) {
    ElementOp::combine(static_cast<const std::byte*>(a) + offset,
                       static_cast<const std::byte*>(b) + offset,
                       static_cast<std::byte*>(out) + offset);
  }
}

}  // namespace

Kernel find_scalar_kernel(OpId op, const NamedType& type) {
  Kernel kernel = nullptr;
  element_ops::visit_element_op(make_element_op_id(op, type), [&]<class ElementOp>(ElementOp) {
    kernel = reduce_elementwise<ElementOp>;
  });
  return kernel;
}

}  // namespace dunlin
