// Runs an algorithm for host memory on pinned copies of device buffers. The algorithm would accept
// the buffers themselves, but wait for the device in each of its steps.
#pragma once

#include "coll/arguments.hpp"
#include "coll/call.hpp"
#include "device/buffer_pool.hpp"

namespace dunlin::coll::on_device {

class StagedOperands {
 public:
  // Copies the input, and replaces in `arguments` each buffer that it can stage.
  StagedOperands(const CollectiveCall& call, Arguments& arguments);

  // Awaits `algorithm`, and copies the output to the device.
  static Task finish_after(StagedOperands staged, Task algorithm);

 private:
  device::PoolBuffer input_copy_;
  device::PoolBuffer output_copy_;
  Buffer output_;
};

}  // namespace dunlin::coll::on_device
