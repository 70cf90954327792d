#include "spawn/name_publishing.hpp"

#include "base/error.hpp"
#include "boot/job.hpp"
#include "boot/name_service.hpp"

namespace dunlin::spawn {
namespace {

// Launchers' keys are short, and a service's name need not be.
std::string make_service_key(std::string_view service) {
  if (service.empty()) fail(ErrorClass::arg, "service_name is empty");
  if (service.size() <= 64) return std::string(service);
  return format_text("{}{:x}", service.substr(0, 48), std::hash<std::string_view>()(service));
}

}  // namespace

void publish_name(std::string_view service, std::string_view port) {
  // Some launchers would let a second publisher replace the first.
  boot::NameService& names = boot::get_job().get_name_service();
  if (names.lookup_name(make_service_key(service)) ||
      !names.publish_name(make_service_key(service), std::string(port))) {
    fail(ErrorClass::service,
         "the name \"{}\" is already published, or the launcher has no name service", service);
  }
}

void unpublish_name(std::string_view service) {
  boot::NameService& names = boot::get_job().get_name_service();
  if (!names.lookup_name(make_service_key(service)) ||
      !names.unpublish_name(make_service_key(service))) {
    fail(ErrorClass::service, "this process has not published the name \"{}\"", service);
  }
}

std::string lookup_name(std::string_view service) {
  if (std::optional<std::string> port =
          boot::get_job().get_name_service().lookup_name(make_service_key(service))) {
    return *port;
  }
  fail(ErrorClass::name, "no process has published the name \"{}\"", service);
}

}  // namespace dunlin::spawn
