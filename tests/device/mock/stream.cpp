// Streams, events and kernels. An operation runs only when the host waits for it or polls for it.
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <string_view>

#include "device/kernels/threads.hpp"
#include "device/mock/mock.hpp"

struct CUstream_st {
  CUcontext context;
  unsigned long long context_id;
  std::deque<std::function<void()>> operations;

  void run_next_operation() {
    operations.front()();
    operations.pop_front();
  }
};

struct CUevent_st {
  CUstream stream;  // null once it has completed
  int poll_count;
};

struct CUfunc_st {
  dunlin::device::KernelId id;
};

namespace mock_cuda {
namespace {

using namespace dunlin::device;

auto& streams = *new std::list<CUstream_st>;
auto& events = *new std::list<CUevent_st>;
constinit CUcontext kernel_context = nullptr;

struct CheckedMemory {
  static void* resolve(Address address, dunlin::Bytes size) {
    if (address % std::min<dunlin::Bytes>(size & -size, max_word_bytes) != 0 &&
        size <= max_word_bytes) {
      abort_on_misuse("a kernel makes a misaligned access");
    }
    return resolve_range(kernel_context, address, size);
  }
};

CUresult enqueue_operation(CUstream stream, std::function<void()> operation) {
  if (stream->context != get_current_context() || stream->context_id != stream->context->id) {
    abort_on_misuse("a stream is not one of the current context");
  }
  stream->operations.push_back(std::move(operation));
  return CUDA_SUCCESS;
}

// The threads run last to first, since a GPU promises no order.
template <class Arguments>
CUresult enqueue_kernel(CUstream stream, unsigned block_count, unsigned row_count,
                        void** parameters, auto run_thread) {
  return enqueue_operation(stream, [=, arguments = *static_cast<Arguments*>(parameters[0])] {
    kernel_context = stream->context;
    const dunlin::Bytes thread_count = dunlin::Bytes{block_count} * threads_per_block;
    for (unsigned row = row_count; row-- > 0;) {
      for (auto index = thread_count; index-- > 0;)
        run_thread(arguments, row, ThreadPosition{index, thread_count});
    }
  });
}

}  // namespace

void drain_all_streams() {
  for (CUstream_st& stream : streams) cuStreamSynchronize(&stream);
}

}  // namespace mock_cuda

using namespace mock_cuda;

// NOLINTBEGIN(readability-identifier-naming): the driver's names

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned /*flags*/, int /*priority*/) {
  BEGIN_CALL(context);
  *stream = &streams.emplace_back(get_current_context(), get_current_context()->id);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  const Call call(stream ? __func__ : "the test's stream", Call::Needs::initialization);
  while (stream && !stream->operations.empty()) stream->run_next_operation();
  return call.result;
}

CUresult cuMemcpyAsync(CUdeviceptr destination, CUdeviceptr source, std::size_t size,
                       CUstream stream) {
  BEGIN_CALL(context);
  return enqueue_operation(stream, [=] {
    std::memcpy(resolve_range(stream->context, destination, size),
                resolve_range(stream->context, source, size), size);
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  BEGIN_CALL(context);
  *event = &events.emplace_back();
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  BEGIN_CALL(context);
  *event = {stream, 0};
  return enqueue_operation(stream, [=] { event->stream = nullptr; });
}

CUresult cuEventQuery(CUevent event) {
  constexpr int polls_per_operation = 3;
  const Call call(__func__, Call::Needs::initialization);
  if (event->stream && ++event->poll_count % polls_per_operation == 0)
    event->stream->run_next_operation();
  return event->stream ? CUDA_ERROR_NOT_READY : call.result;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  BEGIN_CALL(context);
  constexpr std::uint32_t fatbin_magic = 0xba55ed50;
  *module = static_cast<CUmodule>(const_cast<void*>(image));
  return std::memcmp(image, &fatbin_magic, sizeof fatbin_magic) == 0 ? CUDA_SUCCESS
                                                                     : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* name) {
  static constinit std::array<CUfunc_st, kernel_names.size()> kernels{};
  BEGIN_CALL(context);
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    if (std::string_view(name) != kernel_names[i]) continue;
    *function = &(kernels[i] = {static_cast<KernelId>(i)});
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned block_count, unsigned row_count, unsigned,
                        unsigned block_size, unsigned, unsigned, unsigned, CUstream stream,
                        void** parameters, void**) {
  BEGIN_CALL(context);
  if (block_count == 0 || row_count == 0 || block_size != threads_per_block)
    return CUDA_ERROR_INVALID_VALUE;
  switch (function->id) {
    case KernelId::copy_ranges:
      return enqueue_kernel<CopyRangesArguments>(stream, block_count, row_count, parameters,
                                                 [](auto& arguments, unsigned row, auto thread) {
                                                   run_copy_range_thread<CheckedMemory>(
                                                       arguments.ranges[row], thread);
                                                 });
    case KernelId::copy_views:
      return enqueue_kernel<CopyViewsArguments>(
          stream, block_count, row_count, parameters, [](auto& arguments, unsigned, auto thread) {
            run_copy_views_thread<CheckedMemory>(arguments, thread);
          });
    default:
      return enqueue_kernel<ReduceArguments>(stream, block_count, row_count, parameters,
                                             [](auto& arguments, unsigned, auto thread) {
                                               run_reduce_thread<CheckedMemory>(arguments, thread);
                                             });
  }
}

// NOLINTEND(readability-identifier-naming)
