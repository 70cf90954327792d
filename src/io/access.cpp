// The common path of every read and write: validate, claim a range of the view, convert, transfer.
#include <memory>

#include "base/counters.hpp"
#include "coll/collectives.hpp"
#include "datatype/element_buffer.hpp"
#include "engine/async/async_progress.hpp"
#include "engine/request/request_awaiter.hpp"
#include "engine/request/task_request.hpp"
#include "io/access_worker.hpp"
#include "io/file.hpp"
#include "io/shared_pointer.hpp"
#include "io/tuning.hpp"

namespace dunlin {
namespace {

using io::Access;
using io::Direction;

Counter file_bytes_read("file_bytes_read", "Bytes that the program has read from files");
Counter file_bytes_written("file_bytes_written", "Bytes that the program has written to files");

// The objects that a transfer keeps alive until it completes.
struct RetainedObjects {
  Ref<File> file;
  std::shared_ptr<const io::View> view;
  Ref<const Datatype> type;
};

// The data in the file's representation. Unless that is the native one, it is a converted copy.
class ConvertedBuffer {
 public:
  void prepare_buffer(const io::LocalAccess& local_access, Bytes size) {
    const io::Representation& representation = local_access.view.get_representation();
    if (representation.is_native()) {
      buffer_ = local_access.data;
      return;
    }
    copy_ = std::make_unique_for_overwrite<std::byte[]>(size);
    if (local_access.direction == Direction::write) {
      representation.encode(HostCopy(local_access.data).get_buffer(), {copy_.get(), size});
    }
    buffer_ = make_byte_buffer(copy_.get(), size);
  }

  io::LocalAccess substitute_buffer(io::LocalAccess local_access) const {
    local_access.data = buffer_;
    return local_access;
  }

  // Returns the size in memory that corresponds to `transferred_bytes` in the file.
  Bytes finish_transfer(const io::LocalAccess& local_access, Bytes transferred_bytes) const {
    (local_access.direction == Direction::write ? file_bytes_written : file_bytes_read)
        .add(transferred_bytes);
    if (!copy_) return transferred_bytes;
    if (local_access.direction == Direction::write) return local_access.data.size();
    const HostCopy data(local_access.data);
    const Bytes size = local_access.view.get_representation().decode(
        {copy_.get(), transferred_bytes}, data.get_buffer());
    data.write_back();
    return size;
  }

 private:
  std::unique_ptr<std::byte[]> copy_;
  Buffer buffer_;
};

Bytes run_independent_access(const io::LocalAccess& local_access, Bytes size) {
  ConvertedBuffer converted;
  converted.prepare_buffer(local_access, size);
  return converted.finish_transfer(
      local_access, transfer_independently(converted.substitute_buffer(local_access)));
}

Task make_independent_task(io::LocalAccess local_access, Bytes size, Status& status) {
  status.bytes = run_independent_access(local_access, size);
  co_return;
}

Task run_collective_access(RetainedObjects /*retained*/, coll::Team team,
                           io::LocalAccess local_access, Bytes size, io::CollectiveParams params,
                           io::CollectiveError collective_error, Status& status) {
  ConvertedBuffer converted;
  Bytes transferred_bytes = 0;
  collective_error.try_run([&] { converted.prepare_buffer(local_access, size); });
  co_await transfer_collectively(team, converted.substitute_buffer(local_access), std::move(params),
                                 collective_error, transferred_bytes);
  collective_error.try_run(
      [&] { status.bytes = converted.finish_transfer(local_access, transferred_bytes); });
  co_await collective_error.agree(team);
}

// A user-defined representation has callbacks.
TaskMode select_access_mode(const io::View& view) {
  return view.get_representation().is_user_defined() ? TaskMode::foreground
                                                     : select_task_mode(TaskMode::deferred);
}

}  // namespace

// Returns the data's size in the file.
Bytes File::check_access(const Access& access) const {
  check_direction(access.direction);
  if (access.positioning != Access::Positioning::shared_pointer) check_not_sequential();
  const Bytes size = view_->get_representation().get_file_bytes(access.data);
  if (size % view_->get_etype_bytes()) {
    fail(ErrorClass::type, "the data has {} bytes, which is not a multiple of the etype's {}", size,
         view_->get_etype_bytes());
  }
  return size;
}

Count File::claim_etype_range(const Access& access, Count etype_count) {
  if (access.positioning == Access::Positioning::offset) return access.offset;
  if (access.positioning == Access::Positioning::shared_pointer) {
    return get_shared_pointer().fetch_add(etype_count);
  }
  return position_.fetch_add(etype_count, std::memory_order_relaxed);
}

// The scan completes on the last rank only after all ranks have entered it, so their earlier
// accesses are ordered before its update of the shared pointer.
Count File::claim_ordered_etype_range(Count etype_count) {
  io::SharedPointer& pointer = get_shared_pointer();
  Count sum = etype_count;
  const Buffer sum_buffer{reinterpret_cast<std::byte*>(&sum), 1,
                          &Datatype::get_named(TypeId::int64)};
  run_task(comm_->get_vci(),
           coll::scan(comm_->get_team(), sum_buffer, sum_buffer, Op::get_named(OpId::sum)));
  const Rank last_rank = comm_->get_size() - 1;
  Count start = comm_->get_rank() == last_rank ? pointer.fetch_add(sum) : 0;
  run_task(comm_->get_vci(),
           coll::bcast(comm_->get_team(), make_byte_buffer(&start, sizeof start), last_rank));
  return start + sum - etype_count;
}

// Advances the file pointer. `size` is the data's size in the file.
io::LocalAccess File::claim_independent_access(const Access& access, Bytes size) {
  const Count index = claim_etype_range(access, size / view_->get_etype_bytes());
  return {storage_,    *view_,    access.direction, view_->get_position(index, size),
          access.data, is_atomic_};
}

// Advances the file pointer immediately. An independent Task never suspends, so it retains nothing.
Task File::make_access_task(const Access& access, Status& status) {
  if (!access.is_collective) {
    const Bytes size = check_access(access);
    return make_independent_task(claim_independent_access(access, size), size, status);
  }
  io::LocalAccess local_access{storage_, *view_, access.direction, 0, access.data, is_atomic_};
  io::CollectiveError collective_error;
  Bytes size = 0;
  collective_error.try_run([&] { size = check_access(access); });
  const Count etype_count = size / view_->get_etype_bytes();
  const Count index = access.positioning == Access::Positioning::shared_pointer
                          ? claim_ordered_etype_range(etype_count)
                          : claim_etype_range(access, etype_count);
  collective_error.try_run([&] { local_access.position = view_->get_position(index, size); });
  ++collective_params_.access_number;
  return run_collective_access({*this, view_, *access.data.type}, comm_->get_team().create_branch(),
                               local_access, size, collective_params_, std::move(collective_error),
                               status);
}

Status File::run_access(const Access& access) {
  Status status;
  run_task(comm_->get_vci(), make_access_task(access, status));
  return status;
}

Request* File::start_access(const Access& access) {
  const TaskMode mode = select_access_mode(*view_);
  const bool is_small_local_access =
      storage_.is_local() && access.data.size() < io::tuning::min_background_bytes;
  if (access.is_collective || mode == TaskMode::foreground || is_small_local_access) {
    return &start_task_with_status(
        comm_->get_vci(), get_owner(),
        [&](Status& status) { return make_access_task(access, status); },
        access.is_collective ? mode : TaskMode::foreground);
  }
  const Bytes size = check_access(access);
  return &io::start_background_access(
      comm_->get_vci(), get_owner(),
      [retained = RetainedObjects{*this, view_, *access.data.type},
       local_access = claim_independent_access(access, size),
       size] { return run_independent_access(local_access, size); });
}

void File::begin_split_access(const Access& access) {
  check_no_split();
  split_access_ = SplitAccess{access, start_access(access)};
  // Other ranks would wait for this one until its `end`.
  if (select_access_mode(*view_) == TaskMode::foreground) wait_for_request(*split_access_->request);
}

Status File::end_split_access(const Access& access) {
  if (!split_access_ || split_access_->access.direction != access.direction ||
      split_access_->access.positioning != access.positioning) {
    fail(ErrorClass::io, "no split collective of this kind is active on \"{}\"",
         storage_.get_path());
  }
  Request& request = *std::exchange(split_access_, std::nullopt)->request;
  const RequestAwaiter awaiter(request);
  WaitScope scope;
  if (!scope.block_on_request(request)) wait_for_request(request);
  return awaiter.await_resume();
}

}  // namespace dunlin
