#include "io/file.hpp"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/checked_arithmetic.hpp"
#include "base/no_destructor.hpp"
#include "base/path_decisions.hpp"
#include "base/text.hpp"
#include "coll/collectives.hpp"
#include "coll/environment.hpp"
#include "comm/constructors.hpp"
#include "engine/request/task_request.hpp"
#include "io/access_worker.hpp"
#include "io/shared_pointer.hpp"
#include "io/tuning.hpp"

namespace dunlin {
namespace {

struct NullFile : WithErrhandler {
  NullFile()
      : WithErrhandler(ErrorHandlerOwner::Kind::file,
                       Errhandler::get_named(ErrhandlerId::errors_return)) {}
};

// MPICH programs may prefix the path with a file system type. One driver handles all types.
std::string strip_driver_prefix(std::string_view filename) {
  for (const std::string_view prefix : {"ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:"}) {
    if (filename.starts_with(prefix)) return std::string(filename.substr(prefix.size()));
  }
  return std::string(filename);
}

void check_mode(int mode) {
  const unsigned access =
      mode & (file_mode::read_only | file_mode::write_only | file_mode::read_write);
  if (!std::has_single_bit(access)) {
    fail(ErrorClass::amode,
         "amode needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR");
  }
  if (access == file_mode::read_only && (mode & (file_mode::create | file_mode::exclusive))) {
    fail(ErrorClass::amode, "MPI_MODE_RDONLY excludes MPI_MODE_CREATE and MPI_MODE_EXCL");
  }
  if (access == file_mode::read_write && (mode & file_mode::sequential)) {
    fail(ErrorClass::amode, "MPI_MODE_RDWR excludes MPI_MODE_SEQUENTIAL");
  }
}

int parse_permissions(const Hints& hints) {
  const std::string octal = hints.get_text("file_perm");
  const char* const last = octal.data() + octal.size();
  unsigned permissions = 0;
  const auto [end, error] = std::from_chars(octal.data(), last, permissions, 8);
  if (error == std::errc{} && end == last) return static_cast<int>(permissions & 0777);
  if (!octal.empty()) {
    record_path_decision("hint file_perm", "ignored", "its value is not an octal number");
  }
  return 0666;
}

io::Striping get_requested_striping(const Hints& hints) {
  return {static_cast<Bytes>(std::max<std::int64_t>(hints.get_number("striping_unit"), 0)),
          std::max<std::int64_t>(hints.get_number("striping_factor"), 0)};
}

// A process knows only the nodes of its own job, so a file of several jobs counts as one node.
io::NodeLookup make_node_lookup(const RankMap& members) {
  coll::NodeTopology& topology = coll::get_process_environment().topology;
  for (Rank rank = 0; rank < members.size(); ++rank) {
    if (!topology.get_node(members[rank])) return [](Rank) { return 0; };
  }
  return [&topology, members](Rank rank) { return *topology.get_node(members[rank]); };
}

}  // namespace

WithErrhandler& File::get_null_file() {
  static NoDestructor<NullFile> file;
  return *file;
}

File::File(Ref<Comm> comm, int mode)
    : WithErrhandler(ErrorHandlerOwner::Kind::file, get_default_errhandler()),
      comm_(std::move(comm)),
      mode_(mode),
      view_(std::make_shared<io::View>(0, Datatype::get_byte_type(), Datatype::get_byte_type(),
                                       io::Representation::get_named("native"))) {}

File::~File() = default;

void File::agree_on_error(io::CollectiveError& collective_error, const char* name,
                          std::int64_t value) {
  run_task(comm_->get_vci(), collective_error.agree(comm_->get_team(), name, value));
}

Ref<File> File::open(Comm& comm, std::string_view filename, int mode, const Info* info) {
  comm.check_intra();
  auto file = make_ref<File>(create_internal_comm(comm), mode);
  file->run_collectively([&] { check_mode(mode); }, "amode", mode);
  file->hints_ = agree_on_hints(*file->comm_, file->hints_, info, Hints::Phase::creation);
  file->open_storage(filename);
  file->plan_collective_access();
  file->shared_pointer_ = std::make_unique<io::SharedPointer>(*file->comm_, file->position_);
  return file;
}

// Rank 0 goes first if the file may be new: MPI_MODE_EXCL must succeed once, and parallel file
// systems create slowly under contention.
void File::open_storage(std::string_view filename) {
  const int flags = mode_ & file_mode::read_only    ? O_RDONLY
                    : mode_ & file_mode::write_only ? O_WRONLY
                                                    : O_RDWR;
  const auto sharing = (mode_ & file_mode::unique_open) && comm_->get_size() == 1
                           ? io::Storage::Sharing::exclusive
                           : io::Storage::Sharing::shared;
  const bool is_creator = (mode_ & file_mode::create) && comm_->get_rank() == 0;
  if (mode_ & file_mode::create) {
    const int create_flags = O_CREAT | (mode_ & file_mode::exclusive ? O_EXCL : 0);
    run_collectively([&] {
      if (is_creator) {
        storage_.open(strip_driver_prefix(filename), flags | create_flags,
                      parse_permissions(hints_), sharing, get_requested_striping(hints_));
      }
    });
  }
  run_collectively([&] {
    if (!is_creator) storage_.open(strip_driver_prefix(filename), flags, 0, sharing);
    if (mode_ & file_mode::append) position_ = storage_.get_size();
    if (comm_->get_rank() == 0) layout_ = storage_.query_layout();
  });
  run_task(comm_->get_vci(),
           coll::bcast(comm_->get_team(), make_byte_buffer(&layout_, sizeof layout_), 0));
  const auto format_if_known = [](std::int64_t value) {
    return value > 0 ? std::to_string(value) : "";
  };
  hints_.set("striping_unit", format_if_known(layout_.striping.stripe_bytes));
  hints_.set("striping_factor", format_if_known(layout_.striping.stripe_count));
  hints_.set("filename", filename);
}

void File::plan_collective_access() {
  collective_params_.context = comm_->get_context() + setup_context;
  buffer_bytes_ = io::select_buffer_bytes(layout_);
  apply_hints(hints_);
  const io::FileDomains& domains = collective_params_.domains;
  record_path_decision("collective file access",
                       format_text("{} aggregators with windows of {} bytes",
                                   domains.get_aggregator_count(), domains.window_bytes),
                       layout_.is_local                ? "local file system"
                       : layout_.striping.stripe_bytes ? "Lustre"
                                                       : "the file system may be remote");
}

// A value of 0 selects the default at creation, and later keeps the current value.
void File::apply_hints(Hints hints) {
  io::FileDomains& domains = collective_params_.domains;
  collective_params_.is_buffering_enabled = hints.get_flag("collective_buffering");
  if (const std::int64_t size = hints.get_number("cb_buffer_size"); size > 0) {
    buffer_bytes_ = std::min<Bytes>(size, io::tuning::max_buffer_bytes);
  }
  domains.fit_windows(layout_, buffer_bytes_);

  const int rank_count = comm_->get_size();
  const auto count =
      static_cast<int>(std::min<std::int64_t>(hints.get_number("cb_nodes"), rank_count));
  if (!domains.aggregators || (count > 0 && count != domains.get_aggregator_count())) {
    const io::NodeLookup get_node = make_node_lookup(comm_->get_members());
    domains.aggregators = std::make_shared<const std::vector<Rank>>(io::select_aggregators(
        count > 0 ? count : io::select_aggregator_count(layout_, rank_count, get_node), rank_count,
        get_node));
  }
  hints.set("cb_nodes", std::to_string(domains.get_aggregator_count()));
  hints.set("cb_buffer_size", std::to_string(buffer_bytes_));
  hints_ = std::move(hints);
}

void File::set_info(const Info* info) {
  apply_hints(agree_on_hints(*comm_, hints_, info, Hints::Phase::after_creation));
}

void File::remove(std::string_view filename) { io::Storage::remove(strip_driver_prefix(filename)); }

// The standard requires that a program completes its accesses before it closes, synchronizes or
// resizes a file, but one that frees their requests loses no data.
void File::close() {
  io::finish_background_accesses();
  // After a failure, the survivors still release the file.
  const auto run_unless_failed = [](auto step) {
    try {
      step();
    } catch (const Error& error) {
      if (!is_fault_class(error.error_class)) throw;
    }
  };
  run_unless_failed([&] { run_collectively([&] { check_no_split(); }); });
  io::CollectiveError collective_error;
  if (shared_pointer_) {  // null if an earlier MPI_File_close failed after releasing everything
    if (!(mode_ & (file_mode::read_only | file_mode::delete_on_close))) {
      collective_error.try_run([&] { storage_.sync(); });
    }
    collective_error.try_run([&] { storage_.close(); });
    std::exchange(shared_pointer_, nullptr)->free();
    if ((mode_ & file_mode::delete_on_close) && comm_->get_rank() == 0) {
      collective_error.try_run([&] { storage_.remove(); });
    }
  }
  run_unless_failed([&] { agree_on_error(collective_error, "", 0); });
  if (comm_->get_team().has_failed()) collective_error.throw_local_error();
}

// The program keeps its handle after an MPI_File_close that fails.
io::SharedPointer& File::get_shared_pointer() const {
  if (!shared_pointer_) fail(ErrorClass::file, "\"{}\" is closed", storage_.get_path());
  return *shared_pointer_;
}

void File::check_direction(io::Direction direction) const {
  if (direction == io::Direction::write && (mode_ & file_mode::read_only)) {
    fail(ErrorClass::read_only, "\"{}\" was opened with MPI_MODE_RDONLY", storage_.get_path());
  }
  if (direction == io::Direction::read && (mode_ & file_mode::write_only)) {
    fail(ErrorClass::access, "\"{}\" was opened with MPI_MODE_WRONLY", storage_.get_path());
  }
}

void File::check_not_sequential() const {
  if (mode_ & file_mode::sequential) {
    fail(ErrorClass::unsupported_operation,
         "\"{}\" was opened with MPI_MODE_SEQUENTIAL, which allows only shared-pointer access",
         storage_.get_path());
  }
}

void File::check_no_split() const {
  if (split_access_) {
    fail(ErrorClass::io, "a split collective on \"{}\" is still active", storage_.get_path());
  }
}

void File::set_atomic(bool atomic) {
  run_collectively([] {}, "flag", atomic);
  is_atomic_ = atomic;
}

// The first agreement also orders the change after all ranks' earlier accesses.
void File::change_size(Aint size, void (io::Storage::*change)(Aint) const) {
  const auto check = [&] {
    if (size < 0) fail(ErrorClass::arg, "size is {}, but must not be negative", size);
    check_direction(io::Direction::write);
    check_not_sequential();
  };
  io::finish_background_accesses();
  run_collectively(check, "size", size);
  run_collectively([&] {
    if (comm_->get_rank() == 0) (storage_.*change)(size);
  });
}

Aint File::get_size() const {
  io::finish_background_accesses();
  return storage_.get_size();
}

void File::resize(Aint size) { change_size(size, &io::Storage::resize); }
void File::preallocate(Aint size) { change_size(size, &io::Storage::allocate); }

// The standard makes this collective, but programs built for MPICH call it on some ranks only.
void File::sync() {
  check_no_split();
  io::finish_background_accesses();
  if (!(mode_ & file_mode::read_only)) storage_.sync();
  storage_.invalidate_cache();
}

void File::set_view(std::optional<Aint> displacement, const Datatype& etype,
                    const Datatype& filetype, std::string_view datarep, const Info* info) {
  // All ranks' earlier accesses have moved the shared pointer once the hints are agreed.
  Hints hints = agree_on_hints(*comm_, hints_, info, Hints::Phase::after_creation);
  std::shared_ptr<const io::View> view;
  const auto make_view = [&] {
    check_no_split();
    if (displacement.has_value() == static_cast<bool>(mode_ & file_mode::sequential)) {
      fail(ErrorClass::arg,
           "disp must be MPI_DISPLACEMENT_CURRENT with MPI_MODE_SEQUENTIAL, and only then");
    }
    view = std::make_shared<io::View>(
        displacement ? *displacement : get_byte_offset(get_shared_position()), etype, filetype,
        io::Representation::get_named(datarep));
    view->check_order(mode_ & file_mode::read_only);
  };
  std::string lower_case_name(datarep);
  std::ranges::transform(datarep, lower_case_name.begin(), to_lower);
  run_collectively(make_view, "datarep", std::hash<std::string>()(lower_case_name));
  run_collectively([&] {
    if (comm_->get_rank() == 0) get_shared_pointer().set(0);
  });
  apply_hints(std::move(hints));
  view_ = std::move(view);
  position_ = 0;
}

Count File::get_position() const {
  check_not_sequential();
  return position_.load(std::memory_order_relaxed);
}

Count File::get_shared_position() const { return get_shared_pointer().fetch_add(0); }

Count File::compute_seek_position(Count current, Count offset, Whence whence) const {
  check_not_sequential();
  const Count origin = whence == Whence::set   ? 0
                       : whence == Whence::end ? view_->get_end_index(get_size())
                                               : current;
  const Count target = checked_add(origin, offset, "the new position");
  if (target < 0) {
    fail(ErrorClass::arg, "offset {} leads to position {}, before the start of the view", offset,
         target);
  }
  return target;
}

void File::seek(Count offset, Whence whence) {
  position_.store(compute_seek_position(get_position(), offset, whence), std::memory_order_relaxed);
}

void File::seek_shared(Count offset, Whence whence) {
  run_collectively([] {}, "offset or whence",
                   static_cast<std::uint64_t>(offset) * 3 + static_cast<int>(whence));
  run_collectively([&] {
    if (comm_->get_rank() == 0) {
      get_shared_pointer().set(compute_seek_position(get_shared_position(), offset, whence));
    }
  });
}

Aint File::get_byte_offset(Count offset) const {
  return view_->get_file_offset(view_->get_position(offset, view_->get_tile().size() ? 1 : 0));
}

}  // namespace dunlin
