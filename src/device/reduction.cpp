#include "device/reduction.hpp"

#include "datatype/element_buffer.hpp"
#include "device/context.hpp"

namespace dunlin::device {

std::optional<ReduceArguments> make_reduce_arguments(const Reduction& reduction) {
  const Op& op = reduction.get_op();
  const Datatype* element = reduction.get_type().get_element_type();
  if (!op.is_predefined() || op.get_id() > OpId::maxloc || !element || element->size() == 0)
    return {};
  const NamedType& type = get_named_type(element->get_id());
  if (type.scalar_type > ScalarType::f64) return {};
  return ReduceArguments{
      .element_op = make_element_op_id(op.get_id(), type),
      .unit_bytes = max_word_bytes % element->size() == 0 ? max_word_bytes : element->size()};
}

void reduce_local(const Reduction& reduction, const ConstBuffer& in, const Buffer& inout) {
  std::optional<ReduceArguments> arguments = make_reduce_arguments(reduction);
  if (arguments && in.is_on_device() && inout.is_on_device() && in.type->is_contiguous(in.count) &&
      &get_context(in) == &get_context(inout)) {
    arguments->inputs = {reinterpret_cast<Address>(in.data()),
                         reinterpret_cast<Address>(inout.data())};
    arguments->outputs = {arguments->inputs[1]};
    arguments->input_count = 2;
    arguments->output_count = 1;
    arguments->size = in.size();
    return get_context(in).run_operations([&](Queue& queue) { queue.add_reduction(*arguments); });
  }
  const HostCopy host_in(in);
  const HostCopy host_inout(inout);
  reduction.reduce_local(host_in.get_buffer().base, host_inout.get_buffer().base, in.count);
  host_inout.write_back();
}

}  // namespace dunlin::device
