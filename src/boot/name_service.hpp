// The store behind MPI_Publish_name.
#pragma once

#include <optional>
#include <string>

namespace dunlin::boot {

class NameService {
 public:
  virtual ~NameService() = default;

  // These return whether they succeeded.
  virtual bool publish_name(const std::string& name, const std::string& port) = 0;
  virtual bool unpublish_name(const std::string& name) = 0;

  virtual std::optional<std::string> lookup_name(const std::string& name) = 0;
};

// Names that all of this user's jobs on this host can see. They are removed when their publisher
// exits.
NameService& get_host_name_service();

}  // namespace dunlin::boot
