#include "comm/errhandler.hpp"

#include <array>
#include <mutex>

#include "base/config.hpp"
#include "base/no_destructor.hpp"

namespace dunlin {
namespace {

NoDestructor<Errhandler> errors_are_fatal{ErrhandlerId::errors_are_fatal};
NoDestructor<Errhandler> errors_abort{ErrhandlerId::errors_abort};
NoDestructor<Errhandler> errors_return{ErrhandlerId::errors_return};

constinit std::mutex handlers_mutex;  // guards the handler of every object

const char* get_plural_name(ErrorHandlerOwner::Kind kind) {
  constexpr std::array names = {"no object", "communicators", "windows", "files", "sessions"};
  return names[static_cast<int>(kind)];
}

}  // namespace

Errhandler& Errhandler::get_initial() {
  switch (get_config().initial_errhandler) {
    case Config::InitialErrhandler::errors_return:
      return *errors_return;
    case Config::InitialErrhandler::errors_abort:
      return *errors_abort;
    default:
      return *errors_are_fatal;
  }
}

void Errhandler::check_object_kind(ErrorHandlerOwner::Kind kind) const {
  if (!is_predefined() && kind != kind_) {
    fail(ErrorClass::arg, "errhandler was created for {}, expected one for {}",
         get_plural_name(kind_), get_plural_name(kind));
  }
}

WithErrhandler::WithErrhandler(ErrorHandlerOwner::Kind kind, Ref<Errhandler> handler)
    : handler_(std::move(handler)), kind_(kind) {
  if (handler_) handler_->check_object_kind(kind);
}

Ref<Errhandler> WithErrhandler::get_errhandler() const {
  const Ref<Errhandler> explicit_handler = get_explicit_errhandler();
  return explicit_handler ? explicit_handler : Errhandler::get_initial();
}

Ref<Errhandler> WithErrhandler::get_explicit_errhandler() const {
  const std::scoped_lock lock(handlers_mutex);
  return handler_;
}

void WithErrhandler::set_errhandler(Errhandler& handler) {
  handler.check_object_kind(kind_);
  const std::scoped_lock lock(handlers_mutex);
  handler_ = handler;
}

}  // namespace dunlin
