#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string_view>

#include "comm/comm.hpp"
#include "engine/request/request.hpp"
#include "io/access.hpp"
#include "io/representation.hpp"
#include "io/two_phase.hpp"

namespace dunlin {

namespace io {
class SharedPointer;
}

// The bits of an access mode.
namespace file_mode {
constexpr int read_only = 1 << 0;
constexpr int write_only = 1 << 1;
constexpr int read_write = 1 << 2;
constexpr int create = 1 << 3;
constexpr int exclusive = 1 << 4;
constexpr int delete_on_close = 1 << 5;
constexpr int unique_open = 1 << 6;
constexpr int sequential = 1 << 7;
constexpr int append = 1 << 8;
}  // namespace file_mode

enum class Whence { set, current, end };

// An open file. A collective call other than `sync` that fails on one rank fails on all.
class File : public Object<File>, public WithErrhandler {
 public:
  // The error handler of MPI_FILE_NULL, which new files inherit.
  static WithErrhandler& get_null_file();
  static Ref<Errhandler> get_default_errhandler() { return get_null_file().get_errhandler(); }

  static Ref<File> open(Comm& comm, std::string_view filename, int mode, const Info* info);
  static void remove(std::string_view filename);
  void close();

  File(Ref<Comm> comm, int mode);
  ~File();

  ErrorHandlerOwner get_owner() const { return {ErrorHandlerOwner::Kind::file, get_index()}; }
  const Comm& get_comm() const { return *comm_; }
  Ref<Group> get_group() const { return comm_->get_group(); }
  int get_mode() const { return mode_; }
  Ref<Info> get_info() const { return hints_.to_info(); }
  void set_info(const Info* info);
  bool is_atomic() const { return is_atomic_; }
  void set_atomic(bool atomic);

  Aint get_size() const;
  void resize(Aint size);
  void preallocate(Aint size);
  void sync();

  const io::View& get_view() const { return *view_; }
  // An empty `displacement` means MPI_DISPLACEMENT_CURRENT.
  void set_view(std::optional<Aint> displacement, const Datatype& etype, const Datatype& filetype,
                std::string_view datarep, const Info* info);

  // File pointers and offsets count etypes.
  Count get_position() const;
  void seek(Count offset, Whence whence);
  Count get_shared_position() const;
  void seek_shared(Count offset, Whence whence);
  Aint get_byte_offset(Count offset) const;

  // The blocking, nonblocking and split forms of an access.
  Status run_access(const io::Access& access);
  Request* start_access(const io::Access& access);
  void begin_split_access(const io::Access& access);
  Status end_split_access(const io::Access& access);

 private:
  void open_storage(std::string_view filename);
  void plan_collective_access();
  io::SharedPointer& get_shared_pointer() const;
  void apply_hints(Hints hints);
  void check_direction(io::Direction direction) const;
  void check_not_sequential() const;
  void check_no_split() const;
  Count compute_seek_position(Count current, Count offset, Whence whence) const;
  void change_size(Aint size, void (io::Storage::*change)(Aint) const);

  // Collective: runs `function`, then agrees on errors as `CollectiveError::agree` does.
  template <class Function>
  void run_collectively(Function function, const char* name = "", std::int64_t value = 0) {
    io::CollectiveError collective_error;
    collective_error.try_run(function);
    agree_on_error(collective_error, name, value);
  }
  void agree_on_error(io::CollectiveError& collective_error, const char* name, std::int64_t value);

  io::LocalAccess claim_independent_access(const io::Access& access, Bytes size);
  Task make_access_task(const io::Access& access, Status& status);
  Bytes check_access(const io::Access& access) const;
  Count claim_etype_range(const io::Access& access, Count etype_count);
  Count claim_ordered_etype_range(Count etype_count);

  Ref<Comm> comm_;
  const int mode_;
  io::Storage storage_;
  Hints hints_{Hint::Target::file};
  io::FileLayout layout_;
  Bytes buffer_bytes_ = 0;  // cb_buffer_size
  io::CollectiveParams collective_params_;
  bool is_atomic_ = false;
  std::shared_ptr<const io::View> view_;
  std::atomic<Count> position_ = 0;
  std::unique_ptr<io::SharedPointer> shared_pointer_;

  struct SplitAccess {
    io::Access access;
    Request* request;
  };
  std::optional<SplitAccess> split_access_;
};

}  // namespace dunlin
