#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "device/driver.hpp"

namespace dunlin::device {

// Asynchronous operations on one stream. Those that are added between two calls of `progress` form
// a batch, which needs one event, and one launch for all its contiguous copies. An error goes to
// every callback of its batch. One thread at a time may use a queue.
class Queue {
 public:
  // `error` is null on success.
  using Callback = std::move_only_function<void(const Error* error)>;

  explicit Queue(std::unique_ptr<DriverStream> stream) : stream_(std::move(stream)) {}

  // The offsets are in the packed forms. A copy is not ordered with other operations of its batch.
  void add_copy(const View& source, Bytes source_offset, const View& destination,
                Bytes destination_offset, Bytes size);
  // Reductions run in the order in which they are added.
  void add_reduction(const ReduceArguments& arguments);
  // `progress` calls it once all operations that were added before it have completed.
  void add_callback(Callback callback) { open_batch_.callbacks.push_back(std::move(callback)); }

  bool is_idle() const { return open_batch_.callbacks.empty() && submitted_batches_.empty(); }
  // Returns whether it submitted or completed a batch.
  bool progress();
  // For operations without callbacks. Waits for them, and throws their error.
  void synchronize();

 private:
  struct Batch {
    std::vector<Callback> callbacks;
    std::optional<Error> error;
    bool has_event = false;
  };

  void submit_operation(auto operation);
  void submit_ranges();
  bool is_complete(Batch& batch);

  std::unique_ptr<DriverStream> stream_;
  CopyRangesArguments pending_ranges_{};
  unsigned pending_range_count_ = 0;
  Batch open_batch_;
  std::deque<Batch> submitted_batches_;
};

}  // namespace dunlin::device
