// Converts a datatype's normal form into the views that kernels read.
#pragma once

#include <memory>

#include "datatype/layout.hpp"
#include "device/buffer_pool.hpp"

namespace dunlin::device {

class Context;

// The table of one datatype, in the device memory of one context. The datatype owns the list.
struct LayoutTable {
  const Context* context;
  PoolBuffer memory;
  std::uint8_t alignment_bits;
  std::shared_ptr<const LayoutTable> next;
};

struct StridedPrefix {
  View view;
  const Layout* remainder;  // the inner levels, which need a table
};

StridedPrefix make_strided_prefix(const ConstBuffer& buffer);

// `buffer` is in the device memory of `context`. The view is valid as long as its datatype.
View make_view(Context& context, const ConstBuffer& buffer);

}  // namespace dunlin::device
